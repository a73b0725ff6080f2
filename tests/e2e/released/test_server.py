"""One current server, started on the release's database, and asked as the release's clients ask."""

import json
import shutil
from pathlib import Path

import pytest

import assay

from . import surface
from .harness import (
    QUICK,
    STORED,
    command,
    follow,
    http_client,
    key_of,
    key_paths,
    read_json,
    serving,
    tensara_events,
    with_present_default,
    without_new_keys,
)

CONTENTS = read_json(STORED / "server/contents.json")
BROKEN = "def kernel(:\n"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return shutil.copytree(STORED / "server", tmp_path_factory.mktemp("released") / "data")


@pytest.fixture(scope="module")
def url(data):
    pytest.importorskip("fastapi")
    with serving(data) as url:
        yield url


@pytest.fixture
def client(url):
    with http_client(url, "client") as http:
        yield http


@pytest.fixture
def admin(url):
    with http_client(url, "admin") as http:
        yield http


def client_requests():
    for each in read_json(STORED / "http/client_requests.json"):
        body, target = json.loads(each["body"]), each["end"]["verdict"]["target"]
        name = body["problem"]["format"] if each["path"] == "/v1/jobs" else "listed"
        yield pytest.param(each, id=name, marks=[pytest.mark.aarch64] if target == "aarch64" else [])


def test_every_released_route_status_and_json_key_is_there(url):
    with http_client(url) as anyone:
        current = set(surface.route_facts(anyone.get("/openapi.json").json()))
    assert sorted(set((STORED / "surface/routes.txt").read_text().splitlines()) - current) == []


def test_stored_keys_keep_their_roles(url):
    for role in ("admin", "client", "contestant"):
        with http_client(url, role) as http:
            server = http.get("/v1/server").json()
        assert (server["client"], server["role"], server["target"]) == (role, role, "cpu")
    for name in ("revoked", None):
        with http_client(url, name) as http:
            assert http.get("/v1/server").status_code == 401


def test_stored_problems_and_their_leaderboard_are_there(client, same_checks):
    released = dict(CONTENTS["answers"])
    if not same_checks:
        released["/v1/problems/double_abs/leaderboard"] = {"boards": []}
    current = {path: client.get(path).json() for path in released}
    names = [problem["name"] for problem in released["/v1/problems"]["problems"]]
    listed = {problem["name"]: problem for problem in current["/v1/problems"]["problems"]}
    current["/v1/problems"]["problems"] = [listed.get(name) for name in names]  # there may be more examples
    assert without_new_keys(current, released) == released


def test_stored_submissions_keep_their_verdicts_sources_and_idempotency_keys(client):
    for number, each in enumerate(CONTENTS["finished"]):
        released, path = each["submission"], f"/v1/submissions/{each['submission']['id']}"
        assert without_new_keys(client.get(path).json(), released) == released
        assert client.get(f"{path}/source").json()["text"] == each["request"]["candidates"][0]["text"]
        again = client.post(
            "/v1/submissions", json=each["request"], headers={"Idempotency-Key": f"stored-{number}"}
        )
        assert (again.status_code, again.json()["submissions"][0]["id"]) == (202, released["id"])
    first, second = (each["submission"]["id"] for each in CONTENTS["finished"])
    page = client.get("/v1/submissions", params={"before": second, "limit": 1}).json()
    assert [each["id"] for each in page["submissions"]] == [first]


def test_submissions_that_were_left_in_the_queue_are_judged(admin):
    ends = {submission: follow(admin, submission)[-1][1] for submission in CONTENTS["queued"]}
    assert {submission: end["status"] for submission, end in ends.items()} == CONTENTS["queued"]


@pytest.mark.parametrize("released", list(client_requests()))
def test_a_request_of_the_released_client_gets_the_same_verdict(admin, released):
    answer = admin.post(released["path"], content=released["body"], headers=released["headers"])
    assert answer.status_code == 202, answer.text
    *stages, (last, end) = follow(admin, answer.json()["submissions"][0]["id"])
    assert all(name == "stage" and isinstance(stage["text"], str) for name, stage in stages)
    assert (last, end["state"]) == ("end", "done")
    steady = ("status", "target", "rules", "seed", "hashes", "options")
    expected = {key: released["end"]["verdict"][key] for key in steady}
    is_listed = released["path"] != "/v1/jobs"  # such a problem keeps its stored options
    if expected["rules"] == "strict" and expected["options"]["precision"] == "fp32" and not is_listed:
        expected["options"] = with_present_default(expected["options"])
    assert without_new_keys(end["verdict"], expected) == expected, end["verdict"]["reason"]
    assert key_paths(released["end"]) - key_paths(end) == set()


@pytest.mark.parametrize(
    "released", read_json(STORED / "http/tensara_requests.json"), ids=lambda each: each["path"]
)
def test_a_request_of_tensaras_site_gets_the_same_events(url, released):
    with http_client(url) as site:
        answer = site.post(f"/with-key/{key_of('admin')}{released['path']}", json=released["body"])
    events = tensara_events(answer)
    assert [event["status"] for event in events] == [event["status"] for event in released["events"]]
    for event, old in zip(events, released["events"], strict=True):
        assert key_paths(old) - key_paths(event) == set()


def test_a_client_judges_files_and_listed_problems(url):
    stages = []
    with assay.Client(url, key=key_of("admin"), target="cpu") as client:
        verdict = client.judge("problem.py", "wrong.py", seed="fixed", progress=stages.append, time_budget=0)
        (listed,) = client.batch([("double_abs", BROKEN)])
    assert (verdict.status, verdict.seed) == ("wrong_answer", "fixed")
    assert verdict.replay.startswith("assay judge problem.py wrong.py")
    assert stages
    assert (listed.status, listed.seed) == ("compile_error", None)


def test_commands_and_runs_use_a_server(url, monkeypatch):
    Path("right.py").write_text(BROKEN)
    summary = assay.run("one_job.jsonl", out="run", server=url, key=key_of("admin"), **QUICK)
    assert summary.statuses == {assay.Status.COMPILE_ERROR: 1}
    monkeypatch.setenv("ASSAY_API_KEY", key_of("contestant"))
    finished = command("judge", "double_abs", "right.py", "--server", url, "--json")
    assert (finished.status, finished.json()["status"]) == (1, "compile_error")


def test_a_running_submission_streams_its_stages_and_can_be_cancelled(client):
    endless = {"text": "def kernel(x):\n    while True:\n        pass\n"}
    answer = client.post("/v1/submissions", json={"problem": "double_abs", "candidates": [endless]})
    submission = answer.json()["submissions"][0]["id"]
    with client.stream("GET", f"/v1/submissions/{submission}/events") as stream:
        assert "event: stage" in stream.iter_lines()
    assert client.post(f"/v1/submissions/{submission}/cancel").json()["state"] == "cancelled"
    last, end = follow(client, submission)[-1]
    assert (last, end["state"], end["verdict"]) == ("end", "cancelled", None)


def test_an_administrator_adds_and_removes_a_problem(admin, client):
    new = {"name": "new", "text": Path("problem.py").read_text()}
    assert client.post("/v1/problems", json=new).status_code == 403
    added = admin.post("/v1/problems", json=new)
    assert (added.status_code, added.json()["format"]) == (201, "plain")
    assert admin.post("/v1/problems", json=new).status_code == 409
    assert admin.delete("/v1/problems/new").status_code == 204
    assert admin.get("/v1/problems/new").status_code == 404


@pytest.mark.parametrize(
    ("status", "changes"),
    [
        (400, {"seed": "a listed problem has its own"}),
        (404, {"problem": "unknown"}),
        (413, {"candidates": [{"text": "#" * (2 << 20)}]}),
        (422, {"candidates": []}),
    ],
    ids=["400", "404", "413", "422"],
)
def test_a_refusal_has_its_status_and_names_its_cause(client, status, changes):
    request = {"problem": "double_abs", "candidates": [{"text": BROKEN}], **changes}
    answer = client.post("/v1/submissions", json=request)
    assert (answer.status_code, type(answer.json()["error"])) == (status, str)


def test_the_pages_and_the_health_check_need_no_key(url):
    with http_client(url) as anyone:
        assert anyone.get("/health").json()["status"] == "ok"
        for answer in map(anyone.get, ("/", "/docs")):
            assert (answer.status_code, answer.headers["content-type"].split(";")[0]) == (200, "text/html")


def test_the_metrics_keep_their_names(client):
    lines = client.get("/metrics").text.splitlines()
    names = {line.split()[2] for line in lines if line.startswith("# TYPE")}
    counters = {f"assay_{name}_total" for name in ("responses", "submissions", "cancellations", "verdicts")}
    assert {*counters, "assay_verdict_seconds", "assay_queued", "assay_running"} <= names


def test_serve_refuses_a_folder_that_a_server_is_using(url, data):
    with pytest.raises(assay.UsageError, match="Another server"):
        assay.serve(data=data, port=0, ready=pytest.fail, **QUICK)
