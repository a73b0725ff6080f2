"""A program written against the release's Python interface and its commands."""

import asyncio
import hashlib
import json
import pickle
import runpy
import shlex
from pathlib import Path

import pytest

import assay
from assay.testing import assert_kernel

from . import surface
from .harness import (
    AARCH64_PROBLEM,
    AUDIT,
    BISECT,
    QUICK,
    STORED,
    command,
    key_paths,
    read_json,
    read_json_lines,
    with_present_default,
)

QUICK_FLAGS = "--target", "cpu", "--time-budget", "0"
PROBLEM = "kernelbench/problem.py"
CANDIDATE = "kernelbench/candidate.py"

# The one corrected result: the release paid for candidates that have no kernel, as these here do.
FOR_PYTORCH = {"require_own_kernels": False}


def released_facts(name):
    return set((STORED / f"surface/{name}.txt").read_text().splitlines())


def sources():
    """A problem, a right candidate, and one that does not parse."""
    return Path(PROBLEM).read_text(), Path(CANDIDATE).read_text(), "class ModelNew(:\n"


@pytest.fixture(scope="module")
def judge():
    with assay.Judge(workers=1, **QUICK) as judge:
        yield judge


def test_every_released_name_argument_attribute_and_json_key_is_there():
    pytest.importorskip("gymnasium")
    assert sorted(released_facts("python") - set(surface.python_facts())) == []


def test_every_released_command_and_flag_is_there():
    gone = released_facts("commands") - set(surface.command_facts())
    assert sorted(each for each in gone if not each.endswith("--precision defaults to fp32")) == []


def test_judge_accepts_and_times_a_right_kernel_under_the_released_defaults():
    stages = []
    verdict = assay.judge("problem.py", "right.py", seed="fixed", progress=stages.append)
    assert verdict.accepted and verdict.status is assay.Status.ACCEPTED, verdict.reason
    assert isinstance(verdict.speedup, assay.Speedup)
    assert 0 < verdict.speedup.low <= verdict.speedup.value <= verdict.speedup.high
    assert (verdict.seed, verdict.rules) == ("fixed", "strict")
    assert stages and all(isinstance(stage, str) for stage in stages)
    defaults = {
        "cpu": None,
        "precision": "fp32",
        "set": {},
        "workload": [],
        "baseline": "eager",
        "backward": False,
        "allow": [],
        "rtol": None,
        "atol": None,
        "require_own_kernels": None,
        "sanitize": False,
        "suite": None,
        "timeout": None,
        "time_budget": 1.0,
    }
    assert {name: verdict.options[name] for name in defaults} == with_present_default(defaults)
    assert {"stock", "signed", "timed-calls", "memory"} <= {check.id for check in verdict.workloads[0].checks}
    assert {"start", "health", "load", "stock", "probes", "timing", "total"} <= verdict.seconds.keys()
    assert {"device", "torch", "python"} <= verdict.machine.keys()
    assert assay.feedback(verdict).startswith("Correct")


def test_the_judge_command_takes_the_options_and_writes_a_trace():
    arguments = "definition", "definition/python_solution.json", "--rules", "source", "--workload", "eig*"
    finished = command("judge", *arguments, "--trace", "trace.jsonl", *QUICK_FLAGS, "--json")
    verdict = finished.json()
    assert (finished.status, verdict["status"], verdict["rules"]) == (0, "accepted", "source")
    assert verdict["options"]["workload"] == ["eig*"]
    assert [trace["evaluation"]["status"] for trace in read_json_lines("trace.jsonl")] == ["PASSED"]


def test_wrong_usage_raises_or_exits_with_2():
    with pytest.raises(assay.UsageError, match="time_budget") as raised:
        assay.judge("problem.py", "right.py", time_budget=-1)
    assert isinstance(raised.value, assay.AssayError)
    finished = command("judge", "missing.py", "right.py")
    assert finished.status == 2
    assert "missing.py" in finished.stderr


def test_assert_kernel_takes_functions_and_raises_for_a_wrong_one():
    problem, wrong = (runpy.run_path(str(Path(name).absolute())) for name in ("problem.py", "wrong.py"))
    with pytest.raises(AssertionError, match=r"^wrong_answer"):
        assert_kernel(problem["reference"], wrong["kernel"], inputs=problem["inputs"], **QUICK)


def test_init_writes_a_kernel_that_assert_kernel_accepts():
    problem, kernel, test = command("init", "starter", "--json").json()["files"]
    assert (problem, kernel, test) == ("starter/problem.py", "starter/kernel.py", "starter/test_kernel.py")
    small = {"constants": {"columns": 8}, "workloads": ["*64*"]}
    assert assert_kernel(problem, kernel, min_speedup=1e-9, **small, **QUICK).accepted


def test_a_judge_gives_verdicts_in_order_and_a_reward_scores_them(judge):
    problem, right, broken = sources()
    accepted, refused = judge.batch([(problem, right), (Path(PROBLEM), broken)], seed="fixed")
    assert (accepted.status, refused.status, judge.rules) == ("accepted", "compile_error", "strict")
    reward = assay.Reward(judge, for_correct=0.5, max_speedup=1e9, **FOR_PYTORCH)
    assert (reward.of(accepted), reward.of(refused)) == (0.5 + accepted.speedup.low, 0)
    assert "compile" in assay.feedback(refused, limit=200)
    assert isinstance(pickle.loads(pickle.dumps(judge)), assay.Judge)


def test_a_reward_follows_the_calling_conventions_of_trl_and_verl(judge):
    problem, right, broken = sources()
    reward = assay.Reward(judge, max_speedup=0, problem_column="task", **FOR_PYTORCH)
    chat = [{"role": "assistant", "content": f"Here it is:\n```python\n{right}```"}]
    assert reward(completions=[chat, broken], task=[problem, problem], prompts=["", ""]) == [0.3, 0]
    nothing = {"score": 0, "acc": 0, "speedup_low": 0, "masked": 0}
    scores = [
        reward.verl(solution_str=broken, ground_truth=problem, data_source="tests"),
        *reward.verl_batch(solution_strs=[broken], ground_truths=[problem]),
        asyncio.run(reward.verl_async(solution_str=broken, ground_truth=problem)),
    ]
    assert [{name: each[name] for name in nothing} for each in scores] == [nothing] * 3


def test_a_judge_works_in_async_code_until_it_is_closed():
    problem, _, broken = sources()

    async def judge_and_close():
        async with assay.Judge(workers=1, **QUICK) as judge:
            return judge, await judge.abatch([(problem, broken)])

    judge, (verdict,) = asyncio.run(judge_and_close())
    assert verdict.status is assay.Status.COMPILE_ERROR
    with pytest.raises(assay.UsageError, match="closed"):
        judge.batch([(problem, broken)])


def test_the_kernelbench_function_gives_its_result():
    from assay.compat.kernelbench import KernelExecResult, eval_kernel_against_ref

    problem, right, _ = sources()
    result = eval_kernel_against_ref(problem, right, device="cpu")
    assert isinstance(result, KernelExecResult)
    assert (result.compiled, result.correctness, result.runtime) == (True, True, -1)


def test_the_gymnasium_environment_plays_an_episode(judge):
    gymnasium = pytest.importorskip("gymnasium")
    from assay.compat.gymnasium import KernelEnv

    problem, right, _ = sources()
    with gymnasium.make(
        "Assay-v0", problems=PROBLEM, turns=1, judge=judge, max_speedup=0, **FOR_PYTORCH
    ) as environment:
        assert isinstance(environment.unwrapped, KernelEnv)
        observation, _ = environment.reset(seed=0)
        assert (observation["source"], observation["feedback"]) == (problem, "")
        observation, reward, terminated, truncated, facts = environment.step(right)
    assert (reward, terminated, truncated) == (0.3, True, False)
    assert (facts["problem"], facts["status"], facts["masked"]) == (PROBLEM, "accepted", False)
    assert observation["feedback"].startswith("Correct")
    assert environment.unwrapped.last_verdict.accepted


def test_a_run_judges_once_and_a_report_scores_it():
    seen = []
    summary = assay.run("one_job.jsonl", out="run", workers=1, progress=seen.append, **QUICK)
    assert (summary.jobs, summary.judged, summary.statuses) == (1, 1, {assay.Status.ACCEPTED: 1})
    assert seen and all(isinstance(each, assay.RunSummary) for each in seen)
    again = command("run", "one_job.jsonl", "--out", "run", "--workers", "1", *QUICK_FLAGS, "--json")
    assert (again.status, again.json()["kept"], again.json()["judged"]) == (0, 1, 0)

    report = assay.report("run", against="stored/run_with_options", out="report")
    assert isinstance(report, assay.Report)
    assert (report.runs[0].pass_at_k, report.comparison.both_accepted) == ({1: 1.0}, 1)
    assert all(Path(file).stat().st_size for file in report.files)
    assert command("report", "run", "--json").json()["runs"][0]["fast_p"]["0"]["value"] == 1
    for name in ("run.json", "eval_results.json"):
        released = key_paths(read_json(f"stored/run_with_options/{name}"))
        assert released - key_paths(read_json(f"run/{name}")) == set()


def test_an_audit_finds_the_fault_that_the_problems_own_inputs_miss():
    own = {"find": "torch.abs(x)", "replace": "x.relu()", "description": "zero for negatives"}
    Path("mutants.json").write_text(json.dumps({"schema": 1, "mutants": [own]}))
    audit = assay.audit("problem.py", "right.py", out="audit", **AUDIT | {"limit": 0})
    assert isinstance(audit, assay.Audit)
    assert (audit.suites["original"].killed, audit.suites["strict"].killed) == (0, 1)
    assert [mutant.description for mutant in audit.problems[0].survivors] == [own["description"]]
    assert {"audit.html", "summary.md", "summary.json", "suite.json"} <= {
        path.name for path in Path("audit").iterdir()
    }
    flags = shlex.split("--out audit --mutants mutants.json --suite cases.json --limit 0 --target cpu --json")
    again = command("audit", "problem.py", "right.py", *flags)
    assert (again.status, again.json()["kept"]) == (0, 1)


def test_a_profile_lists_the_operators():
    profile = assay.profile("problem.py", "right.py", target="cpu", constants={"rows": 4}, counters=False)
    assert isinstance(profile, assay.Profile)
    assert profile.status is assay.Status.ACCEPTED
    assert any("abs" in launch.id for launch in profile.kernels)
    assert profile.roofline.bytes == 2 * 4 * 8 * 4


def test_the_profile_command_exits_with_1_for_a_kernel_that_does_not_parse():
    Path("broken.py").write_text("def kernel(:\n")
    finished = command("profile", "problem.py", "broken.py", "--target", "cpu", "--out", "profile", "--json")
    assert (finished.status, finished.json()["status"]) == (1, "compile_error")
    assert read_json("profile/profile.json") == finished.json()


def test_a_sealed_solution_passes_each_of_the_seal_commands():
    arguments = "definition/cpp_solution.json", "--problem", "definition", "--out", "sealed"
    sealed = assay.Sealed.model_validate(command("seal", "build", *arguments, "--json").json())
    assert sealed.sha256 == hashlib.sha256(Path(sealed.path).read_bytes()).hexdigest()
    for step, flags in {"check": (), "crosscheck": QUICK_FLAGS, "bench": QUICK_FLAGS}.items():
        finished = command("seal", step, "sealed", *flags, "--json")
        assert (finished.status, finished.json()["status"]) == (0, "accepted")
        assert (finished.json()["speedup"] is not None) == (step == "bench")
    counters = command("seal", "ncu", "sealed", "--warm-up", "1", "--calls", "1")
    assert counters.status == 3
    assert "cuda" in counters.stderr


def test_bisect_finds_the_failing_definition():
    attempts = []
    found = assay.bisect("definitions.txt", out="bisection", progress=attempts.append, **BISECT)
    assert isinstance(found, assay.Bisection)
    assert (found.status, found.boundary.definition, found.reproducer.definitions) == ("found", "third", (3,))
    assert tuple(attempts) == found.attempts
    flags = [word for name, value in BISECT.items() for word in (f"--{name}", value)]
    again = command("bisect", "definitions.txt", "--out", "bisection", *flags, "--json")
    assert (again.status, again.json()) == (0, json.loads(found.to_json()))


def test_the_library_gives_c_sources_by_id():
    found = assay.library("add-f32-*")
    assert "out[i] = a[i] + b[i]" in found[AARCH64_PROBLEM]
    assert command("library", "add-f32-*", "--json").json() == found


@pytest.mark.aarch64
def test_a_baseline_measures_the_compilers_once():
    summary = assay.baseline(out="baseline", only=AARCH64_PROBLEM, workers=1)
    assert isinstance(summary, assay.BaselineSummary)
    assert (summary.variants, summary.built, summary.skipped) == (1, 1, ())
    written, released = (read_json(f"{root}baseline/{AARCH64_PROBLEM}.json") for root in ("", "stored/"))
    assert written["mean"] > 1
    assert key_paths(released) - key_paths(written) == set()
    again = command("baseline", "--out", "baseline", "--only", AARCH64_PROBLEM, "--json")
    assert (again.status, again.json()["kept"], again.json()["built"]) == (0, 1, 0)


def test_keys_are_added_listed_and_revoked():
    assert command("keys", "add", "ada", "--role", "admin", "--data", "data").stdout.startswith("assay_")
    (listed,) = command("keys", "list", "--data", "data", "--json").json()
    assert (listed["name"], listed["role"], "created" in listed) == ("ada", "admin", True)
    assert command("keys", "revoke", "ada", "--data", "data").status == 0
    assert command("keys", "list", "--data", "data", "--json").json() == []


def test_the_doctor_finds_the_cpu_target():
    finished = command("doctor", "--json")
    assert (finished.status, finished.json()["schema"]) == (0, 1)
    assert "cpu" in finished.json()["targets"]
    findings = {finding["id"]: finding for finding in finished.json()["findings"]}
    assert {"cpu", "cuda", "aarch64", "cache", "bridge"} <= findings.keys()
    assert {"state", "found", "advice"} <= findings["cpu"].keys()


def test_version_prints_one():
    name, version = command("--version").stdout.split()
    assert (name, version[0].isdigit()) == ("assay", True)
