"""Real servers on loopback, for the tests to talk to."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing

import httpx

from assay.service.database import Database
from assay.service.keys import Keys
from support.judging import candidate

COMMAND = [sys.executable, "-m", "assay"]
RIGHT, WRONG = candidate("x.clamp_min(0)"), candidate("-x")
ENDLESS = candidate("while True:\n    pass")
QUICK = {"time_budget": 0}


class Api(httpx.Client):
    def submit(self, *texts, **order):
        candidates = [text if isinstance(text, dict) else {"text": text} for text in texts]
        if "problem_text" in order:
            order.setdefault("options", QUICK)
        else:
            order.setdefault("problem", "relu")
        answer = self.post("/v1/submissions", json={"candidates": candidates, **order})
        assert answer.status_code == 202, answer.text
        return [each["id"] for each in answer.json()["submissions"]]

    def events(self, submission):
        with self.stream("GET", f"/v1/submissions/{submission}/events") as answer:
            assert answer.headers["content-type"].startswith("text/event-stream")
            for line in answer.iter_lines():
                if line.startswith("event: "):
                    kind = line.removeprefix("event: ")
                elif line.startswith("data: "):
                    yield kind, json.loads(line.removeprefix("data: "))

    def await_stage(self, submission, stage):
        assert any(data.get("text") == stage for _, data in self.events(submission))

    def verdict(self, submission):
        return list(self.events(submission))[-1][1]["verdict"]

    def judge(self, text, **order):
        return self.verdict(*self.submit(text, **order))

    def show(self, submission):
        return self.get(f"/v1/submissions/{submission}").json()


class Server:
    def __init__(self, folder, *flags, keys=None, target="cpu", environment=None):
        self.data, self.log = folder / "data", folder / "server.log"
        with closing(Database(self.data)) as database:
            self.keys = {name: Keys(database).add(name, role) for name, role in (keys or {}).items()}
        self.flags = ["--data", self.data, "--target", target, "--time-budget", "0", *flags]
        self.environment = environment or {}
        self.port = 0
        self.start()

    def start(self):
        command = [*COMMAND, "serve", "--port", str(self.port), *self.flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | self.environment)
        wait_until(lambda: "Serving on" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        self.url = self.log.read_text().split()[-1]
        self.port = httpx.URL(self.url).port

    def api(self, name=None):
        headers = {"Authorization": f"Bearer {self.keys[name]}"} if name else {}
        return Api(base_url=self.url, headers=headers, timeout=120, trust_env=False)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


def refusal(answer, status):
    assert answer.status_code == status, answer.text
    return answer.json()["error"]
