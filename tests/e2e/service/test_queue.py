"""What needs a server of its own, with one worker: order, a full disk, a crash and a clean stop."""

import os
import resource
import signal
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.judging import RELU, command_line, descendants
from support.servers import PAST, RIGHT, ROLES, WRONG, Server, refusal, wait_until

import assay

pytestmark = pytest.mark.slow

HELD = f"import subprocess; subprocess.run(['sleep', '593'])\n{WRONG}"


@pytest.fixture(scope="module")
def module_server(tmp_path_factory, problems):
    flags = "--problems", problems, "--workers", "1", "--max-rate", "10000"
    flags += "--max-queue", "42", "--max-queue-per-client", "40"
    with Server(tmp_path_factory.mktemp("queue"), *flags, keys=ROLES) as started:
        yield started


@pytest.fixture
def server(module_server):
    if module_server.process.poll() is not None:
        module_server.start()
    return module_server


def query(server, text):
    with closing(sqlite3.connect(server.data / "assay.db")) as database, database:
        return database.execute(text).fetchall()


def verdict_order(server, *submissions):
    return [
        each for (each,) in query(server, "SELECT id FROM verdicts ORDER BY rowid") if each in submissions
    ]


def hold_the_worker(server, api):
    """Returns a submission that occupies the worker, and a function that lets it go on."""

    def sleepers():
        return [pid for pid in descendants(server.process.pid) if command_line(pid) == b"sleep\x00593\x00"]

    (submission,) = api.submit(HELD)
    wait_until(lambda: sleepers() and api.show(submission)["state"] == "running", 120)
    return submission, lambda: os.kill(*sleepers(), signal.SIGKILL)


def test_the_flags_set_the_limits(ada):
    limits = ada.get("/v1/server").json()["limits"]
    assert (limits["queue"], limits["queue_per_client"], limits["requests_per_second"]) == (42, 40, 10000)


def test_a_newcomer_is_judged_next_however_many_wait(server, ada):
    held, release = hold_the_worker(server, ada)
    flood = ada.submit(WRONG, WRONG)
    bob = server.api("bob")
    (own,) = bob.submit(WRONG)
    release()
    assert [ada.verdict(each)["status"] for each in flood] == ["wrong_answer"] * 2
    assert verdict_order(server, held, own, *flood)[:2] == [held, own]


def test_a_full_disk_refuses_new_work_and_loses_no_verdict(server, ada):
    held, release = hold_the_worker(server, ada)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    try:
        answer = ada.post("/v1/submissions", json={"problem": "relu", "candidates": [{"text": RIGHT}]})
        assert "cannot be written" in refusal(answer, 503)
        release()
        wait_until(lambda: "Trying again" in server.log.read_text())
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert ada.verdict(held)["status"] == "wrong_answer"
    assert ada.get("/v1/submissions").json()["submissions"][0]["id"] == held


def test_what_was_acknowledged_survives_kill_9_and_gets_one_verdict(server, root):
    root.post("/v1/problems", json={"name": "added", "text": RELU})
    assert root.judge(RIGHT, problem="added")["status"] == "accepted"
    (early,) = root.submit(WRONG)
    first = root.verdict(early)
    hung, _ = hold_the_worker(server, root)
    cancelled, late = root.submit(RIGHT, WRONG)
    root.post(f"/v1/submissions/{cancelled}/cancel")
    root.put("/v1/problems/added/rules", json={"deadline": PAST})
    (final,) = root.post("/v1/problems/added/final").json()["submissions"]
    cy = server.api("cy")
    with ThreadPoolExecutor(1) as thread, assay.Client(server.url, key=server.keys["cy"]) as client:
        batch = thread.submit(client.batch, [("relu", RIGHT)])
        wait_until(lambda: cy.get("/v1/submissions").json()["submissions"])
        workers = descendants(server.process.pid)
        server.kill()
        wait_until(lambda: not any(map(command_line, workers)))
        assert verdict_order(server, early, hung, cancelled, late, final["id"]) == [early]
        query(server, f"UPDATE submissions SET crashes = 4 WHERE id = '{hung}'")
        server.start()
        assert batch.result(120)[0].accepted
    assert len(cy.get("/v1/submissions").json()["submissions"]) == 1
    assert root.verdict(late)["status"] == "wrong_answer"
    assert "crashed 5 times" in root.verdict(hung)["reason"]
    assert (root.verdict(early), root.show(cancelled)["state"]) == (first, "cancelled")
    assert root.verdict(final["id"])["status"] == "accepted"
    assert "assay_verdict_seconds_count 4.0" in root.get("/metrics").text
    assert root.get("/v1/problems/added").status_code == 200


def test_a_clean_stop_requeues_what_runs_ends_every_worker_and_leaves_one_whole_file(server, ada, tmp_path):
    stopped, _ = hold_the_worker(server, ada)
    workers = descendants(server.process.pid)
    with closing(sqlite3.connect(server.data / "assay.db")) as bystander:
        bystander.execute("SELECT * FROM keys").fetchall()  # it keeps the server's own close from copying
        server.stop()
        subprocess.run(["cp", server.data / "assay.db", tmp_path], check=True)
    with closing(sqlite3.connect(tmp_path / "assay.db")) as copy:
        found = copy.execute("SELECT state, crashes FROM submissions WHERE id = ?", [stopped]).fetchall()
    assert found == [("queued", 0)]
    wait_until(lambda: not any(map(command_line, workers)))
    query(server, f"UPDATE submissions SET state = 'cancelled' WHERE id = '{stopped}'")  # for the next test
