import json
import os
import shlex
import subprocess
from pathlib import Path

import numpy
import pytest
from support.aarch64_kernels import AXPY, neon
from support.judging import ITSELF, RELU, run_command
from support.servers import COMMAND, Server

import assay
from assay.baselines import api
from assay.compiler_baseline import Baseline, CompilerBuild
from assay.formats.cfunction import library

pytestmark = pytest.mark.aarch64

EXAMPLE = Path(__file__).resolve().parents[3] / "examples/axpy"
ONLY = "adler-u8-7"


@pytest.mark.slow
def test_a_baseline_is_written_kept_widened_and_reported(tmp_path):
    done = run_command("baseline", "--out", tmp_path, "--only", ONLY, "--json")
    assert (done.returncode, json.loads(done.stdout)["built"]) == (0, 1)
    written = json.loads((tmp_path / f"{ONLY}.json").read_text())
    cycles = {(each["compiler"], each["level"]): each["cycles"] for each in written["builds"]}
    samples = [cycles[c, "-O0"] / cycles[c, f"-O{n}"] for c in ("gcc", "clang") for n in (1, 2, 3)]
    assert (written["samples"], written["n"], written["clock"]) == (samples, 6, "modelled")
    figures = numpy.mean(samples), numpy.std(samples), numpy.quantile(samples, 0.99)
    assert (written["mean"], written["std"], written["quantile_99"]) == pytest.approx(figures)
    assert written["tools"].keys() >= {"gcc", "clang", "llvm-mca", "qemu"}

    assert assay.baseline(out=tmp_path, only=ONLY).kept == 1
    with pytest.raises(assay.UsageError, match="a folder of its own"):
        assay.baseline(out=tmp_path, only=ONLY, cpu="n1")
    assert assay.baseline(out=tmp_path, only=ONLY, other_bounds=1).built == 1
    widened = json.loads((tmp_path / f"{ONLY}.json").read_text())
    assert (widened["n"], widened["samples"][:6], widened["builds"][-1]["variant"]) == (
        12,
        samples,
        "adler-u8-16",
    )

    assert "adler" in run_command("report", tmp_path).stdout
    assert len((tmp_path / "report.csv").read_text().splitlines()) == 9


def test_each_only_adds_its_variants_once(tmp_path, monkeypatch):
    monkeypatch.setattr(api, "_measure", lambda group, *_: api.Skipped(id=group[0].id, reason=""))
    patterns = (word for pattern in (ONLY, "add-f32-7", "adler-u8-[7]") for word in ("--only", pattern))
    summary = json.loads(run_command("baseline", "--out", tmp_path, *patterns, "--json").stdout)
    assert sorted(each["id"] for each in summary["skipped"]) == ["add-f32-7", ONLY]


def test_equal_samples_still_have_a_spread():
    builds = [
        CompilerBuild(variant="v", compiler="gcc", level=f"-O{n}", cycles=9, instructions=9, sampled=False)
        for n in range(4)
    ]
    assert Baseline.of(builds, cpu="", tools={}).std == 1e-6


def test_a_skipped_variant_is_reported_and_an_unrelated_file_is_left(tmp_path, monkeypatch):
    broken = library.Variant("broken", "u8", "1", "int kernel(int x) { return y; }")
    monkeypatch.setattr(api.library, "matching", lambda _: [broken])
    (skipped,) = assay.baseline(out=tmp_path).skipped
    assert (skipped.id, "undeclared" in skipped.reason, list(tmp_path.iterdir())) == (broken.id, True, [])
    (tmp_path / f"{broken.id}.json").write_text('{"mine": 1}')
    with pytest.raises(assay.UsageError, match="Remove that file"):
        assay.baseline(out=tmp_path)


def test_a_missing_tool_is_named(tmp_path):
    for path in (each for each in Path("/usr/bin").iterdir() if "qemu" not in each.name):
        (tmp_path / path.name).symlink_to(path)
    for words in (("baseline", "--out", tmp_path / "out"), ("judge", AXPY, EXAMPLE / "neon.s")):
        environment = os.environ | {"PATH": str(tmp_path)}
        done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, env=environment)
        assert (done.returncode, "needs qemu-aarch64." in done.stdout + done.stderr) == (3, True)


def test_a_refusal_replays_and_the_library_shows_its_source():
    refused = json.loads(run_command("judge", AXPY, EXAMPLE / "neon.s", "--set", "N=1004", "--json").stdout)
    again = run_command(*shlex.split(refused["replay"])[1:], "--json")
    assert (again.returncode, json.loads(again.stdout)["evidence"]) == (1, refused["evidence"])
    assert refused["evidence"]["index"] == [1003]
    assert run_command("library", AXPY).stdout == assay.library()[AXPY]


def test_a_run_and_a_server_take_c_problems_among_others(tmp_path):
    for name, text in {"relu.py": RELU, "same.py": ITSELF, "neon.s": neon()}.items():
        (tmp_path / name).write_text(text)
    jobs = [{"problem": "relu.py", "candidate": "same.py"}, {"problem": AXPY, "candidate": "neon.s"}]
    (tmp_path / "jobs.jsonl").write_text("\n".join(map(json.dumps, jobs)))
    assay.run(tmp_path / "jobs.jsonl", out=tmp_path / "run", target="cpu", time_budget=0)
    results = [json.loads(line) for line in (tmp_path / "run/results.jsonl").read_text().splitlines()]
    assert [(each["status"], each["target"]) for each in results] == [
        ("accepted", "cpu"),
        ("accepted", "aarch64"),
    ]
    assert "modelled" in Path(assay.report(tmp_path / "run").files[0]).read_text()
    with Server(tmp_path) as server, assay.Client(server.url) as client:
        assert client.judge(AXPY, tmp_path / "neon.s").figures == results[1]["figures"]
