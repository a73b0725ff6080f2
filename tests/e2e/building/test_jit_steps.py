"""What a compiler in the candidate's process leaves to Assay is shared, and cannot be spoilt."""

import json
import os
import subprocess
import sys
from contextlib import closing
from textwrap import dedent

import pytest
from support.judging import RELU, candidate, expect, write_jobs

from assay.context import RunContext
from assay.judging.coordinator.build_service import DryRunLink
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.evaluate import reach_verdict
from assay.judging.coordinator.executor import Executor
from assay.judging.job import Job
from assay.judging.options import Options

# An installed stand-in for Triton. Each of its builds gives another result, which names who made it.
STAND_IN = {
    "__init__.py": "",
    "knobs.py": "class build:\n    impl = None",
    "runtime/build.py": """
import pathlib, uuid
maker = "clean"
def _build(name, source, folder):
    if "oops" in pathlib.Path(source).read_text():
        raise SyntaxError(maker)
    (path := pathlib.Path(folder, "own.so")).write_text(f"{maker} {uuid.uuid4()}")
    return str(path)
""",
}


def building(source, before=""):
    top = f"""
        import os, pathlib, triton.runtime.build as build
        build.maker = "candidate"
        {before}
        pathlib.Path("a.c").write_text({source!r})
        print(pathlib.Path(build._build("a", "a.c", ".")).read_text(), flush=True)
    """
    return RELU, candidate("x.relu()", top=top)


def test_candidates_share_a_step_that_none_of_them_has_touched(tmp_path):
    (tmp_path / "site/triton-0.dist-info").mkdir(parents=True)
    for name, text in STAND_IN.items():
        (path := tmp_path / "site/triton" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    pairs = [building("a"), building("a", "pass"), building("b"), building("a", "os.environ['CC'] = 'cc'")]
    jobs = write_jobs(tmp_path, [*pairs, building("oops")])
    subprocess.run(
        [sys.executable, "-m", "assay", "run", jobs, "--out", "out", "--target=cpu", "--time-budget=0"],
        env={**os.environ, "PYTHONPATH": str(tmp_path / "site")},
        cwd=tmp_path,
        check=False,
    )
    lines = map(json.loads, (tmp_path / "out/results.jsonl").read_text().splitlines())
    verdicts = {each["candidate"]: each for each in lines}
    first, again, other, customised, failed = (verdicts[name] for name in sorted(verdicts))
    assert first["log"] == again["log"] != other["log"]
    assert [each["log"].split()[0] for each in (first, other, customised)] == ["clean", "clean", "candidate"]
    assert (failed["status"], "SyntaxError: candidate" in failed["detail"]) == ("compile_error", True)


@pytest.mark.parametrize(
    ("step", "sent"),
    [("system", "[theirs.fileno()]"), ("lower", "[theirs.fileno()]"), ("lower", "[1]"), ("lower", "[]")],
    ids=["an unknown step", "a bad argument", "no socket", "no descriptor"],
)
def test_a_bad_request_for_a_step_gets_no_result(cpu, step, sent):
    top = f"""
        import gc, json, socket
        worker = next(each for each in gc.get_objects() if type(each).__name__ == "Worker")
        ours, theirs = socket.socketpair()
        request = dict(language="triton", step="{step}", argument="true")
        worker._coordinator.send(json.dumps(request).encode(), {sent})
        theirs.close()
        assert ours.recv(1) == b""
    """
    expect(cpu.judge(RELU, candidate("x.relu()", top=f"import gc; gc.unfreeze()\n{dedent(top)}")), "accepted")


@pytest.mark.parametrize(
    ("forward", "status", "attempts"),
    [("raise SyntaxError('oops')\nreturn x", "compile_error", 1), ("x.relu()", "accepted", 2)],
    ids=["confirmed", "not confirmed"],
)
def test_a_dry_runs_compile_error_counts_only_if_it_comes_back(forward, status, attempts):
    job = Job.from_text(RELU, candidate(forward), Options.of(target="cpu", time_budget=0))
    with closing(Executor(None)) as executor:
        link = DryRunLink(has_compile_error=True)
        verdict = expect(reach_verdict(job, executor, Devices("cpu"), RunContext(), link=link), status)
    assert verdict.attempts == attempts
    assert ("health" in verdict.seconds) == (status == "accepted")
