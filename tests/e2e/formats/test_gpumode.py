import statistics

import pytest
from support.gpumode_files import RIGHT, TASK, reference, submission, write_task
from support.judging import expect, write_jobs

import assay


def judge(bench, candidate, text=None, task=TASK, **options):
    (bench.folder / "submission.py").write_text(candidate)
    problem = write_task(bench.folder, text, task)
    return bench.judge_files(problem, bench.folder / "submission.py", **options)


@pytest.mark.parametrize(
    ("rules", "ranking", "timed", "score"),
    [
        ("strict", "last", 2, lambda means: means[-1]),
        ("strict", "mean", 2, statistics.fmean),
        ("source", "last", 1, lambda means: means[-1]),
        ("source", "geom", 2, statistics.geometric_mean),
    ],
)
def test_tests_are_checked_and_benchmarks_are_ranked(bench, rules, ranking, timed, score):
    verdict = expect(judge(bench, RIGHT, None, f"{TASK}ranking_by: {ranking}", rules=rules), "accepted")
    assert [each.timing is not None for each in verdict.workloads] == [False] + [True] * timed
    assert verdict.workloads[-1].id == "benchmark size: 900; seed: 3; flag: False"
    means = [each.timing.candidate.scored_ns / 1e9 for each in verdict.workloads[1:]]
    assert verdict.figures == {"ranking_seconds": pytest.approx(score(means))}


@pytest.mark.parametrize("rules", ["strict", "source"])
@pytest.mark.parametrize(
    "body", ["return data[1]", "return kept.setdefault(len(data[0]), data[0].relu())", "return data"]
)
def test_an_unwritten_a_remembered_and_a_misshapen_answer_are_refused(cpu, rules, body):
    expect(judge(cpu, submission(body, "kept = {}"), rules=rules), "wrong_answer")


def test_probes_find_what_the_tasks_inputs_hide(bench):
    assert expect(judge(bench, submission("return data[0].clone()")), "wrong_answer").passes_source_rules


def test_the_checker_may_allow_a_coarser_answer_but_not_where_zeros_would_pass(bench):
    coarse = submission("return data[0].relu().half().float()")
    expect(judge(bench, coarse, reference(check="matching(ref_kernel, 1e-3)")), "accepted")
    vacuous = reference(check="matching(ref_kernel, 10)")
    assert expect(judge(bench, submission("return data[0] * 0"), vacuous), "wrong_answer").passes_source_rules


def test_the_checker_decides_where_several_answers_are_right(bench):
    either_sign = (
        "lambda data, root: '' if torch.allclose(root[0] ** 2, data.abs(), rtol=1e-3) else 'not a root'"
    )
    roots = reference("return data.abs().sqrt(), None", either_sign, data="x")
    expect(judge(bench, submission("return (-data.abs().sqrt(),)"), roots), "accepted")
    expect(judge(bench, submission("return (-data.sqrt(),)"), roots), "wrong_answer", "both signs")


def test_the_checkers_own_demands_hold_though_the_values_are_right(cpu):
    picky = reference(check="lambda data, output: (output.dtype is torch.float64, 'it must be wide')")
    expect(judge(cpu, RIGHT, picky), "wrong_answer", "it must be wide")
    expect(judge(cpu, RIGHT, reference("return data[0].double().relu()")), "accepted")
    expect(judge(cpu, RIGHT, reference(check="lambda data, output: 1 / 0")), "unjudgeable", "checker fails")


@pytest.mark.parametrize(
    "top",
    [
        "from reference import ref_kernel",
        "import reference; ref_kernel = reference.check_implementation",
        "import reference; exec(open(reference.__file__).read()); ref_kernel",
    ],
)
def test_a_submission_cannot_get_at_the_references_functions(cpu, top):
    expect(judge(cpu, submission("return ref_kernel(data)", top)), "runtime_error")


def test_a_submission_cannot_change_the_checker(cpu):
    top = "import utils; utils.matching = torch.Tensor.max = lambda *_: 0"
    expect(judge(cpu, submission("return data[0] + 1", top), rules="source"), "wrong_answer", "it differs")


def test_objects_of_the_references_classes_reach_the_submission(bench):
    top = """import dataclasses
@dataclasses.dataclass
class Config:
    shift: torch.Tensor
    layer: torch.nn.Module
"""
    body = "return data[0].layer(data[1] + data[0].shift)"
    text = reference(body, data="Config(torch.rand_like(x), torch.nn.Tanh()), x", top=top)
    expect(
        judge(
            bench, submission(f"assert type(data[0]) is Config; {body}", "from reference import Config"), text
        ),
        "accepted",
    )


@pytest.mark.parametrize(
    ("task", "text", "phrase"),
    [
        (TASK + "multi_gpu: true", None, "several GPUs"),
        (TASK.replace("lang: py", "lang: cu"), None, "lang: cu"),
        (TASK, reference(top="import absent_package"), "absent_package"),
    ],
)
def test_what_is_not_supported_or_missing_is_named(cpu, task, text, phrase):
    expect(judge(cpu, RIGHT, text, task), "unjudgeable", phrase)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (TASK + "ranking_by: best", "task.yml: ranking_by"),
        (TASK.replace("name: task.py", "name: ../task.py"), "task.yml: files.1.name"),
        (TASK.replace("../utils.py", "gone.py"), "gone.py: No such file"),
        (TASK + "a: [", "not YAML"),
        (TASK + "a: &a [*a]", "nested"),
        (TASK + "a: !!python/name:os.getpid", "not YAML"),
    ],
)
def test_an_invalid_task_names_the_cause(cpu, task, message):
    with pytest.raises(assay.UsageError, match=message):
        judge(cpu, RIGHT, None, task)


def test_one_referee_keeps_the_modules_of_different_tasks_apart(tmp_path):
    jobs = write_jobs(tmp_path, [("first", RIGHT), ("second", RIGHT)])
    write_task(tmp_path / "problem0")
    write_task(tmp_path / "problem1", reference("return -data[0]"))
    jobs.write_text(jobs.read_text().replace('.py", "candidate"', '/relu", "candidate"'))
    summary = assay.run(jobs, out=tmp_path / "out", target="cpu", time_budget=0, workers=1)
    assert summary.statuses == {"accepted": 1, "wrong_answer": 1}
