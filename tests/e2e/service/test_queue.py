import os
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.judging import RELU, command_line, descendants
from support.servers import COMMAND, ENDLESS, RIGHT, WRONG, Server, refusal, wait_until

import assay
from assay.errors import MachineError
from assay.service import api as service
from assay.service.database import Database
from assay.service.fairness import FairQueue
from assay.service.keys import Keys
from assay.service.leaderboard import ranks


def query(server, text):
    with closing(sqlite3.connect(server.data / "assay.db")) as database, database:
        return database.execute(text).fetchall()


def test_what_was_acknowledged_survives_kill_9_and_gets_one_verdict(tmp_path, problems):
    with Server(tmp_path, "--problems", problems, "--workers", "1") as server:
        api = server.api()
        api.post("/v1/problems", json={"name": "added", "text": RELU})
        early, hung, cancelled, *late = api.submit(RIGHT, ENDLESS, RIGHT, WRONG, RIGHT)
        first = api.verdict(early)
        api.post(f"/v1/submissions/{cancelled}/cancel")
        wait_until(lambda: api.show(hung)["state"] == "running")
        workers = descendants(server.process.pid)
        server.kill()
        wait_until(lambda: not any(map(command_line, workers)))
        assert query(server, "SELECT count(*) FROM verdicts") == [(1,)]
        query(server, "UPDATE submissions SET crashes = 4 WHERE state = 'running'")
        server.start()
        assert [api.verdict(each)["status"] for each in late] == ["wrong_answer", "accepted"]
        assert "crashed 5 times" in api.verdict(hung)["reason"]
        assert (api.verdict(early), api.show(cancelled)["state"]) == (first, "cancelled")
        assert "assay_verdict_seconds_count 3.0" in api.get("/metrics").text
        assert api.get("/v1/problems/added").status_code == 200

        with assay.Client(server.url, time_budget=0) as client:
            stages = []

            def restart_once(stage):
                if not stages and stage != "Queued":
                    stages.append(stage)
                    server.kill()
                    server.start()

            (tmp_path / "problem.py").write_text(RELU)
            (tmp_path / "kernel.py").write_text(RIGHT)
            assert client.judge(
                tmp_path / "problem.py", tmp_path / "kernel.py", progress=restart_once
            ).accepted
        assert stages and len(api.get("/v1/submissions").json()["submissions"]) == 6
        (stopped,) = api.submit(ENDLESS)
        wait_until(lambda: api.show(stopped)["state"] == "running")
        workers = descendants(server.process.pid)
    assert query(server, f"SELECT state, crashes FROM submissions WHERE id = '{stopped}'") == [("queued", 0)]
    wait_until(lambda: not any(map(command_line, workers)))


def test_a_newcomer_overtakes_a_flood_and_limits_answer_at_once(tmp_path, problems):
    flags = "--problems", problems, "--workers", "1", "--max-queue", "42", "--max-queue-per-client", "40"
    keys = dict.fromkeys(("flood", "newcomer", "hasty"), "client")
    with Server(tmp_path, *flags, "--max-rate", "2", keys=keys) as server:
        flood, newcomer, hasty = map(server.api, keys)

        def post(api, count):
            return api.post("/v1/submissions", json={"problem": "relu", "candidates": [{"text": ""}] * count})

        blocker, *flooded = flood.submit(ENDLESS, *[WRONG] * 39)
        assert "A client may have 40" in refusal(post(flood, 1), 429)
        assert "queue is full" in refusal(post(newcomer, 3), 429)
        assert "at most" in refusal(post(newcomer, 41), 413)
        (own,) = newcomer.submit(WRONG)
        flood.post(f"/v1/submissions/{blocker}/cancel")
        newcomer.verdict(own)
        order = [each for (each,) in query(server, "SELECT id FROM verdicts ORDER BY rowid")]
        assert order.index(own) <= 1 and set(order) - {own} <= set(flooded)

        answers = [hasty.get("/v1/server") for _ in range(200)]
        assert [answer.status_code for answer in answers[:20]] == [200] * 20
        refused = next(answer for answer in answers if answer.status_code == 429)
        assert ("2 requests a second" in refused.text, refused.headers["Retry-After"]) == (True, "1")
        assert (hasty.get("/health").status_code, newcomer.get("/v1/server").status_code) == (200, 200)


def test_a_full_disk_refuses_new_work_and_loses_no_verdict(tmp_path, problems):
    with Server(tmp_path, "--problems", problems) as server:
        api = server.api()
        api.judge(WRONG)
        (waiting,) = api.submit(f"import time; time.sleep(1)\n{WRONG}")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
        answer = api.post("/v1/submissions", json={"problem": "relu", "candidates": [{"text": RIGHT}]})
        assert "cannot be written" in refusal(answer, 503)
        wait_until(lambda: "Trying again" in server.log.read_text())
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert api.verdict(waiting)["status"] == "wrong_answer"
        assert len(api.get("/v1/submissions").json()["submissions"]) == 2


def test_the_command_makes_lists_and_revokes_keys_of_a_running_server(server):
    def keys(*arguments):
        done = subprocess.run(
            [*COMMAND, "keys", *arguments, "--data", server.data], capture_output=True, text=True
        )
        return done.stdout if done.returncode == 0 else done.stderr

    server.keys["dee"] = keys("add", "dee", "--role", "contestant").strip()
    dee = server.api("dee")
    assert dee.get("/v1/server").json()["role"] == "contestant"
    assert "has a key already" in keys("add", "dee")
    assert "dee" in keys("list") and keys("revoke", "dee") == ""
    refusal(dee.get("/v1/server"), 401)


def test_revoking_the_last_key_does_not_open_the_server(tmp_path):
    with closing(Database(tmp_path)) as database:
        keys = Keys(database)
        assert keys.caller("").role == "admin"
        keys.add("only", "client")
        keys.revoke("only")
        with pytest.raises(assay.UsageError, match="needs an API key"):
            keys.caller("")


def test_it_refuses_to_start_where_that_would_be_unsafe(tmp_path, monkeypatch):
    class Bound:
        """Stands in for a socket that others could reach."""

        def __enter__(self):
            return self

        def __exit__(self, *_):
            pass

        def getsockname(self):
            return "0.0.0.0", 1

    with pytest.raises(assay.UsageError, match="needs API keys"):
        assay.serve(port=0, data=tmp_path, allow_hosts=["judge.test"])
    monkeypatch.setattr(service, "_bind", lambda *_: Bound())
    with pytest.raises(assay.UsageError, match="needs API keys"):
        assay.serve(host="0.0.0.0", data=tmp_path)
    with closing(Database(tmp_path)) as database:
        Keys(database).add("someone", "client")
    monkeypatch.setattr(service, "layers_in_force", lambda: ("resource-limits", "seccomp"))
    with pytest.raises(MachineError, match="lacks mount-namespace or landlock"):
        assay.serve(host="0.0.0.0", data=tmp_path)
    with pytest.raises(assay.UsageError, match="Candidates can read"):
        assay.serve(data=os.path.dirname(assay.__file__) + "/data")  # noqa: PTH120


def test_a_folder_or_a_port_that_is_in_use_is_named(server, tmp_path):
    with pytest.raises(assay.UsageError, match="Another server is using"):
        assay.serve(port=0, data=server.data)
    with pytest.raises(assay.UsageError, match="already in use"):
        assay.serve(port=server.port, data=tmp_path)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("PRAGMA user_version = 99", "Upgrade Assay"),
        ("PRAGMA application_id = 7", "not Assay's"),
        ("", "not a database"),
    ],
)
def test_a_database_that_it_cannot_read_is_left_as_it_is(tmp_path, statement, cause):
    Database(tmp_path).close()
    file = tmp_path / "assay.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute(statement)
    if not statement:
        file.write_text("a diary " * 99)
    before = file.read_bytes()
    with pytest.raises(assay.UsageError, match=cause):
        Database(tmp_path)
    assert file.read_bytes() == before


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(0, 30), st.integers(1, 8))
def test_no_client_gets_far_ahead_of_one_that_waits(counts, head_start, appetite):
    order, under_way, served = FairQueue(), [], []

    def serve_one():
        while turn := order.take(appetite):
            under_way.append(turn)
        under_way.sort(key=lambda turn: turn.number)
        order.finish(under_way[0], was_served=True)
        return under_way.pop(0).client

    for number in range(head_start + 20):
        order.add(str(number), "early")
    for _ in range(head_start):
        serve_one()
    wanted = {"early": 20, **{f"late{number}": count for number, count in enumerate(counts)}}
    for client in list(wanted)[1:]:
        for number in range(wanted[client]):
            order.add(str(number), client)
    for _ in range(sum(wanted.values())):
        served.append(serve_one())
        waiting = [served.count(client) for client in wanted if served.count(client) < wanted[client]]
        assert max(waiting, default=0) - min(waiting, default=0) <= 2
    assert order.take(appetite) is None


def test_overlapping_intervals_tie():
    intervals = [(3, 4), (1.9, 2.1), (2, 2.5), (1, 1.2), (1.2, 1.3)]
    speedups = [assay.Speedup(value=low, low=low, high=high, clock="call") for low, high in intervals]
    assert ranks(speedups) == [1, 2, 2, 4, 4]
