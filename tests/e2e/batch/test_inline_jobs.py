import json
import shlex

import pyarrow
import pyarrow.parquet
import pytest
from support.judging import RELU, candidate, problem, run_command

import assay
from assay.batch.results import read_results

QUICK = {"target": "cpu", "time_budget": 0, "workers": 1}
WRONG = candidate("-x")
FIXED = problem("x.relu()", "torch.rand(5, 257)").replace("rows, cols = 48, 257", "")


def write(folder, rows):
    (folder / "jobs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder / "jobs.jsonl"


def test_inline_jobs_keep_their_keys_and_options_and_resume_from_parquet(tmp_path):
    (tmp_path / "relu.py").write_text(RELU)
    (tmp_path / "wrong.py").write_text(WRONG)
    chat = f"<think>```\nno\n```</think>So:\n```python\n{candidate('x.relu()')}```"
    rows = [
        {"problem_text": RELU, "completion": chat, "model": "a", "status": "mine"},
        {"problem": "relu.py", "candidate_text": WRONG, "model": "b", "set": {"rows": 7}, "seed": "own"},
        {"problem": "fixed", "problem_text": FIXED, "candidate": "wrong.py", "model": "b"},
    ]
    out, options = tmp_path / "out", {"constants": {"rows": 3, "cols": 9}, **QUICK}
    assert assay.run(write(tmp_path, rows), out=out, **options).judged == 3
    right, wrong, fixed = results = read_results(out)
    assert [each.status for each in results] == ["accepted", "wrong_answer", "wrong_answer"]
    assert [each.workloads[0].inputs[0] for each in results] == [
        f"float32[{n}]" for n in ("3, 9", "7, 9", "5, 257")
    ]
    assert (right.extra, wrong.seed, fixed.problem) == ({"model": "a", "status": "mine"}, "own", "fixed")
    replayed = json.loads(run_command(*shlex.split(wrong.replay)[1:], "--json").stdout)
    assert (replayed["reason"], replayed["hashes"]) == (wrong.reason, wrong.hashes)

    # Another format, order and key cost no verdict. Another option costs that job's.
    rows[0]["model"], rows[1]["set"] = "renamed", {"rows": 8}
    columns = {key: [row.get(key) for row in reversed(rows)] for each in rows for key in each}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "jobs.parquet")
    summary = assay.run(tmp_path / "jobs.parquet", out=out, **options)
    assert (summary.kept, summary.judged, summary.bad_jobs) == (2, 1, ())
    assert [each.extra["model"] for each in read_results(out)] == ["b", "b", "renamed"]
    groups = assay.report(out, by="model").groups
    assert [(each.values["model"], each.pass_at_k[1]) for each in groups] == [("b", 0), ("renamed", 1)]


def test_a_constant_that_no_problem_has_stops_the_run_before_it_starts(tmp_path):
    jobs = write(
        tmp_path, [{"problem": "p", "problem_text": text, "completion": ""} for text in (FIXED, RELU)]
    )
    with pytest.raises(assay.UsageError, match=r"No problem .* named row\. Correct that --set"):
        assay.run(jobs, out=tmp_path / "out", constants={"cols": 1, "row": 2}, **QUICK)
    assert not (tmp_path / "out").exists()
