"""Makes stored/. It must run on the release, never on a later version, and needs the AArch64 tools.

With a checkout of commit 004ac0f in RELEASE, from the repository's root:

    PYTHONPATH=RELEASE/src python -m tests.e2e.released.record
    PYTHONPATH=RELEASE/src python -m pytest --confcutdir tests/e2e/released tests/e2e/released

The second command shows that the tests describe the release.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing, contextmanager
from pathlib import Path
from unittest import mock

import httpx

import assay

from . import surface
from .harness import (
    AARCH64_PROBLEM,
    AUDIT,
    BISECT,
    MANY_OPTIONS,
    PROJECT,
    QUICK,
    STORED,
    command,
    follow,
    http_client,
    key_of,
    serving,
    tensara_events,
)

OUT = Path("stored")
# Pages and logs are never read back. A binary and a C-Vise script fit only the machine that made them.
LEFT_OUT = shutil.ignore_patterns("*.html", "*.md", "*.so", "*.sh", "logs", "reproducer.*")
RIGHT = "def kernel(x):\n    return x.abs() * 2\n"


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(shutil.copytree(PROJECT, Path(folder, "project"))):
        OUT.mkdir()
        record_files()
        record_database()
        record_http()
        write_facts("python", surface.python_facts())
        write_facts("commands", surface.command_facts())
        shutil.rmtree(STORED, ignore_errors=True)
        shutil.copytree(OUT, STORED, ignore=LEFT_OUT)


def record_files():
    assay.run("jobs.jsonl", out=OUT / "run", seed="released", workers=1, **QUICK)
    assay.run("one_job.jsonl", out=OUT / "run_with_options", workers=1, **MANY_OPTIONS)
    assay.report(OUT / "run")
    assay.audit("problem.py", "right.py", out=OUT / "audit", **AUDIT)
    verdict = assay.judge("problem.py", "wrong.py", suite=OUT / "audit/suite.json", **QUICK)
    (OUT / "verdict.json").write_text(verdict.to_json() + "\n")
    profile = assay.profile("problem.py", "right.py", target="cpu")
    (OUT / "profile.json").write_text(profile.to_json() + "\n")
    assay.seal("definition/cpp_solution.json", problem="definition", out=OUT / "sealed")
    assay.baseline(out=OUT / "baseline", only=AARCH64_PROBLEM)
    assay.report(OUT / "baseline")
    assay.bisect("definitions.txt", out=OUT / "bisection", **BISECT)


def record_database():
    data = OUT / "server"
    for role in ("admin", "client", "contestant"):
        add_key(data, role, role)
    add_key(data, "revoked", "client")
    command("keys", "revoke", "revoked", "--data", data)
    problem = Path("problem.py").read_text()
    options = {"constants": {"rows": 4}, "rtol": 0.01, "time_budget": 0}
    listed = {"problem": "double_abs", "candidates": [{"name": "right", "text": RIGHT}]}
    wrong = {"name": "wrong", "text": Path("wrong.py").read_text()}
    own = {"problem_text": problem, "candidates": [wrong], "options": options, "seed": "released"}
    with serving(data) as url, http_client(url, "admin") as admin, http_client(url, "client") as client:
        added = {"name": "double_abs", "text": problem, "starter": RIGHT, "options": options}
        admin.post("/v1/problems", json=added).raise_for_status()
        finished = []
        for number, request in enumerate((listed, own)):
            submission = submit(client, request, {"Idempotency-Key": f"stored-{number}"})
            finished.append({"request": request, "submission": follow(client, submission)[-1][1]})
        paths = "/v1/problems", "/v1/problems/double_abs", "/v1/problems/double_abs/leaderboard"
        answers = {path: client.get(path).json() for path in paths}
        # The server stops before it can finish these. They are the administrator's, and one is refused,
        # so that the leaderboard's entry for `client` stays as it is.
        queued = {
            submit(admin, {**listed, "candidates": [wrong]}): "wrong_answer",
            submit(admin, {**own, "candidates": listed["candidates"]}): "accepted",
        }
    with closing(sqlite3.connect(data / "assay.db")) as database:
        waiting = database.execute("SELECT id FROM submissions WHERE state = 'queued'").fetchall()
    assert {submission for (submission,) in waiting} == set(queued), "The server was too quick. Run it again."
    write_json(data / "contents.json", {"finished": finished, "queued": queued, "answers": answers})


def record_http():
    with serving(shutil.copytree(OUT / "server", "data")) as url, http_client(url, "client") as http:
        write_facts("routes", surface.route_facts(http.get("/openapi.json").json()))
        with recording_requests() as requests:
            assay.run("jobs.jsonl", out="run", server=url, key=key_of("client"), seed="released", **QUICK)
            with assay.Client(url, key=key_of("client"), target="cpu") as client:
                client.judge("problem.py", "right.py", **MANY_OPTIONS)
                client.judge("double_abs", "right.py")
        posts = [request for request in requests if request.method == "POST"]
        write_json(OUT / "http/client_requests.json", [exchange(http, request) for request in posts])
        write_json(OUT / "http/tensara_requests.json", list(tensara_exchanges(http)))


@contextmanager
def recording_requests():
    requests, send = [], httpx.Client.send

    def record_and_send(client, request, **options):
        requests.append(request)
        return send(client, request, **options)

    with mock.patch.object(httpx.Client, "send", record_and_send):
        yield requests


def exchange(http, request):
    """The same Idempotency-Key gets the submission that the client made."""
    headers = {name: request.headers[name] for name in ("Content-Type", "Idempotency-Key")}
    answer = http.post(request.url.path, content=request.content, headers=headers).json()
    end = follow(http, answer["submissions"][0]["id"])[-1][1]
    return {"path": request.url.path, "headers": headers, "body": request.content.decode(), "end": end}


def tensara_exchanges(http):
    right, wrong = Path("tensara/solution.py").read_text(), "def solution(x, y):\n    y.copy_(x)\n"
    shared = {"problem": "double", "problem_def": Path("tensara/def.py").read_text(), "language": "python"}
    routes = "checker", "benchmark", "benchmark_cli", "sample"
    for route, code in [*((route, right) for route in routes), ("checker", wrong)]:
        path, body = f"/{route}-H100", {"solution_code": code, **shared}
        yield {"path": path, "body": body, "events": tensara_events(http.post(path, json=body))}


def add_key(data, name, role):
    with mock.patch("secrets.token_urlsafe", return_value=key_of(name).removeprefix("assay_")):
        assert command("keys", "add", name, "--role", role, "--data", data).stdout.strip() == key_of(name)


def submit(http, request, headers=None):
    answer = http.post("/v1/submissions", json=request, headers=headers).raise_for_status()
    return answer.json()["submissions"][0]["id"]


def write_json(path, value):
    """A list gets a line for each item, which keeps the file short."""
    path.parent.mkdir(exist_ok=True)
    text = "[" + ",\n".join(map(json.dumps, value)) + "]" if isinstance(value, list) else json.dumps(value)
    path.write_text(text + "\n")


def write_facts(name, facts):
    (OUT / "surface").mkdir(exist_ok=True)
    (OUT / f"surface/{name}.txt").write_text("".join(f"{fact}\n" for fact in sorted(set(facts))))


if __name__ == "__main__":
    main()
