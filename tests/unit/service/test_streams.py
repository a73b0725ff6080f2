import json

import pytest
from support.servers import RIGHT, ThreadServer, refusal, wait_until
from support.tensara_files import PYTORCH
from support.tensara_routes import body

LINE_BREAKS = "a\u2028b\x85c\rd\r\n\n\ndata: e"


def test_each_event_is_one_line_of_data_whatever_its_text(server, ada):
    """Older clients split the stream at blank lines, and read one line of data."""
    (submission,) = ada.submit(RIGHT)
    scheduled = server.scheduler.next()
    scheduled.handle.progress("Building größe")
    with ada.stream("GET", f"/v1/submissions/{submission}/events") as answer:
        chunks = answer.iter_bytes()
        received = next(chunks)
        scheduled.finish(log=LINE_BREAKS)
        *frames, rest = b"".join([received, *chunks]).split(b"\n\n")
    (stage, stage_data), (end, end_data) = (frame.split(b"\ndata: ") for frame in frames if frame[:1] != b":")
    assert (stage, json.loads(stage_data)) == (b"event: stage", {"text": "Building größe"})
    assert (end, json.loads(end_data)["verdict"]["log"], rest) == (b"event: end", LINE_BREAKS, b"")


@pytest.mark.parametrize("route", ["events", "tensara"])
def test_an_idle_stream_sends_a_heartbeat(ada, monkeypatch, route):
    monkeypatch.setattr("fastapi.routing._PING_INTERVAL", 0.01)
    if route == "events":
        stream = ada.stream("GET", f"/v1/submissions/{ada.submit(RIGHT)[0]}/events")
    else:
        stream = ada.stream("POST", "/checker-T4", json=body(PYTORCH))
    with stream as answer:
        assert any(line.startswith(":") for line in answer.iter_lines())


def test_a_client_has_a_limit_of_open_streams(tmp_path, problems):
    with ThreadServer(tmp_path, problems, streams_per_client=1) as server:
        ada = server.api("ada")
        path = f"/v1/submissions/{ada.submit(RIGHT)[0]}/events"

        def status(api):
            with api.stream("GET", path) as answer:
                return answer.status_code

        with ada.stream("GET", path):
            assert "1 streams open" in refusal(ada.get(path), 429)
            refusal(ada.post("/checker-T4", json=body(PYTORCH)), 429)
            assert status(server.api("root")) == 200
        wait_until(lambda: status(ada) == 200)


def test_hanging_up_with_events_unread_harms_nothing(server, ada):
    (submission,) = ada.submit(RIGHT)
    scheduled = server.scheduler.next()
    for number in range(1000):
        scheduled.handle.progress(f"Stage {number}")
    for _ in range(20):
        assert next(ada.events(submission)) == ("stage", {"text": "Stage 0"})
    scheduled.finish()
    assert ada.verdict(submission)["status"] == "accepted"
