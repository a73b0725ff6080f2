"""Servers on loopback: `assay serve` in a process, and the same service in a thread."""

import os
import queue
import re
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

import httpx
from httpx_sse import EventSource

from assay.errors import MachineError
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.judging.scheduler import JobHandle
from assay.remote.protocol import Limits
from assay.service.database import Database
from assay.service.keys import Keys
from assay.service.problems.catalogue import Catalogue
from assay.verdict import Speedup, Verdict
from support.judging import RELU, candidate
from support.trace_files import write_problem

COMMAND = [sys.executable, "-m", "assay"]
RIGHT, WRONG = candidate("x.clamp_min(0)"), candidate("-x")
ENDLESS = candidate("while True:\n    pass")
PAST = "2020-01-01T00:00:00+00:00"
QUICK = {"time_budget": 0}
ROLES = {"ada": "client", "bob": "client", "cy": "contestant", "root": "admin"}


class Api(httpx.Client):
    def submit(self, *texts, **body):
        candidates = [text if isinstance(text, dict) else {"text": text} for text in texts]
        if "problem_text" in body:
            body.setdefault("options", QUICK)
        else:
            body.setdefault("problem", "relu")
        answer = self.post("/v1/submissions", json={"candidates": candidates, **body})
        assert answer.status_code == 202, answer.text
        return [each["id"] for each in answer.json()["submissions"]]

    def events(self, submission):
        with self.stream("GET", f"/v1/submissions/{submission}/events") as answer:
            assert answer.headers["content-type"].startswith("text/event-stream")
            yield from ((event.event, event.json()) for event in EventSource(answer).iter_sse())

    def verdict(self, submission):
        return list(self.events(submission))[-1][1]["verdict"]

    def judge(self, text, **body):
        return self.verdict(*self.submit(text, **body))

    def board(self, problem="relu", **query):
        """Each entrant with their submission, from the first rank on."""
        boards = self.get(f"/v1/problems/{problem}/leaderboard", params=query).json()["boards"]
        return [(each["entrant"], each["submission"]) for board in boards for each in board["standings"]]

    def show(self, submission):
        return self.get(f"/v1/submissions/{submission}").json()


class _Reachable:
    def api(self, name=None):
        headers = {"Authorization": f"Bearer {self.keys[name]}"} if name else {}
        # Plain HTTP needs no certificates, and loading them is most of what a client costs.
        return Api(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Server(_Reachable):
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
        self.url = re.search(r"Serving on (\S+)", self.log.read_text())[1]
        self.port = httpx.URL(self.url).port

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()


class ScheduledJob(NamedTuple):
    job: Job
    handle: JobHandle
    future: Future

    def finish(self, status="accepted", **fields):
        fields = {"target": "cpu", "rules": "strict", "seed": self.job.seed, "hashes": {}, **fields}
        self.future.set_result(Verdict(status=status, **fields))


class ManualScheduler:
    """The test takes each job with `next`, and gives its verdict. Every problem is found sound."""

    target, device_names, max_in_flight = "cpu", [], 4

    def __init__(self):
        self.jobs = queue.SimpleQueue()

    def submit(self, job, *, handle):
        scheduled = ScheduledJob(job, handle, Future())
        if job.procedure is Procedure.VALIDATION:
            self.validate(scheduled)
        else:
            self.jobs.put(scheduled)
        return scheduled.future

    def validate(self, scheduled):
        scheduled.finish()

    def next(self):
        return self.jobs.get(timeout=60)

    def close(self):
        pass


class ThreadServer(_Reachable):
    """The service without a process of its own. Unless it is given a scheduler, it judges nothing."""

    def __init__(self, folder, problems=None, *, keys=ROLES, scheduler=None, options=None, port=0, **limits):
        from assay.service.http.app import make_app
        from assay.service.http.server import run_server
        from assay.service.http.state import AppState

        self.data, self.scheduler = folder / "data", scheduler or ManualScheduler()
        self._database, limits = Database(self.data), Limits(**{"requests_per_second": 1e6, **limits})
        self.keys = {name: Keys(self._database).add(name, role) for name, role in keys.items()}
        catalogue = Catalogue(self._database, [problems] if problems else [], options or Options())
        self.state = AppState(self._database, catalogue, self.scheduler, limits)
        self._dispatcher = self.state.dispatcher
        app = make_app(self.state, {"localhost", "127.0.0.1"})
        bound = socket.create_server(("127.0.0.1", port))
        bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = bound.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        ready = threading.Event()
        self._thread = threading.Thread(
            target=run_server, args=(app, self.state, bound, ready.set), daemon=True
        )
        self._thread.start()
        assert ready.wait(60)

    def enter(
        self, key, speedup=None, *, status="accepted", text=RIGHT, problem="relu", name="mine", **fields
    ):
        """Submits a candidate and gives it this verdict. Returns its id."""
        with self.api(key) as api:
            (submission,) = api.submit({"name": name, "text": text}, problem=problem)
            self.scheduler.next().finish(status, speedup=speedup and about(speedup), **fields)
            api.verdict(submission)
        return submission

    def wait_for_failure(self):
        self._thread.join(60)
        assert not self._thread.is_alive()
        return self.state.failure

    def stop(self):
        if self._thread.is_alive():
            self._dispatcher.failure = MachineError("The test has ended.")  # a thread gets no signals
            self._thread.join(60)
        assert str(self._dispatcher.failure) == "The test has ended."


def about(speedup):
    return Speedup(value=speedup, low=0.99 * speedup, high=1.01 * speedup, clock="call")


def write_listed_problems(folder):
    """`relu`, `scaled` with a starter, and a file that is no problem."""
    (folder / "relu.py").write_text(RELU)
    (folder / "notes.py").write_text("print('no problem')")
    (write_problem(folder / "scaled") / "starter.py").write_text("def run(x, scale): ...")
    return folder


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


def refusal(answer, status):
    assert answer.status_code == status, answer.text
    return answer.json()["error"]
