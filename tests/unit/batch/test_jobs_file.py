import datetime
import json
import sys

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.batch import jobs_file, rows
from assay.batch.job_reader import extra_of
from assay.batch.jobs_file import read_jobs_file, read_lines
from assay.errors import UsageError

GOOD = json.dumps({"problem": "p é.py", "candidate": "sub/c.py", "note": "mine"}, ensure_ascii=False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_it_reads_alike_however_it_was_saved(tmp_path, encoding, end):
    (tmp_path / "jobs").write_bytes(end.join([GOOD, "", "  ", GOOD]).encode(encoding))
    plan = read_jobs_file(tmp_path / "jobs")
    assert not plan.bad_jobs
    assert [(job.problem, job.line, job.repeat) for job in plan.jobs] == [("p é.py", 1, 0), ("p é.py", 4, 1)]
    assert plan.jobs[0].candidate_path == tmp_path / "sub/c.py"


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        ('{"problem": "p.py",', "Not JSON"),
        ('["p.py", "c.py"]', "Not a JSON object"),
        ('{"problem": "p.py"}', '"candidate" is missing'),
        ('{"problem": 1, "candidate": "c.py"}', "must be the path"),
        ('{"problem": "p.py", "candidate": "import torch\\n"}', 'goes under "candidate_text"'),
        ('{"problem": "p.py", "candidate_text": 1}', "must be text"),
        ('{"problem": [], "problem_text": "", "candidate": "c.py"}', "must be a name"),
        pytest.param(GOOD.replace('"mine"', "[" * 40 + "]" * 40), "may have 32 levels", id="deep key"),
        pytest.param("[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_line_is_named_and_the_others_stay(tmp_path, line, phrase):
    (tmp_path / "jobs").write_text(f"{GOOD}\n{line}\n{GOOD}\n")
    plan = read_jobs_file(tmp_path / "jobs")
    [bad] = plan.bad_jobs
    assert (len(plan.jobs), bad.line) == (2, 2)
    assert phrase in str(bad)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.binary(max_size=60))
def test_any_bytes_between_two_jobs_cost_neither(tmp_path_factory, noise):
    path = tmp_path_factory.mktemp("jobs") / "jobs"
    path.write_bytes(b"\n".join([GOOD.encode(), noise, GOOD.encode()]))
    plan = read_jobs_file(path)
    assert len(plan.jobs) == 2
    assert all(bad.model_dump_json() for bad in plan.bad_jobs)


def test_an_empty_file_is_refused(tmp_path):
    (tmp_path / "jobs").write_text("\n")
    with pytest.raises(UsageError, match="holds no jobs"):
        read_jobs_file(tmp_path / "jobs")


def test_a_line_or_a_file_over_its_limit_is_named(tmp_path, monkeypatch):
    for module in (rows, jobs_file):
        monkeypatch.setattr(module, "MAX_ROW_CHARACTERS", 100)
    (tmp_path / "jobs").write_text(f"{' ' * 150}{GOOD}{' ' * 150}\n{GOOD}\n")
    plan = read_jobs_file(tmp_path / "jobs")
    assert [job.line for job in plan.jobs] == [2]
    assert [(bad.line, "longer than" in bad.reason) for bad in plan.bad_jobs] == [(1, True)]
    monkeypatch.setattr(rows, "MAX_ROWS", 1)
    with pytest.raises(UsageError, match="Split it"):
        read_jobs_file(tmp_path / "jobs")


def test_own_keys_are_kept_as_json_can_hold_them_and_outlast_the_file(tmp_path):
    own = {"completion": "beside a file", "loss": float("nan"), "text": "\ud800", "options": {"timeout": 1}}
    (tmp_path / "jobs").write_text(json.dumps({"problem": "p", "candidate": "c", "env": ["KEY=1"], **own}))
    plan = read_jobs_file(tmp_path / "jobs")
    (tmp_path / "jobs").unlink()
    assert plan.jobs[0].candidate_path == tmp_path / "c"
    assert extra_of(plan.jobs[0]) == own | {"loss": None, "text": "?"}
    assert [warning.id for warning in plan.warnings] == ["options-not-applied"]


def test_a_command_without_options_for_one_job_refuses_them(tmp_path):
    (tmp_path / "jobs").write_text('{"problem": "p.py", "timeout": 1}')
    assert "option of the whole run" in read_lines(tmp_path / "jobs", dict)[1][0].reason


def test_parquet_is_known_by_its_content_and_its_faults_are_named(tmp_path, monkeypatch):
    path = tmp_path / "jobs"
    columns = {
        "problem_text": [b"bytes", None],
        "completion": ["a", "b"],
        "day": [datetime.date(2001, 2, 3)] * 2,
        "set": pyarrow.array([[("rows", 3)]] * 2, pyarrow.map_(pyarrow.string(), pyarrow.int32())),
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), path)
    plan = read_jobs_file(path)
    assert [extra_of(job) for job in plan.jobs] == [{"day": "2001-02-03", "set": {"rows": 3}}]
    assert [bad.line for bad in plan.bad_jobs] == [2]
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UsageError, match="Cannot read the Parquet file"):
        read_jobs_file(path)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(UsageError, match=r"kernel-assay\[parquet\]"):
        read_jobs_file(path)
