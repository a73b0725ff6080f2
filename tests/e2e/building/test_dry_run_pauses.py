"""A dry run is the candidate's code, so it must stand still while that candidate is timed."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support.judging import RELU, descendants
from support.servers import wait_until

from assay.context import RunContext
from assay.judging.coordinator import prebuild
from assay.judging.coordinator.build_service import DryRunLink
from assay.judging.job import Job
from assay.judging.options import Options
from assay.targets.gpus import Gpu

# Takes the worker's place, since the real one needs Triton.
HOSTILE = """
import ctypes, gc, json, time
gc.unfreeze()
worker = next(each for each in gc.get_objects() if type(each).__name__ == "Worker")
{send}
time.sleep(0.3)
ctypes.CDLL(None).prctl(15, b"busy-dry-run")
while True: time.sleep(0.01)
"""
ENDLESS = "consteval int f() { while (true) {} return 0; } int g() { return f(); }"
BUILD = {
    "name": "endless",
    "kind": "plain",
    "units": ["a.cpp"],
    "files": [{"path": "a.cpp", "text": ENDLESS}],
    "cflags": ["-std=c++20", "-fconstexpr-loop-limit=2000000000", "-fconstexpr-ops-limit=99999999999"],
}


def states():
    ours = descendants()
    found = psutil.process_iter(["name", "status"])
    return {each.info["status"] for each in found if each.pid in ours and each.info["name"] == "busy-dry-run"}


@pytest.mark.parametrize(
    "send",
    ["", "worker._referee._socket.send(b'1')", f"worker._coordinator.send(json.dumps({BUILD}).encode())"],
    ids=["nothing", "part of a reply", "a request for a build"],
)
def test_it_is_stopped_or_ended_whatever_it_has_sent(monkeypatch, send):
    launch = prebuild.launch_worker
    monkeypatch.setattr(
        prebuild, "launch_worker", lambda cache_dir, gpu, view, _: launch(cache_dir, gpu, view)
    )
    monkeypatch.setattr(
        prebuild, "DryRun", lambda load, **_: load.model_copy(update={"target": "cpu", "build_only": True})
    )
    job = Job.from_text(RELU, HOSTILE.format(send=send), Options.of(target="cuda"))
    link, is_over = DryRunLink(), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(
            prebuild.dry_run, job, Gpu("", "", "9.0", True), RunContext().until(is_over), link
        )
        try:
            wait_until(lambda: states() or run.done(), 60)
            link.is_timed = True
            wait_until(lambda: states() <= {psutil.STATUS_STOPPED}, 10)
            assert (run.done() and run.result() is None) == ("endless" in send)
        finally:
            is_over.set()
