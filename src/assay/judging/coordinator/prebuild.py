"""Makes a candidate's builds before it gets a device, on this machine or on another."""

import time
from contextlib import closing, suppress

from assay.building.cache import default_cache_dir
from assay.formats import FORMATS
from assay.judging.coordinator.build_service import BuildService, CompilerPauser, Prebuilt, builder_for
from assay.judging.coordinator.case import Case
from assay.judging.coordinator.launching import launch_worker
from assay.judging.job import Job
from assay.judging.protocol import codec, orders
from assay.judging.protocol.orders import Outcome, referee_options
from assay.sandbox.channel import ChannelError
from assay.sandbox.pausing import wait_with_hook
from assay.targets.lease import Poll

_LOADING_LIMIT_S = 20.0  # a file that takes longer makes its builds during its verdict
_NO_SECRET = "00" * 16


def may_build(job: Job) -> bool:
    """Only a guess, to save a process: a build that it misses is made during the verdict."""
    if job.is_c_function:
        return False
    texts = job.candidate.text, *job.candidate.companions.values(), job.problem.source.text
    return job.candidate.is_compiled or any("cpp_extension" in text for text in texts)


def build_ahead(job: Job, architecture: str | None, tick: Poll = lambda: None) -> Prebuilt:
    """`architecture` is that of the GPU which will judge, such as "9.0". This machine needs none."""
    cache_dir = default_cache_dir()
    options = referee_options(job.options.with_target("cpu"))
    case = Case(job.problem, job.candidate, options, _NO_SECRET, None, cache_dir)
    with closing(CompilerPauser(tick)) as courtesy:
        desk = BuildService(builder_for(cache_dir, architecture), lambda _: None, courtesy)
        load_without_device(case, desk, min(options.timeout_s or _LOADING_LIMIT_S, _LOADING_LIMIT_S))
    return desk.made


def load_without_device(case: Case, desk: BuildService, limit_s: float) -> Outcome | None:
    """Runs the candidate's file and its constructor in a sandbox. None if they crash or take too long."""
    worker = launch_worker(case.cache_dir, None)
    line = worker.line
    assert line
    load = orders.Load(
        problem=FORMATS[case.problem.format].for_candidate(case.problem) if case.candidate else case.problem,
        candidate=case.candidate,
        target="cpu",
        strict=case.options.rules == "strict",
        recipe=case.recipe,
        build_only=True,
    )
    try:
        group = worker.process.group
        with desk.courtesy.active(), suppress(ChannelError):
            deadline = time.monotonic() + limit_s
            codec.send(line, load, deadline=deadline)
            while time.monotonic() < deadline:
                ready, deadline = wait_with_hook([line, worker.home], group, deadline)
                if line in ready:
                    return codec.receive(line, orders.BUILT_AHEAD, deadline=deadline).outcome()
                built_s = desk.seconds
                if ready and not desk.serve(worker.home):
                    break
                deadline += desk.seconds - built_s
        return None
    finally:
        worker.end()
