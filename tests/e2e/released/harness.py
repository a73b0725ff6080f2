"""What the tests share with the script that recorded the release."""

import io
import json
import re
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import httpx

PROJECT = Path(__file__).parent / "project"
STORED = Path(__file__).parent / "stored"

QUICK = {"target": "cpu", "time_budget": 0}
# Every option that a PyTorch problem on the CPU can take cheaply, each away from its default.
MANY_OPTIONS = {
    **QUICK,
    "precision": "bf16",
    "constants": {"rows": 4},
    "workloads": ["*"],
    "backward": True,
    "allow": ["tf32"],
    "rtol": 0.02,
    "atol": 0.001,
    "require_own_kernels": 0.0,
    "suite": "cases.json",
    "timeout": 300.0,
}
AUDIT = {"target": "cpu", "mutants": "mutants.json", "suites": ["cases.json"], "limit": 1, "workers": 1}
# grep stands in for a compiler that fails on one definition, so that no real compiler's version matters.
BISECT = {"candidate": "! grep FAULT {}", "accepted": "cat {}", "split": r"^define (\w+)", "memory": "1G"}
AARCH64_PROBLEM = "add-f32-7"

# What lies under these keys differs from one machine or run to the next.
_VARYING = {"warnings", "isolation", "builds", "machine", "seconds"}


def with_present_default(options):
    """The one default that has changed since: the strict rules no longer cast to float32 unasked."""
    return options | {"precision": "as-written"}


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str

    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


def command(*arguments):
    """Runs `python -m assay` in this process, which saves importing torch each time."""
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    stderr, status = io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["assay", *map(str, arguments)]),
        mock.patch.object(signal, "signal"),  # a command's handlers must not outlast it
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            runpy.run_module("assay", run_name="__main__")
        except SystemExit as end:
            status = end.code or 0
    return Finished(status, stdout.buffer.getvalue().decode(), stderr.getvalue())


@contextmanager
def serving(data):
    """Starts `assay serve` on loopback, and yields its address."""
    flags = ["--data", data, "--port", "0", "--target", "cpu", "--workers", "1", "--time-budget", "0"]
    with tempfile.NamedTemporaryFile("w") as log:
        server = subprocess.Popen([sys.executable, "-m", "assay", "serve", *flags], stderr=log)
        try:
            deadline = time.monotonic() + 180
            while not (found := re.search(r"Serving on (\S+)\n", said := Path(log.name).read_text())):
                assert server.poll() is None and time.monotonic() < deadline, said
                time.sleep(0.05)
            yield found[1]
        finally:
            server.terminate()
            server.wait(60)


def key_of(name):
    """The API key under that name in the stored database."""
    return f"assay_test-key-{name}"


def http_client(url, name=None):
    headers = {"Authorization": f"Bearer {key_of(name)}"} if name else {}
    return httpx.Client(base_url=url, headers=headers, timeout=180, trust_env=False)


def follow(http, submission):
    """Waits for the submission's end, and gives its events as (name, data).

    It parses as strictly as the released client, which knows no other line end and no other order of fields.
    """
    answer = http.get(f"/v1/submissions/{submission}/events")
    assert answer.headers["content-type"].startswith("text/event-stream"), answer.text
    frames = (frame.partition(b"\ndata: ") for frame in answer.content.split(b"\n\n")[:-1])
    names = {b"event: stage": "stage", b"event: end": "end"}
    return [(names[head], json.loads(data)) for head, _, data in frames if head in names]


def tensara_events(answer):
    assert answer.headers["content-type"].startswith("text/event-stream"), answer.text
    frames = answer.text.split("\n\n")[:-1]
    return [json.loads(frame.removeprefix("data: ")) for frame in frames if not frame.startswith(":")]


def read_json(path):
    return json.loads(Path(path).read_text())


def read_json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def key_paths(value, prefix=""):
    """Every key in a JSON value, such as `.workloads[].speedup.low`."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    if not isinstance(value, dict):
        return set()
    inner = (key_paths(item, f"{prefix}.{key}") for key, item in value.items() if key not in _VARYING)
    return {f"{prefix}.{key}" for key in value}.union(*inner)


def without_new_keys(current, released):
    """A later version may add keys. What is left without them must equal the released value."""
    if isinstance(current, dict) and isinstance(released, dict):
        return {key: without_new_keys(current[key], released[key]) for key in current if key in released}
    if isinstance(current, list) and isinstance(released, list) and len(current) == len(released):
        return list(map(without_new_keys, current, released))
    return current
