import pytest
from support.judging import RELU
from support.servers import PAST, RIGHT, ThreadServer, about, refusal

HIDDEN = f"{RELU}\nSECRET = 1\n"


def queued(api, path, **body):
    answer = api.post(f"/v1/{path}", json=body or None)
    assert answer.status_code == 202, answer.text
    return [each["id"] for each in answer.json()["submissions"]]


def finish(server, api, submission, speedup=None, status="accepted", **fields):
    scheduled = server.scheduler.next()
    scheduled.finish(status, speedup=speedup and about(speedup), **fields)
    api.verdict(submission)
    return scheduled.job


def editions(api):
    return {each["kind"]: each for each in api.get("/v1/problems/relu/leaderboard").json()["editions"]}


def close(root):
    root.put("/v1/problems/relu/rules", json={"deadline": PAST}).raise_for_status()


def test_after_the_checks_change_old_entries_stay_visible_and_can_be_judged_again(
    tmp_path, problems, monkeypatch
):
    with ThreadServer(tmp_path, problems) as old:
        slow, fast = old.enter("cy", 2), old.enter("cy", 5, text=RIGHT + "# fast\n")
    monkeypatch.setattr("assay.service.problems.templates.CHECKS_VERSION", 99)
    with ThreadServer(tmp_path, problems, keys={}) as server:
        server.keys = old.keys
        cy, root = server.api("cy"), server.api("root")
        assert cy.board() == [] and cy.show(fast)["outdated"]
        assert cy.board(edition=editions(cy)["earlier"]["id"]) == [("cy", fast)]
        (again,) = queued(root, "problems/relu/rejudge")
        assert queued(root, "problems/relu/rejudge") == []
        assert finish(server, cy, again, status="wrong_answer").candidate.text.endswith("# fast\n")
        (second_best,) = queued(root, "problems/relu/rejudge", entries="all")
        finish(server, cy, second_best, 1.5)
        assert cy.board() == [("cy", second_best)] and cy.show(second_best)["original"] == slow
        assert (cy.show(fast)["status"], cy.show(fast)["rejudged"]) == ("accepted", [again])


def test_a_new_verdict_takes_the_place_of_the_old_one_unless_the_machine_failed(server, root):
    second, best = server.enter("cy", 2), server.enter("cy", 5)
    for status, speedup, leader in [
        ("unjudgeable", None, best),
        ("accepted", 4, None),
        ("timeout", None, second),
    ]:
        (again,) = queued(root, f"submissions/{best}/rejudge")
        assert "already" in refusal(root.post(f"/v1/submissions/{best}/rejudge"), 409)
        finish(server, root, again, speedup, status)
        assert root.board() == [("cy", leader or again)]


def test_a_trace_sets_solution_from_schema_1_can_be_judged_again(server, root):
    submission = server.enter("cy", 2, problem="scaled", text="def run(x, scale):\n    return x * scale\n")
    with server.state.database.writing() as connection:
        connection.execute("UPDATE jobs SET sent = NULL")
    job = finish(server, root, *queued(root, f"submissions/{submission}/rejudge"))
    before = server.state.submissions.job(submission).candidate
    assert (job.candidate.text, job.candidate.companions) == (before.text, before.companions)


def test_the_final_judging_waits_for_the_end_and_then_decides_the_standings(server, cy, root):
    def final():
        return root.post("/v1/problems/relu/final")

    def leader():
        return cy.get("/v1/standings").json()["standings"][0]["entrant"]

    assert "still open" in refusal(final(), 409)
    server.enter("cy", 1), server.enter("cy", 9), server.enter("bob", 3)
    (late,) = cy.submit(RIGHT)
    close(root)
    assert "still being judged" in refusal(final(), 409)
    finish(server, cy, late, status="timeout")
    before = cy.board()
    of_cy, of_bob = queued(root, "problems/relu/final")
    assert "still being judged" in refusal(final(), 409)
    refusal(cy.post(f"/v1/submissions/{of_cy}/cancel"), 403)
    seeds = {finish(server, root, of_cy, 2).seed, finish(server, root, of_bob, status="unjudgeable").seed}
    (of_bob,) = queued(root, f"submissions/{of_bob}/rejudge")
    finish(server, root, of_bob, 3)
    assert cy.board(edition=editions(cy)["final"]["id"]) == [("bob", of_bob), ("cy", of_cy)]
    assert (len(seeds), cy.board(), leader()) == (1, before, "bob")
    root.put("/v1/problems/relu/rules", json={})
    assert (list(editions(cy)), leader()) == (["current", "earlier"], "cy")


def test_the_final_judging_leaves_out_no_entrant_of_an_earlier_board(server, root, monkeypatch):
    server.enter("bob", 3)
    monkeypatch.setattr("assay.service.problems.templates.CHECKS_VERSION", 99)
    server.enter("cy", 2)
    close(root)
    assert refusal(root.post("/v1/problems/relu/final"), 409).endswith("judge those first: bob.")
    finish(server, root, *queued(root, "problems/relu/rejudge"), status="unjudgeable")
    assert len(queued(root, "problems/relu/final")) == 1


@pytest.mark.parametrize("role", ["cy", "ada"])
def test_an_entrant_learns_only_the_outcome_on_hidden_workloads(server, root, role):
    entrant = server.api(role)
    assert root.put("/v1/problems/relu/hidden", json={"text": HIDDEN}).json()["text"] == HIDDEN
    entry = server.enter(role, 2)
    assert "SECRET" not in server.state.submissions.job(entry).model_dump_json()
    close(root)
    (final,) = queued(root, "problems/relu/final")
    scheduled = server.scheduler.next()
    assert scheduled.job.problem.source.text == HIDDEN and scheduled.job.untrusted_owner
    scheduled.handle.progress("Building SECRET")
    with entrant.stream("GET", f"/v1/submissions/{final}/events") as stream:
        texts = dict.fromkeys(("reason", "detail", "log"), "candidate.py:7919: SECRET")
        parts = {"workloads": [{"id": "SECRET"}], "warnings": [{"id": "a", "message": "SECRET"}]}
        scheduled.finish(
            "wrong_answer", evidence={"kind": "wrong", "probe": "SECRET", "call": 1}, **texts, **parts
        )
        answers = [stream.read().decode()]
    board = f"problems/relu/leaderboard?edition={editions(entrant)['final']['id']}"
    own = f"submissions/{final}"
    paths = ("problems", "problems/relu", "problems/relu/hidden", board, "submissions", own, f"{own}/source")
    answers += [entrant.get(f"/v1/{path}").text for path in paths]
    assert not [each for each in answers if "SECRET" in each]
    assert (entrant.show(final)["verdict"]["status"], entrant.show(final)["error_line"]) == (
        "wrong_answer",
        None,
    )
    assert "SECRET" in root.show(final)["verdict"]["log"]
    root.put("/v1/problems/relu/hidden", json={"text": HIDDEN + "# changed"})
    assert "out of date" in refusal(root.post(f"/v1/{own}/rejudge"), 409)


def test_a_folder_has_its_hidden_version_in_a_folder(tmp_path):
    for name, text in (("relu", RELU), ("relu/hidden", HIDDEN)):
        (tmp_path / "listed" / name).mkdir(parents=True)
        (tmp_path / "listed" / name / "problem.py").write_text(text)
    with ThreadServer(tmp_path, tmp_path / "listed") as server:
        root, details = server.api("root"), server.api("cy").get("/v1/problems/relu")
        assert details.json()["has_hidden"] and "SECRET" not in details.text
        assert root.get("/v1/problems/relu/hidden").json()["text"] == HIDDEN
        assert "folder" in refusal(root.delete("/v1/problems/relu/hidden"), 409)


def test_a_hidden_version_outlasts_a_restart_and_goes_with_its_problem(tmp_path, problems):
    with ThreadServer(tmp_path, problems, keys={}) as server:
        server.api().post("/v1/problems", json={"name": "new", "text": RELU, "hidden_text": HIDDEN})
    with ThreadServer(tmp_path, problems, keys={}) as server:
        api = server.api()
        assert api.get("/v1/problems/new/hidden").json()["text"] == HIDDEN
        api.delete("/v1/problems/new")
        assert not api.post("/v1/problems", json={"name": "new", "text": RELU}).json()["has_hidden"]
