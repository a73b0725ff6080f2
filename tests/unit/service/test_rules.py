from concurrent.futures import ThreadPoolExecutor

import pytest
from support.servers import PAST, RIGHT, ThreadServer, refusal

from assay.verdict import MACHINE_FAILURE


def post(api, count=1, name="mine", **headers):
    body = {"problem": "relu", "candidates": [{"name": name, "text": RIGHT}] * count}
    return api.post("/v1/submissions", json=body, headers=headers)


def set_rules(api, **rules):
    return api.put("/v1/problems/relu/rules", json=rules)


def test_a_deadline_closes_a_problem_and_outlasts_a_restart(tmp_path, problems):
    with ThreadServer(tmp_path, problems, keys={}) as server:
        api = server.api()
        assert set_rules(api, deadline="2999-01-01T00:00:00Z").json()["is_open"]
        (in_time,) = post(api, **{"Idempotency-Key": "a"}).json()["submissions"]
        assert not set_rules(api, deadline="2020-01-01T02:00:00+02:00").json()["is_open"]
    with ThreadServer(tmp_path, problems, keys={}) as server:
        api = server.api()
        assert refusal(post(api), 403) == "relu closed at 2020-01-01 00:00:00 UTC."
        assert post(api, **{"Idempotency-Key": "a"}).json()["submissions"][0]["id"] == in_time["id"]
        server.scheduler.next().finish()
        assert api.verdict(in_time["id"])["status"] == "accepted"


def test_simultaneous_submissions_do_not_exceed_a_quota(server, cy, root):
    set_rules(root, quota=3)
    assert "cy has 3 left" in refusal(post(cy, 4), 403)
    with ThreadPoolExecutor(12) as threads:
        answers = list(threads.map(lambda key: post(cy, **{"Idempotency-Key": str(key)}), range(12)))
    assert sorted(each.status_code for each in answers) == [202] * 3 + [403] * 9
    entered = next(key for key, each in enumerate(answers) if each.is_success)
    assert post(cy, **{"Idempotency-Key": str(entered)}).status_code == 202
    left = [api.get("/v1/problems").json()["problems"][0]["quota_left"] for api in (cy, root)]
    assert left == [0, 3]


def test_a_quota_spares_old_submissions_and_the_machines_faults(server, cy, root):
    set_rules(root, quota=1, quota_hours=24)
    server.enter("cy", status="unjudgeable", warnings=[MACHINE_FAILURE])
    server.enter("cy", status="unjudgeable", reason="It needs CuPy.", log=MACHINE_FAILURE.model_dump_json())
    assert "1 submission in 24 h" in refusal(post(cy), 403)
    with server.state.database.writing() as connection:
        connection.execute("UPDATE submissions SET created = ?", (PAST,))
    assert post(cy).status_code == 202


def test_without_keys_a_quota_holds_for_each_name(tmp_path, problems):
    with ThreadServer(tmp_path, problems, keys={}) as server:
        api = server.api()
        set_rules(api, quota=1)
        assert [post(api, name=name).status_code for name in ("a", "b", "a")] == [202, 202, 403]
        assert api.get("/v1/problems/relu?entrant=a").json()["quota_left"] == 0


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"deadline": "2030-01-01T00:00:00"}, "timezone"),
        ({"deadline": "0001-01-01T00:00:00+05:00"}, "calendar"),
        ({"quota": 0}, "quota"),
        ({"quota_hours": 2}, "needs a quota"),
    ],
)
def test_wrong_rules_are_refused(root, rules, cause):
    assert cause in refusal(set_rules(root, **rules), 422)


def test_only_an_administrator_runs_a_contest(server, ada):
    submission = server.enter("ada", 2)
    for method, path, body in [
        ("PUT", "problems/relu/rules", {}),
        ("GET", "problems/relu/hidden", None),
        ("PUT", "problems/relu/hidden", {"text": ""}),
        ("DELETE", "problems/relu/hidden", None),
        ("POST", "problems/relu/rejudge", None),
        ("POST", "problems/relu/final", None),
        ("PATCH", "problems/relu", {}),
        ("POST", f"submissions/{submission}/rejudge", None),
        ("GET", "export", None),
    ]:
        assert "administrator" in refusal(ada.request(method, f"/v1/{path}", json=body), 403)
