import statistics

import pytest
from support.judging import expect, warnings
from support.tensara_files import CUDA, CURRENT, OLD, PYTORCH, C

import assay

REMEMBERS = "def solution(x, slope, y, shape, kept={}):\n    y.copy_(kept.setdefault(len(x), x.clone()))"


def judge(bench, name, text, problem=CURRENT, **options):
    (bench.folder / "def.py").write_text(problem)
    (bench.folder / name).write_text(text)
    return bench.judge_files(bench.folder, bench.folder / name, **options)


@pytest.mark.parametrize("rules", ["strict", "source"])
@pytest.mark.parametrize(
    ("problem", "mean"),
    [(CURRENT, statistics.geometric_mean), (OLD, statistics.fmean)],
    ids=["current", "old"],
)
def test_a_native_solution_is_scored_as_its_engine_would(bench, rules, problem, mean):
    name, text = ("my kernel.c", C) if bench.target == "cpu" else ("my kernel.cu", CUDA)
    verdict = expect(judge(bench, name, text, problem, rules=rules), "accepted")
    assert [each.id for each in verdict.workloads] == ["n = 1000", "n = 9000"]
    assert verdict.figures["gflops"] == pytest.approx(
        mean(each.figures["gflops"] for each in verdict.workloads)
    )
    first = verdict.workloads[0]
    if problem is CURRENT:
        assert first.figures["gflops"] == pytest.approx(2000 / first.timing.candidate.scored_ns)


def test_text_that_tensara_bans_is_only_a_warning(bench):
    assert "refused-at-home" in warnings(expect(judge(bench, "a.py", PYTORCH), "accepted"))


def test_the_problems_fixed_seed_does_not_let_an_answer_be_remembered(bench):
    assert expect(judge(bench, "a.py", REMEMBERS), "wrong_answer").evidence.probe == "stock"
    expect(judge(bench, "a.py", REMEMBERS, rules="source"), "accepted")


def test_values_that_the_problem_never_draws_are_checked(cpu):
    verdict = judge(cpu, "a.cpp", 'extern "C" ' + C.replace("slope * x[i]", "0"))
    assert expect(verdict, "wrong_answer").passes_source_rules


def test_the_current_engine_refuses_a_timed_call_that_does_nothing(cpu):
    once = "def solution(x, slope, y, shape):\n    if y[0] == 0:\n        y.copy_(x)"
    expect(judge(cpu, "a.py", once, rules="source"), "wrong_answer", "as it found it")
    expect(judge(cpu, "a.py", once, OLD, rules="source"), "accepted")
    expect(judge(cpu, "a.py", "def solution(*_): pass", rules="source"), "wrong_answer", "max_difference")


@pytest.mark.parametrize(
    ("name", "text", "status", "phrase"),
    [
        ("a.cpp", C, "compile_error", 'extern "C"'),
        ("a.c", C.replace("slope * x", "slop * x"), "compile_error", "a.c:2:"),
        ("a.py", "def run(): pass", "compile_error", "named solution"),
        ("a.mojo", "fn solution(): pass", "unjudgeable", "Mojo"),
        pytest.param("a.cu", CUDA, "unjudgeable", "extensions were built", marks=pytest.mark.nvcc),
        pytest.param("a.cu", CUDA + "}", "compile_error", "a.cu:7:", marks=pytest.mark.nvcc),
    ],
)
def test_what_cannot_run_says_why(cpu, name, text, status, phrase):
    expect(judge(cpu, name, text), status, phrase)


def test_a_case_too_large_for_the_device_is_refused_before_it_is_allocated(bench):
    expect(judge(bench, "a.py", PYTORCH, CURRENT.replace("(1000, 9000)", "(10**13,)")), "unjudgeable", "GiB")


def test_a_problem_may_be_given_as_text():
    with assay.Judge(target="cpu", time_budget=0, workloads=["*9000"]) as judging:
        verdicts = judging.batch([(CURRENT, PYTORCH), (OLD, PYTORCH), (CURRENT, "import cutlass")])
    assert [(each.status, len(each.workloads)) for each in verdicts[:2]] == [("accepted", 1)] * 2
    assert not verdicts[2].accepted
