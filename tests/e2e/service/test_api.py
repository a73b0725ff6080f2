import json
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.judging import RELU, candidate, command_line, descendants, problem
from support.servers import ENDLESS, QUICK, RIGHT, WRONG, refusal, wait_until
from support.trace_files import python, solution


def test_a_batch_is_followed_fetched_and_listed(ada):
    right, wrong = ada.submit({"name": "first", "text": RIGHT}, WRONG)
    *stages, (kind, ended) = ada.events(right)
    assert {"text": "Timing"} in [data for _, data in stages]
    assert (kind, ended["state"], ended["name"], ended["status"]) == ("end", "done", "first", "accepted")
    assert ada.show(right) == ended
    assert list(ada.events(right)) == [("end", ended)]
    assert ada.verdict(wrong)["evidence"]["kind"] == "wrong"
    assert ada.get(f"/v1/submissions/{wrong}/source").json()["text"] == WRONG
    pages = [ada.get("/v1/submissions", params={"limit": 1, **more}) for more in ({}, {"before": wrong})]
    assert [[each["id"] for each in page.json()["submissions"]] for page in pages] == [[wrong], [right]]


def test_a_listed_problem_keeps_its_seed_and_options_and_a_clients_own_does_not(ada):
    listed = ada.judge(WRONG)
    assert (listed["seed"], listed["replay"]) == (None, "")
    for wish in ({"seed": "1"}, {"options": {"rtol": 1e9}}):
        answer = ada.post("/v1/submissions", json={"problem": "relu", "candidates": [{"text": ""}], **wish})
        assert "its own options" in refusal(answer, 400)
    own = ada.judge(RIGHT, problem_text=RELU, seed="mine", options={"constants": {"rows": 5}, **QUICK})
    assert (own["status"], own["seed"]) == ("accepted", "mine")
    assert own["workloads"][0]["inputs"] == ["float32[5, 257]"]


def test_an_unreadable_candidate_gets_a_verdict_and_spoils_no_other(ada):
    right = json.dumps(solution(python("return x.relu() * scale")))
    ids = ada.submit({"name": "a.json", "text": "{"}, {"name": "b.json", "text": right}, problem="scaled")
    broken, sound = map(ada.verdict, ids)
    assert (broken["status"], sound["status"]) == ("compile_error", "accepted")
    assert "a.json is not JSON" in broken["reason"]


def test_a_candidate_may_have_several_files_and_windows_line_ends(ada):
    text = "\ufeff" + candidate("helper.relu(x)", top="from lib import helper").replace("\n", "\r\n")
    files = {"lib/__init__.py": "", "lib/helper.py": "def relu(x): return x.relu()"}
    assert ada.judge({"text": text, "files": files})["status"] == "accepted"


def test_a_repeated_idempotency_key_enters_nothing(server, ada):
    def post(api, text):
        order = {"problem": "relu", "candidates": [{"text": text}] * 2}
        return api.post("/v1/submissions", json=order, headers={"Idempotency-Key": "once"})

    def ids(answer):
        return [each["id"] for each in answer.json()["submissions"]]

    first = ids(post(ada, "1 +"))
    assert ids(post(ada, "1 +")) == first == ids(ada.get("/v1/submissions?limit=2"))[::-1]
    assert "another request" in refusal(post(ada, "2 +"), 409)
    assert not set(ids(post(server.api("bob"), "1 +"))) & set(first)


def test_cancelling_ends_a_running_candidate_and_leaves_a_verdict_alone(server, ada):
    sleeper = candidate("x", top="import subprocess; subprocess.run(['sleep', '91'])")
    (running,) = ada.submit(sleeper)

    def sleeps():
        return b"sleep\x0091\x00" in map(command_line, descendants(server.process.pid))

    wait_until(sleeps)
    wait_until(lambda: ada.show(running)["state"] == "running")
    cancelled = ada.post(f"/v1/submissions/{running}/cancel").json()
    assert (cancelled["state"], cancelled["verdict"]) == ("cancelled", None)
    wait_until(lambda: not sleeps(), 20)
    (done,) = ada.submit(RIGHT)
    verdict = ada.verdict(done)
    assert ada.post(f"/v1/submissions/{done}/cancel").json()["verdict"] == verdict
    assert list(ada.events(running)) == [("end", cancelled)]


def test_a_client_sees_and_cancels_only_its_own(server, ada, root):
    (submission,) = ada.submit(ENDLESS)
    bob, path = server.api("bob"), f"/v1/submissions/{submission}"
    answers = [bob.get(path + part) for part in ("", "/source", "/events")]
    answers += [bob.post(f"{path}/cancel"), bob.get("/v1/submissions", params={"before": submission})]
    assert {refusal(answer, 404) for answer in answers} == {refusal(bob.get("/v1/submissions/none"), 404)}
    assert submission not in bob.get("/v1/submissions").text
    assert submission in root.get("/v1/submissions").text
    assert ada.show(submission)["state"] != "cancelled"
    assert root.post(f"{path}/cancel").json()["state"] == "cancelled"


def test_only_an_administrator_adds_problems_and_a_contestant_sends_none(server, ada, root):
    new = {"name": "negate", "text": problem("-x"), "starter": WRONG, "options": QUICK}
    assert "administrator" in refusal(ada.post("/v1/problems", json=new), 403)
    assert root.post("/v1/problems", json=new).status_code == 201
    assert "already" in refusal(root.post("/v1/problems", json=new), 409)
    assert "not a problem" in refusal(root.post("/v1/problems", json={"name": "x", "text": "1"}), 400)
    cy = server.api("cy")
    assert cy.judge(cy.get("/v1/problems/negate").json()["starter"], problem="negate")["status"] == "accepted"
    own = {"problem_text": RELU, "candidates": [{"text": RIGHT}]}
    assert "contestant" in refusal(cy.post("/v1/submissions", json=own), 403)
    refusal(ada.delete("/v1/problems/negate"), 403)
    refusal(root.delete("/v1/problems/relu"), 409)
    assert root.delete("/v1/problems/negate").status_code == 204
    assert [each["name"] for each in cy.get("/v1/problems").json()["problems"]] == ["relu", "scaled"]
    assert "'notes' is not listed" in server.log.read_text()


def test_a_leaderboard_has_each_entrants_best_under_the_problem_as_it_now_is(server, ada, root):
    slow = candidate("time.sleep(0.02)\nreturn x.relu()", top="import time")
    root.post("/v1/problems", json={"name": "race", "text": RELU, "options": QUICK})
    bob = server.api("bob")
    entered = [(ada, ada.submit(slow, RIGHT, WRONG, problem="race")), (bob, bob.submit(slow, problem="race"))]
    *adas, _, bobs = (api.verdict(each) for api, ids in entered for each in ids)
    best = max(adas, key=lambda verdict: verdict["speedup"]["low"])
    (board,) = server.api("cy").get("/v1/problems/race/leaderboard").json()["boards"]
    assert board["device"] == best["machine"]["device"]
    standings = [(each["entrant"], each["speedup"]) for each in board["standings"]]
    assert sorted(standings) == [("ada", best["speedup"]), ("bob", bobs["speedup"])]
    ranks = [each["rank"] for each in board["standings"]]
    assert ranks in ([1, 1], [1, 2])
    root.delete("/v1/problems/race")
    root.post("/v1/problems", json={"name": "race", "text": problem("x.relu() + 0"), "options": QUICK})
    assert ada.get("/v1/problems/race/leaderboard").json() == {"boards": []}
    root.delete("/v1/problems/race")


def test_keys_are_asked_for_and_stored_hashed(server):
    with server.api() as nobody:
        assert [nobody.get(path).status_code for path in ("/health", "/", "/docs", "/openapi.json")] == [
            200
        ] * 4
        for path in ("/v1/problems", "/metrics", "/with-key/guess/checker-T4"):
            refusal(nobody.get(path), 401)
        assert "not valid" in refusal(nobody.get("/v1/server", headers={"Authorization": "Bearer a"}), 401)
        refusal(nobody.get(f"/with-key/{server.keys['root']}/v1/server"), 401)
    stored = b"".join(path.read_bytes() for path in server.data.iterdir())
    assert b"contestant" in stored
    assert not any(key.encode() in stored for key in server.keys.values())


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.test"},
        {"Host": "localhost.rebound.test:80", "Origin": "http://localhost.rebound.test:80"},
        {"Origin": "https://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_sites_page_is_refused(server, ada, headers):
    order = {"problem": "relu", "candidates": [{"text": RIGHT}]}
    refusal(ada.post("/v1/submissions", json=order, headers=headers), 403)
    refusal(ada.get("/v1/submissions", headers=headers), 403)
    assert ada.get("/v1/submissions", headers={"Origin": server.url}).status_code == 200


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"problem": "relu"', 422, "not JSON"),
        ('{"problem": "relu", "candidates": []}', 422, "candidates"),
        ('{"candidates": [{"text": ""}]}', 422, "either problem or problem_text"),
        ('{"problem": "nothing", "candidates": [{"text": ""}]}', 404, "nothing"),
        ('{"problem": "relu", "candidates": [{"text": "\\ud800"}]}', 400, "no character"),
        ('{"problem": "relu", "candidates": [{"text": "", "files": {"../a": ""}}]}', 422, "relative path"),
        ('{"problem_text": "", "candidates": [{"text": ""}], "options": {"timeout": NaN}}', 400, "timeout"),
        ('{"problem_text": "", "candidates": [{"text": ""}], "options": {"suite": "/a"}}', 422, "suite"),
        ('{"problem_text": "", "candidates": [{"text": ""}], "options": {"baseline": "/"}}', 422, "baseline"),
        pytest.param("[" * 100_000, 400, "parsing", id="nested"),
        pytest.param(
            json.dumps({"problem": "relu", "candidates": [{"text": "#" * (2**20 + 1)}]}),
            413,
            "1 MiB",
            id="long",
        ),
    ],
)
def test_a_bad_request_is_told_its_cause(ada, body, status, cause):
    answer = ada.post("/v1/submissions", content=body, headers={"Content-Type": "application/json"})
    assert cause in refusal(answer, status)


def test_a_large_body_is_refused_before_it_is_sent_or_once_it_is_too_long(server, ada):
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.keys['ada']}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), 30) as line:
        line.sendall(f"{head}Content-Length: {2**40}\r\n\r\n".encode())
        assert line.recv(100).startswith(b"HTTP/1.1 413")
    assert "32 MiB" in refusal(ada.post("/v1/jobs", content=(b" " * 2**20 for _ in range(33))), 413)


def test_a_log_is_bounded(ada):
    verdict = ada.judge(candidate("x.relu()", top="print('first', 'x' * 2**22, 'last')"))
    assert verdict["log"].startswith("first") and verdict["log"].endswith("last\n")
    assert len(verdict["log"]) < 66 << 10


def test_metrics_count_verdicts(ada):
    def count():
        families = text_string_to_metric_families(ada.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return next(each.value for each in samples if each.labels == {"status": "memory_fault"})

    before = count()
    ada.judge(candidate("ctypes.string_at(0)", top="import ctypes"))
    assert count() == before + 1
