import json
import shutil
from pathlib import Path

import pytest
from support.judging import ITSELF, RELU, plain_problem

from assay.batch.job_reader import JobReader
from assay.batch.jobs_file import read_jobs_file

PROJECT = Path(__file__).parents[2] / "e2e/released/project"


def read(folder, row, *, is_remote=False, **choices):
    """The job, or why it is bad."""
    row = {"problem_text": RELU, "candidate_text": ITSELF} | row
    (folder / "jobs").write_text(json.dumps(row))
    plan = read_jobs_file(folder / "jobs")
    reader = JobReader(plan, choices, None, is_remote=is_remote)
    return reader.read(plan.jobs[0], "random") or reader.bad_jobs[0].reason


def test_a_jobs_options_go_over_the_runs_and_its_paths_start_at_the_file(tmp_path):
    shutil.copy(PROJECT / "cases.json", tmp_path)
    row = {"timeout": 5, "rtol": None, "suite": "cases.json", "seed": 7}
    job = read(tmp_path, row, timeout=9, rtol=0.5)
    assert (job.options.timeout, job.options.rtol, job.seed) == (5, 0.5, "7")
    assert job.options.suite == str(tmp_path / "cases.json")


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        ({"timeout": -1}, "timeout must be"),
        ({"target": "cpu"}, "option of the whole run"),
        ({"backward": "false"}, "true or false"),
        ({"set": "rows=3"}, "must be an object"),
        ({"set": {"depth": 3}}, "no constant named depth"),
        ({"set": {}, "constants": {}}, "given twice"),
        ({"suite": 3}, "must be a path"),
        ({"seed": []}, "text or a whole number"),
        ({"candidate_text": None, "completion": [3]}, "chat messages"),
        ({"candidate_text": None, "completion": [{"content": 3}]}, "list of parts"),
        ({"candidate_text": None, "candidate": "sample 1", "completion": "x"}, 'leave out "candidate"'),
    ],
)
def test_a_wrong_option_or_completion_makes_a_bad_job(tmp_path, row, phrase):
    assert phrase in read(tmp_path, row)


@pytest.mark.parametrize("name", ["include", "env"])
def test_a_job_for_a_server_cannot_widen_the_sandbox(tmp_path, name):
    assert "Only its owner" in read(tmp_path, {name: ["HOME"]}, is_remote=True)


@pytest.mark.parametrize(
    ("completion", "code"), [([{"role": "assistant", "content": "```\nx = 1\n```"}], "x = 1"), (None, "")]
)
def test_a_completion_may_be_a_chat_or_null(tmp_path, completion, code):
    assert read(tmp_path, {"candidate_text": None, "completion": completion}).candidate.text == code


def test_every_format_leaves_out_a_constant_of_the_run_that_it_lacks(tmp_path):
    rows = [
        {"problem_text": plain_problem("[torch.rand(3)]", "x")},
        {"problem_text": "add-f32-7"},
        *(
            {
                "problem_text": None,
                "problem": str(PROJECT / problem),
                "candidate_text": None,
                "candidate": str(PROJECT / own),
            }
            for problem, own in [
                ("definition", "definition/python_solution.json"),
                ("gpumode", "gpumode"),
                ("tensara", "tensara"),
            ]
        ),
    ]
    for row in rows:
        assert read(tmp_path, row, constants={"absent": (1, 2), "too": 3}).options.constants == {}
