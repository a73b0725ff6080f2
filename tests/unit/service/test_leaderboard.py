import pytest
from support.judging import RELU, problem
from support.servers import RIGHT, ThreadServer

import assay
from assay.judging.options import Options
from assay.service.contest.leaderboard import ranks
from assay.verdict import OwnKernels


def speedup(low, high):
    return assay.Speedup(value=(low + high) / 2, low=low, high=high, clock="call")


def test_a_leaderboard_has_each_entrants_best_under_the_problem_as_it_now_is(server, ada, root):
    root.post("/v1/problems", json={"name": "race", "text": RELU})
    for client, status, measured in [
        ("ada", "accepted", speedup(1, 9)),
        ("ada", "accepted", speedup(3, 4)),
        ("ada", "accepted", speedup(2, 2.5)),
        ("ada", "wrong_answer", speedup(8, 9)),
        ("bob", "accepted", speedup(1, 2)),
    ]:
        api = server.api(client)
        (submission,) = api.submit(RIGHT, problem="race")
        server.scheduler.next().finish(status, speedup=measured, machine={"device": "H100"})
        assert api.verdict(submission)["status"] == status
    (board,) = server.api("cy").get("/v1/problems/race/leaderboard").json()["boards"]
    standings = [
        (each["rank"], each["entrant"], assay.Speedup(**each["speedup"])) for each in board["standings"]
    ]
    assert (board["device"], standings) == ("H100", [(1, "ada", speedup(3, 4)), (2, "bob", speedup(1, 2))])
    root.delete("/v1/problems/race")
    root.post("/v1/problems", json={"name": "race", "text": problem("x.relu() + 0")})
    assert ada.get("/v1/problems/race/leaderboard").json()["boards"] == []


def test_overlapping_intervals_tie():
    intervals = [(3, 4), (1.9, 2.1), (2, 2.5), (1, 1.2), (1.2, 1.3)]
    assert ranks(intervals) == [1, 2, 2, 4, 4]


def test_a_leaderboard_says_whose_output_needs_no_kernel(server, root):
    root.post("/v1/problems", json={"name": "kernels", "text": RELU})
    entries = {"ada": True, "bob": False, "cy": None}
    for client, needed in entries.items():
        (submission,) = server.api(client).submit(RIGHT, problem="kernels")
        own = OwnKernels(needed=needed, share=0, kernels=())
        server.scheduler.next().finish("accepted", speedup=speedup(1, 2), own_kernels=own)
        server.api(client).verdict(submission)
    (board,) = root.get("/v1/problems/kernels/leaderboard").json()["boards"]
    assert {each["entrant"]: each["needs_own_kernels"] for each in board["standings"]} == entries


@pytest.mark.parametrize("path", ["/v1/problems/relu/leaderboard", "/v1/standings"])
def test_a_reader_learns_cheaply_whether_a_board_has_changed(server, cy, path):
    def poll():
        return cy.get(path, headers={"If-None-Match": tag})

    server.enter("ada", 2)
    tag = cy.get(path).headers["ETag"]
    server.enter("ada", 1), server.enter("bob", status="timeout")
    assert (poll().status_code, poll().content) == (304, b"")
    assert server.enter("ada", 3) in poll().text


def test_a_board_under_the_sources_rules_names_who_was_accepted(tmp_path, problems):
    with ThreadServer(tmp_path, problems, options=Options(rules="source")) as server:
        submission = server.enter("cy", 50, rules="source")
        board = server.api("cy").get("/v1/problems/relu/leaderboard").json()
    assert (board["boards"], [each["submission"] for each in board["unranked"]]) == ([], [submission])
    assert "source's rules" in board["note"]


def test_a_key_is_not_credited_with_what_was_entered_under_its_name_before(tmp_path, problems):
    with ThreadServer(tmp_path, problems, keys={}) as server:
        anyones = server.enter(None, 9, name="ada")
        assert server.api().board() == [("ada", anyones)]
        server.keys["ada"] = server.state.keys.add("ada", "contestant")
        assert server.api("ada").board() == [("ada (no key)", anyones)]
        own = server.enter("ada", 2)
        assert server.api("ada").board() == [("ada (no key)", anyones), ("ada", own)]


def test_standings_add_up_each_problems_share_of_the_best_speedup(server, cy):
    server.enter("ada", 4), server.enter("bob", 2), server.enter("cy", 3.98)
    server.enter("bob", 10, problem="scaled")
    standings = cy.get("/v1/standings").json()["standings"]
    assert [(each["rank"], each["entrant"], each["points"], each["solved"]) for each in standings] == [
        (1, "bob", 150, 2),
        (2, "ada", 100, 1),
        (2, "cy", 99.5, 1),
    ]
    header, first, *_ = cy.get("/v1/standings.csv").content.decode("utf-8-sig").splitlines()
    assert (header, first) == (
        "rank,entrant,points,solved,points.relu,points.scaled",
        "1,bob,150.0,2,50.0,100.0",
    )
