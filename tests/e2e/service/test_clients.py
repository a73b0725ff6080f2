import asyncio
import json
import pickle
import socket
import subprocess
import sys

import pytest
from support.judging import RELU, write_jobs
from support.servers import ENDLESS, RIGHT, WRONG, wait_until
from support.trace_files import python, solution, write, write_problem

import assay
from assay.batch.results import read_results
from assay.cli import main


@pytest.fixture
def client(server):
    with assay.Client(server.url, key=server.keys["ada"]) as opened:
        yield opened


@pytest.fixture
def command(server, tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setenv("ASSAY_API_KEY", server.keys.get(name, ""))
        monkeypatch.setattr(sys, "argv", ["assay", *map(str, arguments), "--server", server.url])
        with pytest.raises(SystemExit) as ended:
            main()
        return subprocess.CompletedProcess(arguments, ended.value.code, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("http_proxy", "unusable://")
    return run


def test_a_client_is_a_judge(client):
    talkative = f"print('a\\u2028b\\n\\ndata: c')\n{WRONG}"
    verdicts = client.batch([(RELU, RIGHT), (RELU, talkative), (RELU, "#" * 2**23)], time_budget=0)
    assert [verdict.status for verdict in verdicts] == ["accepted", "wrong_answer", "compile_error"]
    assert verdicts[1].log == "a\u2028b\n\ndata: c\n"
    with pickle.loads(pickle.dumps(client)) as copy:
        rewards = assay.Reward(copy, require_own_kernels=False)(
            [RIGHT, "\ud800", "#" * 2**21], problem=["relu"] * 3
        )
    assert rewards[0] > 0.3 and rewards[1:] == [0, 0]


def test_cancelling_a_batch_cancels_its_submissions(client, ada):
    def states():
        return {each["state"] for each in ada.get("/v1/submissions?limit=2").json()["submissions"]}

    async def start_and_cancel():
        task = asyncio.create_task(client.abatch([("relu", ENDLESS)] * 2))
        await asyncio.to_thread(wait_until, lambda: states() == {"running"})
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(start_and_cancel())
    assert states() == {"cancelled"}


def test_files_of_any_format_travel_with_their_options(client, cpu, tmp_path):
    given = write(tmp_path / "solution.json", solution(python("return x.relu() * scale")))
    suite = write(tmp_path / "suite.json", {"schema": 1, "cases": [{"probe": "signed", "scale": 3}]})
    options = {"seed": "same", "suite": suite, "constants": {"rows": 7}, "time_budget": 0}
    files = write_problem(tmp_path / "problem"), given
    there = client.judge(*files, trace=tmp_path / "traces.jsonl", **options)
    here = cpu.judge_files(*files, **options)
    same = {"status", "seed", "hashes", "options", "replay", "workload_count"}
    assert there.accepted and there.model_dump(include=same) == here.model_dump(include=same)
    assert [each.checks for each in there.workloads] == [each.checks for each in here.workloads]
    assert (tmp_path / "traces.jsonl").read_text().count("PASSED") == 2


def test_the_judge_command_takes_a_file_or_a_listed_name(command, tmp_path):
    (tmp_path / "kernel.py").write_text(WRONG)
    (tmp_path / "mine.py").write_text(RELU)
    own = command("ada", "judge", "mine.py", "kernel.py", "--json", "--time-budget", "0")
    assert (own.returncode, json.loads(own.stdout)["replay"][:29]) == (1, "assay judge mine.py kernel.py")
    listed = command("cy", "judge", "relu", "kernel.py")
    assert (listed.returncode, "WRONG ANSWER" in listed.stdout) == (1, True)
    keyless = command(None, "judge", "relu", "kernel.py")
    assert (keyless.returncode, "Set ASSAY_API_KEY" in keyless.stderr) == (2, True)


def test_a_run_goes_through_a_server_and_resumes(server, command, tmp_path):
    jobs = write_jobs(tmp_path, [(RELU, RIGHT), (RELU, WRONG), (RELU, "1 +")])
    done = command("ada", "run", jobs, "--out", "out", "--time-budget", "0")
    assert done.returncode == 0, done.stderr
    statuses = {result.candidate: result.status for result in read_results(tmp_path / "out")}
    assert [statuses[f"candidate{n}.py"] for n in range(3)] == ["accepted", "wrong_answer", "compile_error"]
    again = assay.run(jobs, out=tmp_path / "out", server=server.url, key=server.keys["ada"], time_budget=0)
    assert (again.kept, again.judged) == (3, 0)
    with pytest.raises(assay.UsageError, match="contestant"):
        assay.run(jobs, out=tmp_path / "other", server=server.url, key=server.keys["cy"])


def test_a_job_that_the_server_refuses_is_a_bad_job(server, tmp_path):
    jobs = write_jobs(tmp_path, [(RELU, RIGHT)])
    summary = assay.run(
        jobs, out=tmp_path / "out", server=server.url, key=server.keys["ada"], seed="s" * 1001
    )
    assert (summary.judged, summary.jobs) == (0, 0)
    assert "The server refuses. body.seed" in summary.bad_jobs[0].reason


def test_mistakes_are_named(server, client):
    with pytest.raises(assay.UsageError, match="looks like http"):
        assay.Client("localhost:8000")
    with pytest.raises(assay.UsageError, match="no listed problem named absent"):
        client.batch([("absent", RIGHT)])
    with pytest.raises(assay.UsageError, match="its own options"):
        client.batch([("relu", RIGHT)], rtol=1)
    with pytest.raises(assay.UsageError, match="judges on the cpu target"):
        assay.Client(server.url, key=server.keys["ada"], target="cuda").batch([])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(assay.AssayError, match="Cannot reach"):
            assay.Client(f"http://127.0.0.1:{deaf.getsockname()[1]}").batch([])
