from hypothesis import given, settings
from hypothesis import strategies as st
from support.servers import WRONG, ThreadServer, refusal

from assay.service.fairness import FairQueue


def test_a_newcomer_is_scheduled_ahead_of_a_flood(server, ada):
    ada.submit(*[WRONG] * 20)
    flood = [server.scheduler.next().handle for _ in range(server.scheduler.max_in_flight)]
    server.api("bob").submit(WRONG)
    newcomer = server.scheduler.next().handle
    assert [(each.client, each.priority) for each in flood] == [
        ("ada", 1),
        ("ada", 2),
        ("ada", 3),
        ("ada", 4),
    ]
    assert (newcomer.client, newcomer.priority) == ("bob", 1)


def test_a_full_queue_answers_at_once(tmp_path, problems):
    def post(api, count):
        return api.post("/v1/submissions", json={"problem": "relu", "candidates": [{"text": ""}] * count})

    with ThreadServer(tmp_path, problems, queue=6, queue_per_client=4) as server:
        ada, bob = server.api("ada"), server.api("bob")
        ada.submit(*[WRONG] * 4)
        assert "A client may have 4" in refusal(post(ada, 1), 429)
        assert "queue is full" in refusal(post(bob, 3), 429)
        assert "at most" in refusal(post(bob, 5), 413)
        assert post(bob, 2).status_code == 202


def test_the_rate_limit_holds_for_each_client_alone(tmp_path, problems):
    with ThreadServer(tmp_path, problems, requests_per_second=2) as server:
        ada = server.api("ada")
        assert [ada.get("/v1/server").status_code for _ in range(20)] == [200] * 20
        answers = (ada.get("/v1/server") for _ in range(200))
        refused = next(answer for answer in answers if answer.status_code == 429)
        assert ("2 requests a second" in refused.text, refused.headers["Retry-After"]) == (True, "1")
        assert (ada.get("/health").status_code, server.api("bob").get("/v1/server").status_code) == (200, 200)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(0, 30), st.integers(1, 8))
def test_no_client_gets_far_ahead_of_one_that_waits(counts, head_start, max_in_flight):
    fair_queue, in_flight, served = FairQueue(), [], []

    def serve_one():
        while dispatch := fair_queue.take(max_in_flight):
            in_flight.append(dispatch)
        in_flight.sort(key=lambda dispatch: dispatch.round)
        fair_queue.finish(in_flight[0], was_served=True)
        return in_flight.pop(0).client

    for number in range(head_start + 20):
        fair_queue.add(str(number), "early")
    for _ in range(head_start):
        serve_one()
    wanted = {"early": 20, **{f"late{number}": count for number, count in enumerate(counts)}}
    for client in list(wanted)[1:]:
        for number in range(wanted[client]):
            fair_queue.add(str(number), client)
    for _ in range(sum(wanted.values())):
        served.append(serve_one())
        waiting = [served.count(client) for client in wanted if served.count(client) < wanted[client]]
        assert max(waiting, default=0) - min(waiting, default=0) <= 2
    assert fair_queue.take(max_in_flight) is None
