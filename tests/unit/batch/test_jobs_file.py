import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.batch.jobs_file import read_jobs_file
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
        ('{"problem": "p.py", "candidate": "c.py", "timeout": 1}', "option of the whole run"),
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
