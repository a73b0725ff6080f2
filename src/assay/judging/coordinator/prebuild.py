"""Makes a candidate's builds before it gets a device, on this machine or on another."""

import time
from contextlib import suppress

from assay.context import RunContext
from assay.judging.coordinator.build_service import (
    BuildService,
    Prebuilt,
    builder_for,
    pause_compilers_while_timing,
)
from assay.judging.coordinator.executor import launch_worker
from assay.judging.job import Job
from assay.judging.protocol import codec
from assay.judging.protocol.referee import AttemptSpec
from assay.judging.protocol.worker import REPLY, Failed
from assay.sandbox.channel import ChannelError
from assay.sandbox.pausing import wait_with_hook

LOADING_LIMIT_S = 20.0  # a file that takes longer makes its builds during its verdict
_NO_SECRET = "00" * 16


def may_build(job: Job) -> bool:
    """Only a guess, to save a process: a build that it misses is made during the verdict."""
    if job.is_c_function:
        return False
    texts = job.candidate.text, *job.candidate.companions.values(), job.problem.source.text
    return job.candidate.is_compiled or any("cpp_extension" in text for text in texts)


def prebuild(job: Job, architecture: str | None, context: RunContext) -> Prebuilt:
    """`architecture` is that of the GPU which will judge, such as "9.0". This machine needs none."""
    spec = job.spec("cpu").model_copy(update={"secret": _NO_SECRET})
    builds = BuildService(builder_for(context.cache_dir, architecture), context)
    load_without_device(spec, builds, min(job.options.timeout or LOADING_LIMIT_S, LOADING_LIMIT_S))
    return builds.made


def load_without_device(spec: AttemptSpec, builds: BuildService, limit_s: float) -> Failed | None:
    """Runs the candidate's file and its constructor in a sandbox. Returns the error that they raise."""
    worker = launch_worker(builds.context.cache_dir, None)
    channel = worker.referee_channel
    assert channel
    load = spec.load_request("candidate").model_copy(update={"target": "cpu", "build_only": True})
    try:
        group = worker.process.group
        with pause_compilers_while_timing(builds.context), suppress(ChannelError):
            deadline = time.monotonic() + limit_s
            codec.send(channel, load, deadline=deadline)
            while time.monotonic() < deadline:
                ready, deadline = wait_with_hook([channel, worker.channel], group, deadline)
                if channel in ready:
                    reply = codec.receive(channel, REPLY, deadline=deadline)
                    return reply if isinstance(reply, Failed) else None
                built_s = builds.seconds
                if ready and not builds.serve(worker.channel):
                    break
                deadline += builds.seconds - built_s
        return None
    finally:
        worker.end()
