import json
import shutil
from pathlib import Path

import pytest
from support.audit_files import own_mutants
from support.judging import RELU, candidate, expect, problem

import assay
from assay.judging.job import Job
from assay.judging.options import Options
from assay.mutation.targets import AuditFiles, AuditOptions, read_target

RELEASED = Path(__file__).parents[1] / "released"
SINE = problem("torch.sin(x)")


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Of ReLU's tests, which miss a fault, and of a sine's, which do not."""
    folder, lines = tmp_path_factory.mktemp("audited"), []
    for name, text, fault in (("sine", SINE, "torch.cos(x)"), ("relu", RELU, "x.clone()")):
        (folder / name).mkdir()
        (folder / name / "problem.py").write_text(text)
        find = "torch.sin(x)" if name == "sine" else "torch.relu(x)"
        mutants = own_mutants(folder / name, ("own", find, fault))
        lines.append(json.dumps({"problem": f"{name}/problem.py", "mutants": str(mutants)}))
    (folder / "all.jsonl").write_text("\n".join(lines))
    assay.audit(folder / "all.jsonl", out=folder / "audit", target="cpu", limit=0, workers=1)
    return folder


def cases(problem_file, suite):
    return Job.from_files(problem_file, problem_file, Options.of(suite=suite)).suite_cases


def test_a_problem_gets_its_own_suite_wherever_it_lies(audited, cpu):
    (file,) = (audited / "audit/suites").iterdir()
    saved = "\ufeff" + RELU.replace("\n", "\r\n")
    verdict = expect(cpu.judge(saved, candidate("x.relu()"), suite=audited / "audit"), "accepted")
    assert "suite-1" in [each.id for each in verdict.workloads[0].checks]
    assert cases(cpu.folder / "problem.py", audited / "audit") == cases(cpu.folder / "problem.py", file)
    files = AuditFiles(cpu.folder / "problem.py", suites=[audited / "audit"])
    target = read_target(files, AuditOptions(Options(), "seed", 0, False))
    assert target.suites["audit"].cases == cases(cpu.folder / "problem.py", file)


def test_without_a_suite_for_the_problem_the_error_says_why(audited, tmp_path):
    folder = shutil.copytree(audited / "audit", tmp_path / "audit")
    summary = folder / "summary.json"
    summary.write_text(summary.read_text().replace(str(audited), str(tmp_path)), encoding="utf-8-sig")
    (tmp_path / "relu").mkdir()
    for name in ("relu/problem.py", "other.py"):
        (tmp_path / name).write_text(problem("x.tanh()"))
    for problem_file, suite, phrase in [
        (audited / "sine/problem.py", folder, "found no case"),
        (tmp_path / "other.py", folder, "no suite for .*other.py. It covers "),
        (tmp_path / "relu/problem.py", folder, "differs from"),
        (tmp_path / "other.py", tmp_path, "holds no finished audit"),
    ]:
        with pytest.raises(assay.UsageError, match=phrase):
            cases(problem_file, suite)
    summary.write_text('{"schema": 1, "judged": 3}')
    with pytest.raises(assay.UsageError, match="not the summary of an audit"):
        cases(tmp_path / "other.py", folder)


def test_an_audit_of_the_released_version_is_matched_by_the_problems_path():
    stored, problem_file = RELEASED / "stored/audit", RELEASED / "project/problem.py"
    assert cases(problem_file, stored) == cases(problem_file, stored / "suite.json") != ()
