"""Files that the release wrote open whole, and the work in them is not done again."""

import hashlib
import json
import os
import shlex
import shutil
from pathlib import Path

import pytest

import assay

from .harness import (
    AARCH64_PROBLEM,
    AUDIT,
    BISECT,
    MANY_OPTIONS,
    QUICK,
    STORED,
    command,
    read_json,
    read_json_lines,
    with_present_default,
    without_new_keys,
)


def assert_has_all_of(current, released):
    assert without_new_keys(current, released) == released


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        ("Verdict", "verdict.json"),
        ("Profile", "profile.json"),
        ("Report", "run/report.json"),
        ("Report", "baseline/report.json"),
        ("Audit", "audit/summary.json"),
        ("Bisection", "bisection/report.json"),
    ],
)
def test_a_result_opens_whole(kind, file):
    opened = getattr(assay, kind).model_validate_json((STORED / file).read_text())
    assert_has_all_of(json.loads(opened.to_json()), read_json(STORED / file))


def test_a_verdict_replays_with_the_suite_that_the_audit_saved():
    released = read_json("stored/verdict.json")
    finished = command(*shlex.split(released["replay"])[1:], "--json")
    assert (finished.status, finished.json()["status"]) == (1, "wrong_answer")
    assert "suite" in released["hashes"]
    released["options"] = with_present_default(released["options"])
    assert_has_all_of(finished.json(), {key: released[key] for key in ("seed", "hashes", "options")})


@pytest.mark.parametrize("folder", ["run", "baseline"])
def test_a_folder_gets_the_report_that_the_release_gave_it(folder):
    report = assay.report(f"stored/{folder}")
    assert_has_all_of(json.loads(report.to_json()), read_json(STORED / folder / "report.json"))
    released, written = (Path(root, folder, "report.csv").read_text() for root in (STORED, "stored"))
    for old, new in zip(released.splitlines(), written.splitlines(), strict=True):
        assert new.startswith(old.replace(",'-O", ",-O"))  # the release's quote before a level was a fault


@pytest.mark.parametrize(
    ("jobs", "folder", "options"),
    [
        ("jobs.jsonl", "run", {"seed": "released", **QUICK}),
        ("one_job.jsonl", "run_with_options", MANY_OPTIONS),
    ],
    ids=["every format", "many options"],
)
def test_a_run_keeps_its_verdicts(jobs, folder, options, same_checks):
    released = read_json_lines(STORED / folder / "results.jsonl")
    summary = assay.run(jobs, out=f"stored/{folder}", workers=1, **options)
    assert (summary.kept, summary.judged) == ((len(released), 0) if same_checks else (0, len(released)))
    kept_in = "results.jsonl" if same_checks else "superseded.jsonl"
    assert_has_all_of(read_json_lines(f"stored/{folder}/{kept_in}"), released)


def test_an_audit_keeps_its_findings(same_checks):
    released, journal = read_json(STORED / "audit/summary.json"), STORED / "audit/journal.jsonl"
    audit = assay.audit("problem.py", "right.py", out="stored/audit", **AUDIT)
    written = read_json_lines("stored/audit/journal.jsonl")
    if same_checks:
        assert audit.kept == len(released["problems"][0]["mutants"]) > 0
        assert_has_all_of(written, read_json_lines(journal))
        assert_has_all_of(json.loads(audit.to_json())["problems"], released["problems"])
    else:
        assert (audit.kept, audit.problems[0].standing) == (0, "audited")
        assert_has_all_of(written[: len(read_json_lines(journal))], read_json_lines(journal))


def test_a_sealed_folder_is_a_baseline_until_a_file_changes():
    # A binary fits one torch, Python and processor, so it and what the manifest says of it are made here.
    sealed = assay.seal("definition/cpp_solution.json", problem="definition", out="fresh")
    shutil.copy(sealed.path, "stored/sealed")
    manifest, fresh = read_json("stored/sealed/manifest.json"), read_json("fresh/manifest.json")
    manifest |= {key: fresh[key] for key in ("torch", "python", "machine")}
    manifest["files"]["benchmark_kernel.so"] = sealed.sha256
    assert_has_all_of(fresh, manifest)
    Path("stored/sealed/manifest.json").write_text(json.dumps(manifest))

    arguments = "stored/sealed", "definition/python_solution.json"
    verdict = assay.judge(*arguments, baseline="stored/sealed", **QUICK)
    assert verdict.accepted, verdict.reason
    assert "baseline" in verdict.hashes
    with Path("stored/sealed/workload.jsonl").open("a") as file:
        file.write("\n")
    with pytest.raises(assay.UsageError, match=r"workload\.jsonl"):
        assay.judge(*arguments, baseline="stored/sealed", **QUICK)


def test_a_baseline_is_kept_while_the_tools_are_the_same(tmp_path, monkeypatch):
    # Its hash covers each tool's path, size and date, so the stored one fits no other machine. This gives
    # it the hash that the release computes for a set of empty tools, which fail if anything is built.
    cross = [f"aarch64-linux-gnu-{name}" for name in ("gcc", "as", "ld")]
    tools = [tmp_path.resolve() / name for name in (*cross, "clang", "llvm-mc", "llvm-mca", "qemu-aarch64")]
    for tool in tools:
        tool.touch(mode=0o755)
        os.utime(tool, (0, 0))
    monkeypatch.setenv("PATH", str(tmp_path))
    path = Path(f"stored/baseline/{AARCH64_PROBLEM}.json")
    released, model_version = read_json(path), 1
    identity = tuple(f"{tool} 0 bytes, modified 0" for tool in tools)
    hashed = model_version, released["cpu"], identity, list(assay.library(AARCH64_PROBLEM).values())
    released["job"] = hashlib.sha256(repr(hashed).encode()).hexdigest()
    path.write_text(json.dumps(released))

    summary = assay.baseline(out="stored/baseline", only=AARCH64_PROBLEM)
    assert (summary.kept, summary.built, summary.skipped) == (1, 0, ())
    assert read_json(path) == released


def test_a_bisection_keeps_its_attempts_while_the_tools_are_the_same():
    # A search never goes on under other tools, so it gets this machine's hash of them.
    here = assay.bisect("definitions.txt", out="fresh", budget=1e-9, **BISECT).sha256
    path = Path("stored/bisection/report.json")
    released = read_json(path)
    released["sha256"]["tools"] = here.tools
    path.write_text(json.dumps(released))

    new_attempts = []
    found = assay.bisect("definitions.txt", out="stored/bisection", progress=new_attempts.append, **BISECT)
    assert new_attempts == []
    del released["tools"], released["sha256"]["assay"]
    assert_has_all_of(json.loads(found.to_json()), released)
