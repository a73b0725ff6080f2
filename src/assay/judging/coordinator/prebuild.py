"""Makes a candidate's builds before it gets a device, on this machine or on another."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from assay.building.jit import steps
from assay.context import RunContext
from assay.judging.coordinator.build_service import (
    BuildService,
    DryRunLink,
    Prebuilt,
    builder_for,
    pause_compilers_while_timing,
)
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.executor import Launched, launch_worker
from assay.judging.fork_server import compile_dry_run_imports
from assay.judging.job import Job
from assay.judging.protocol import codec
from assay.judging.protocol.referee import AttemptSpec
from assay.judging.protocol.worker import REPLY, DryRun, Failed, Load
from assay.languages import with_dry_run
from assay.sandbox.channel import ChannelError, PeerLate
from assay.sandbox.pausing import wait_with_hook
from assay.targets.gpus import Gpu, multiprocessor_count

LOADING_LIMIT_S = 20.0  # a file that takes longer makes its builds during its verdict
_DRY_RUN_LIMIT_S = 60.0  # with its compiling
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


def gpu_for_dry_run(job: Job, devices: Devices) -> Gpu | None:
    """None unless a dry run seems worthwhile. An extension would be given addresses that hold nothing."""
    if job.is_c_function or may_build(job) or devices.target != "cuda":
        return None
    return devices.first_gpu if _languages(job) else None


def _languages(job: Job) -> list[str]:
    return with_dry_run([job.candidate.text, *job.candidate.companions.values()])


def dry_run(job: Job, gpu: Gpu, context: RunContext, link: DryRunLink) -> Failed | None:
    """Fills the cache with the kernels that the candidate will launch. Returns the error that it meets."""
    context.check_cancelled()
    for language in (languages := _languages(job)):
        steps.warm_up(language)
        compile_dry_run_imports(context.cache_dir, language)
    spec = job.spec("cuda").model_copy(update={"secret": _NO_SECRET})
    # While an extension was built, nobody would stop the worker for its verdict's timing.
    builds = BuildService(builder_for(context.cache_dir, gpu.architecture), context, link=link, most_builds=0)
    worker = launch_worker(context.cache_dir, None, spec.view("candidate"), "dry_run")
    request = DryRun(
        load=spec.load_request("candidate"),
        languages=tuple(languages),
        architecture=gpu.architecture,
        multiprocessors=multiprocessor_count(gpu),
    )
    failed = _await_outcome(worker, request, builds, _DRY_RUN_LIMIT_S)
    link.has_compile_error = failed is not None and failed.status == "compile_error"
    return failed


@contextmanager
def dry_run_alongside(job: Job, devices: Devices, context: RunContext) -> Iterator[DryRunLink]:
    """For a lone verdict, whose later kernels then compile while it starts and checks the first."""
    link, is_over = DryRunLink(), threading.Event()
    with ThreadPoolExecutor(1, "assay") as thread:
        if gpu := gpu_for_dry_run(job, devices):
            thread.submit(dry_run, job, gpu, context.until(is_over), link)
        try:
            yield link
        finally:
            is_over.set()


def load_without_device(spec: AttemptSpec, builds: BuildService, limit_s: float) -> Failed | None:
    """Runs the candidate's file and its constructor in a sandbox. Returns the error that they raise."""
    load = spec.load_request("candidate").model_copy(update={"target": "cpu", "build_only": True})
    return _await_outcome(launch_worker(builds.context.cache_dir, None, load.view), load, builds, limit_s)


def _await_outcome(
    worker: Launched, request: Load | DryRun, builds: BuildService, limit_s: float
) -> Failed | None:
    channel = worker.referee_channel
    assert channel
    try:
        group = worker.process.group
        with pause_compilers_while_timing(builds.context, builds.link), suppress(ChannelError):
            deadline = time.monotonic() + limit_s
            codec.send(channel, request, deadline=deadline)
            while time.monotonic() < deadline:
                ready, deadline = wait_with_hook([channel, worker.channel], group, deadline)
                if channel in ready:
                    with suppress(PeerLate):  # the rest is awaited above, where the worker can be paused
                        reply = codec.receive(channel, REPLY, deadline=time.monotonic())
                        return reply if isinstance(reply, Failed) else None
                built_s = builds.seconds
                if worker.channel in ready and not builds.serve(worker.channel):
                    break
                deadline += builds.seconds - built_s
        return None
    finally:
        worker.end()
