from support.judging import RELU, problem
from support.servers import RIGHT

import assay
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
