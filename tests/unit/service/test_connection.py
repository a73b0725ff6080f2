import threading
from concurrent.futures import CancelledError, wait
from contextlib import closing

import pytest
from support.servers import RIGHT, ThreadServer, wait_until

from assay.errors import MachineError
from assay.judging.scheduler import JobHandle
from assay.remote.connection import Connection
from assay.remote.protocol import SubmitRequest


def request(text=RIGHT):
    return SubmitRequest(problem="relu", candidates=[{"text": text}])


@pytest.fixture
def connection(server):
    with closing(Connection(server.url, server.keys["ada"], "auto")) as opened:
        yield opened


def test_stages_and_any_text_of_a_verdict_arrive_whole(server, connection):
    stages, log = [], "a\u2028b\x85c\rd\r\n\n\ndata: e"
    future = connection.submit(request(), handle=JobHandle(progress=stages.append))
    scheduled = server.scheduler.next()
    scheduled.handle.progress("Timing")
    wait_until(lambda: stages == ["Queued", "Timing"])
    scheduled.finish(log=log)
    assert future.result(60).log == log


def test_cancelling_the_handle_cancels_the_submission(server, connection):
    handle = JobHandle()
    future = connection.submit(request(), handle=handle)
    on_server = server.scheduler.next().handle
    handle.cancelled.set()
    with pytest.raises(CancelledError):
        future.result(60)
    assert on_server.cancelled.wait(60)
    assert wait([future], 60).done == {future}


def test_waiting_jobs_are_sent_by_priority_and_a_cancelled_one_never(server, connection):
    connection.max_in_flight = 1
    connection.submit(request("# first"))
    scheduled = server.scheduler.next()
    cancelled = threading.Event()
    cancelled.set()
    connection.submit(request("# last"), handle=JobHandle(priority=3))
    connection.submit(request("# never"), handle=JobHandle(priority=1, cancelled=cancelled))
    connection.submit(request("# second"), handle=JobHandle(priority=2))
    for expected in ("# second", "# last"):
        scheduled.finish()
        scheduled = server.scheduler.next()
        assert scheduled.job.candidate.text.strip() == expected


def test_a_full_queue_is_waited_for_beyond_the_limit_on_outages(tmp_path, problems, monkeypatch):
    monkeypatch.setattr("assay.remote.connection._OUTAGE_S", 0)
    with (
        ThreadServer(tmp_path, problems, keys={}, queue=1) as server,
        closing(Connection(server.url, "", "cpu")) as connection,
    ):
        api = server.api()
        api.submit(RIGHT)
        future = connection.submit(request())
        wait_until(lambda: 'assay_responses_total{code="429"}' in api.get("/metrics").text)
        server.scheduler.next().finish("wrong_answer")
        server.scheduler.next().finish()
        assert future.result(60).accepted


def test_a_job_is_followed_through_a_restart(tmp_path, problems, server, connection):
    stages = []
    future = connection.submit(request(), handle=JobHandle(progress=stages.append))
    server.scheduler.next().handle.progress("Timing")
    wait_until(lambda: "Timing" in stages)
    server.stop()
    with ThreadServer(tmp_path, problems, keys={}, port=server.port) as restarted:
        restarted.scheduler.next().finish()
        assert future.result(60).accepted
        assert restarted.scheduler.jobs.empty()


def test_a_server_that_stays_away_is_named(server, connection, monkeypatch):
    monkeypatch.setattr("assay.remote.connection._OUTAGE_S", 0.2)
    future = connection.submit(request())
    server.scheduler.next()
    server.stop()
    with pytest.raises(MachineError, match=f"{server.url} has not answered for 0.2 s"):
        future.result(60)
