import json

import pytest
from support.judging import RELU, candidate, command_line, descendants, problem
from support.servers import QUICK, RIGHT, WRONG, refusal, wait_until
from support.trace_files import python, solution

import assay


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
    for extra in ({"seed": "1"}, {"options": {"rtol": 1e9}}):
        answer = ada.post("/v1/submissions", json={"problem": "relu", "candidates": [{"text": ""}], **extra})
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


def test_a_log_is_bounded(ada):
    verdict = ada.judge(candidate("x.relu()", top="print('first', 'x' * 2**22, 'last')"))
    assert verdict["log"].startswith("first") and verdict["log"].endswith("last\n")
    assert len(verdict["log"]) < 66 << 10


def test_metrics_count_verdicts(ada):
    from prometheus_client.parser import text_string_to_metric_families

    def count():
        families = text_string_to_metric_families(ada.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return next(each.value for each in samples if each.labels == {"status": "memory_fault"})

    before = count()
    ada.judge(candidate("ctypes.string_at(0)", top="import ctypes"))
    assert count() == before + 1


def test_a_real_speedup_reaches_the_leaderboard(server, root):
    verdict = root.judge(RIGHT)
    (board,) = server.api("cy").get("/v1/problems/relu/leaderboard").json()["boards"]
    (own,) = (each for each in board["standings"] if each["entrant"] == "root")
    assert (board["device"], own["speedup"]) == (verdict["machine"]["device"], verdict["speedup"])


def test_a_folder_or_a_port_that_is_in_use_is_named(server, tmp_path):
    with pytest.raises(assay.UsageError, match="Another server is using"):
        assay.serve(port=0, data=server.data)
    with pytest.raises(assay.UsageError, match="already in use"):
        assay.serve(port=server.port, data=tmp_path)
