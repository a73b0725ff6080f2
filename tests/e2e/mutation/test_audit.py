import json

import pytest
from support import trace_files
from support.audit_files import (
    SOFTMAX,
    SOFTMAX_CPP,
    SOFTMAX_CUDA,
    audit,
    inline,
    own_mutants,
    row,
    write_json,
)
from support.gpumode_files import write_task
from support.judging import RELU, Bench, candidate, close_pools, descendants, expect, problem
from support.tensara_files import CURRENT, C

import assay
from assay.mutation import builder

MARKUP = "<img src=x onerror=alert(1)> | [a](b)"
LEAKY = candidate("torch.where(x > 0, x, x * 0)")


def matrix(audited):
    return {each.id: (each.fate, set(each.killed_by)) for each in audited.problems[0].mutants}


@pytest.fixture(scope="module")
def softmax(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("softmax"), "cpu")
    mutants = own_mutants(
        bench.folder,
        ("hangs", "return y;", "for (volatile int spin = 1; spin;) {} return y;"),
        ("crashes", "auto y =", "if (x.min().item<float>() < -100) __builtin_trap(); auto y ="),
        ("misspelt", "return y;", "return z;"),
        ("same code", "sum = 0;", "sum = 0 * 1;"),
        (
            MARKUP,
            "/ sum;",
            "/ sum * (in[i] > 200 && in[i] < 210 && in[0] > 290 ? 2 : 1) + (i == 256 && cols > 257);",
        ),
    )
    suite = write_json(bench.folder / "large.json", cases=[{"probe": "signed", "scale": 200}])
    return bench, audit(bench, SOFTMAX, inline(SOFTMAX_CPP), mutants=mutants, suites=[suite], limit=12)


def test_suites_stand_side_by_side_and_strict_sees_what_the_original_tests_miss(softmax):
    bench, audited = softmax
    summary = json.loads((bench.folder / "audit/summary.json").read_text())
    original, strict = (summary["suites"][name] for name in ("original", "strict"))
    assert 0 < original["killed"] < strict["killed"] <= strict["total"] == original["total"] == 15
    killers = row(audited, "maximum not subtracted").killed_by.keys()
    assert {"strict", "huge", "large"} <= killers
    assert not killers & {"original", "stock", "tiny"}


def test_crashes_and_hangs_are_kills_and_broken_or_identical_builds_do_not_count(softmax):
    _, audited = softmax
    assert row(audited, "hangs").killed_by["original"] == "timeout"
    assert row(audited, "crashes").killed_by["huge"] == "runtime_error"
    assert "original" not in row(audited, "crashes").killed_by
    assert [row(audited, name).fate for name in ("misspelt", "same code", MARKUP)] == [
        *("not_built", "equivalent", "killed_at_other_sizes")
    ]
    assert "error" in row(audited, "misspelt").reason


def test_the_strict_column_is_what_a_verdict_says(softmax):
    bench, audited = softmax
    text = inline(SOFTMAX_CPP)
    for words, old, new in (("maximum not", " - top", ""), ("zero for infinity", "-INFINITY", "0.0f")):
        verdict = expect(bench.judge(SOFTMAX, text.replace(old, new)), "wrong_answer")
        assert verdict.passes_source_rules
        assert verdict.evidence.probe in row(audited, words).killed_by


def test_the_saved_suite_refuses_a_mutant_that_passes_without_it_and_accepts_a_right_kernel(softmax):
    bench, audited = softmax
    found = audited.problems[0].strengthened
    assert found.kills.killed == found.kills.total
    assert len(found.cases) <= 3
    suite = bench.folder / "audit" / found.file
    mutant = candidate("y = x.softmax(1)\ny[:, 256] += x.size(1) > 257\nreturn y")
    expect(bench.judge(SOFTMAX, mutant), "accepted")
    expect(bench.judge(SOFTMAX, mutant, suite=suite), "wrong_answer", "of the suite")
    expect(bench.judge(SOFTMAX, candidate("x.log_softmax(1).exp()"), suite=suite), "accepted")


def test_the_text_shows_the_survivors_as_text(softmax):
    bench, _ = softmax
    text = (bench.folder / "audit/summary.md").read_text()
    assert "+    for (int64_t i = 0; i < cols; ++i) sum += std::exp(in[i]);" in text
    assert "\\<img src=x onerror=alert(1)\\> \\| \\[a\\](b)" in text


def test_mutants_get_the_same_results_in_one_build_and_in_their_own(bench, monkeypatch):
    text = inline(SOFTMAX_CUDA if bench.target == "cuda" else SOFTMAX_CPP)
    carried, carry = [], builder.mutant_schema
    monkeypatch.setattr(
        builder, "mutant_schema", lambda source, sites: carried.extend(sites) or carry(source, sites)
    )
    together = audit(bench, SOFTMAX, text, limit=8)
    monkeypatch.setattr(builder, "fits_in_schema", lambda *_: False)
    apart = audit(bench, SOFTMAX, text, limit=8, out=bench.folder / "apart")
    assert len(carried) == 8
    steady = [
        each.id for each in apart.problems[0].mutants if each.category not in ("barrier", "bounds", "index")
    ]
    assert len(steady) >= 4  # the others race, or read stray memory
    assert [matrix(together)[name] for name in steady] == [matrix(apart)[name] for name in steady]
    assert row(together, "maximum not").killed_by.keys() & {"original", "strict"} == {"strict"}


def test_a_suite_that_refuses_the_kernel_is_named_and_does_not_count(cpu):
    audited = audit(cpu, SOFTMAX, candidate("x.exp() / x.exp().sum(1, keepdim=True)"), limit=2)
    assert {"strict", "huge"} <= audited.problems[0].refused_by.keys()
    assert "NaN" in audited.problems[0].refused_by["huge"]
    assert "original" in audited.suites
    assert "strict" not in audited.suites


def test_a_case_that_refuses_another_right_kernel_is_left_out(cpu):
    mutants = own_mutants(cpu.folder, ("odd rows", "x * 0)", "x * 0) + (len(x) != 48)"))
    (fixed := cpu.folder / "fixed.py").write_text(candidate("x.relu()[:48] * (len(x) == 48)"))
    (wrong := cpu.folder / "wrong.py").write_text(candidate("x.abs()"))
    assert audit(cpu, RELU, LEAKY, mutants=mutants, limit=0).problems[0].strengthened.cases
    audited = audit(cpu, RELU, LEAKY, mutants=mutants, limit=0, right=[fixed, wrong])
    found = audited.problems[0].strengthened
    assert (found.file, found.accepts, set(found.barred.values())) == (None, (str(fixed),), {str(fixed)})
    assert "wrong.py does not count as a right kernel" in audited.problems[0].notes[0]
    assert audited.kept == 1


def test_a_probe_is_as_lenient_as_in_a_verdict_and_the_search_is_not(cpu):
    fault = "x * 0) * (1 + 0.001 * (x.max() > 50))"
    audited = audit(cpu, RELU, LEAKY, mutants=own_mutants(cpu.folder, ("slight", "x * 0)", fault)), limit=0)
    assert row(audited, "slight").killed_by == {}
    assert "huge, tight tolerance" in row(audited, "slight").found_by_search
    expect(cpu.judge(RELU, LEAKY.replace("x * 0)", fault)), "accepted")


def test_the_search_finds_what_no_suite_does(cpu):
    fault = "x * 0) * (1 + (x.abs().max() < 1e-4))"
    audited = audit(cpu, RELU, LEAKY, mutants=own_mutants(cpu.folder, ("minute", "x * 0)", fault)), limit=0)
    assert (audited.suites["strict"].killed, audited.suites["strict"].killable) == (0, 1)
    assert [case.scale for case in audited.problems[0].strengthened.cases] == [1e-5]


PLAIN = "import torch\ndef inputs(): return torch.rand(16, 64)\ndef reference(x): return x.softmax(1)"


@pytest.mark.slow
def test_many_problems_of_all_formats_are_audited_in_one_run(cpu):
    folder = cpu.folder
    files = {
        "plain.py": PLAIN,
        "tensara/def.py": CURRENT,
        "leaky.c": C,
        "copy.py": problem("x"),
        "relu.py": RELU,
        "wrong.py": candidate("x * 2"),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    trace_files.write_problem(folder / "sol")
    trace_files.write(
        folder / "solution.json", trace_files.solution(trace_files.python("return x.relu() * scale"))
    )
    write_task(folder)
    pairs = [
        *(
            ("plain.py", None),
            ("tensara", None),
            ("tensara", "leaky.c"),
            ("sol", None),
            ("sol", "solution.json"),
        ),
        *(("relu", None), ("copy.py", None), ("relu.py", "wrong.py"), ("missing.py", None)),
    ]
    jobs = trace_files.write(folder / "jobs.jsonl", *({"problem": a, "candidate": b} for a, b in pairs))
    close_pools()
    before = descendants()
    audited = assay.audit(jobs, out=folder / "audit", target="cpu", limit=3)
    standings = [each.standing for each in audited.problems]
    assert standings == [*["audited"] * 6, "nothing_to_mutate", "refused"], [
        e.reason for e in audited.problems
    ]
    assert all(each.suites["strict"].killed and "original" in each.suites for each in audited.problems[:6])
    assert audited.suites["strict"].total == sum(each.suites["strict"].total for each in audited.problems[:6])
    assert [(bad.line, "missing.py" in bad.reason) for bad in audited.bad_jobs] == [(9, True)]
    assert len(descendants() - before) <= 3  # the servers from which processes are forked


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("mutants", {"mutants": [{"find": "absent", "replace": ""}]}, "occur once in the kernel, and does 0"),
        ("mutants", {"mutants": [{"find": "x", "replace": ""}]}, "mutants.0.find"),
        ("mutants", {"schema": 2, "mutants": []}, "Upgrade Assay"),
        ("suites", {"cases": []}, "cases"),
        ("suites", {"cases": [{"probe": "enormous"}]}, "cases.0.probe"),
        ("suites", {"cases": [{"scale": 2}]}, "another probe than stock"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(cpu, option, content, message):
    with pytest.raises(assay.UsageError, match=message):
        audit(cpu, RELU, LEAKY, **{option: write_json(cpu.folder / "given.json", **content)})


def test_other_files_are_not_replaced(cpu):
    write_json(cpu.folder / "summary.json", mine=True)
    with pytest.raises(assay.UsageError, match="would be replaced"):
        audit(cpu, RELU, out=cpu.folder)
