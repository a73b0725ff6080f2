"""Judges many jobs on this machine's cores and GPUs: builds run ahead, and executors take what is ready."""

import atexit
import math
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from assay.context import Cancelled, RunContext
from assay.errors import ProblemError, UsageError
from assay.judging.coordinator.build_service import DryRunLink, Prebuilt
from assay.judging.coordinator.devices import Devices, FairShare
from assay.judging.coordinator.evaluate import reach_verdict, start_servers
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.pool import Affinity, Pool
from assay.judging.coordinator.prebuild import dry_run, gpu_for_dry_run, may_build, prebuild
from assay.judging.job import Job
from assay.judging.protocol.worker import Failed
from assay.judging.scheduler import JobHandle
from assay.problem import Problem
from assay.verdict import Verdict

UNTRUSTED_LIMIT_S = 1800.0
"""For a verdict on an untrusted problem, whose referee could go on reporting progress for ever."""
_IDLE_S = 600.0
_UNTRUSTED_IDLE_S = 2.0  # the problem may have left a thread or a process running


@dataclass
class _SameAnswers(Affinity):
    """Jobs of one problem and seed share the reference's work."""

    seed: str
    problem: Problem
    unfinished: dict[Future[Verdict], Job] = field(compare=False)
    idle_s: float | None

    def on_idle(self, executor: Executor, context: RunContext) -> None:
        """An idle executor gives its memory back, unless more work of its untrusted owner is on the way."""
        owner = executor.untrusted_owner
        if owner is None or all(job.untrusted_owner != owner for job in self.unfinished.copy().values()):
            executor.shutdown(context)


class LocalScheduler:
    """Thread-safe. Threads and processes start as the work calls for them."""

    def __init__(
        self, target: str = "auto", *, workers: int | None = None, gpu: int | None = None, pools: int = 1
    ) -> None:
        """`workers` bounds the verdicts in progress on each device. `gpu` picks one of the visible GPUs.

        `pools` counts the schedulers that share this machine's cores, this one among them.
        """
        context = RunContext()
        start_servers(context)
        self.devices = Devices.choose(target, gpu=gpu)
        self.target = self.devices.target
        self.device_names = sorted({gpu.name for gpu in self.devices.gpus})
        share = self._share = FairShare(self.devices, workers, pools)
        self.max_in_flight = 4 * (len(share.executors) + share.builders)
        self._executors = Pool(share.executors, context, share.allows_executor)
        self._builders = Pool([None] * share.builders, context, share.allows_builder)
        self._unfinished: dict[Future[Verdict], Job] = {}
        atexit.register(self.close)

    def submit(
        self, job: Job, prebuilt: Prebuilt | None = None, *, handle: JobHandle | None = None
    ) -> Future[Verdict]:
        """Returns at once. Jobs of one problem and seed that are submitted together share work."""
        if self._executors.closed.is_set():
            raise UsageError("The judge has been closed.")
        self._share.note_work()
        future: Future[Verdict] = Future()
        link = DryRunLink()
        self._unfinished[future] = job
        future.add_done_callback(self._unfinished.pop)

        def build(_: Executor, context: RunContext) -> None:
            nonlocal prebuilt
            if not future.cancelled():  # if this fails, the verdict meets the same trouble and reports it
                context.progress("Building")
                prebuilt = prebuild(job, self.devices.architecture, context)

        def judge(executor: Executor, context: RunContext) -> Verdict:
            self._share.note_work()
            fits = executor.architecture == self.devices.architecture
            return _judge(job, executor, self.devices, context, prebuilt if fits else None, link)

        def enqueue(_: object = None) -> None:
            idle_s = _IDLE_S if job.untrusted_owner is None else _UNTRUSTED_IDLE_S
            affinity = _SameAnswers(job.seed, job.problem, self._unfinished, idle_s)
            self._executors.submit(judge, affinity, handle, future)

        compiling = self._start_dry_run(job, link, future, handle)
        if prebuilt is None and may_build(job) and not self.devices.unsupported_reason:
            self._builders.submit(build, Affinity(), handle).add_done_callback(enqueue)
        elif compiling and not self._executors.has_idle_executor():
            compiling.add_done_callback(enqueue)
        else:
            enqueue()
        return future

    def _start_dry_run(
        self, job: Job, link: DryRunLink, verdict: Future[Verdict], handle: JobHandle | None
    ) -> Future[Failed | None] | None:
        if not (gpu := gpu_for_dry_run(job, self.devices)):
            return None
        is_judged = threading.Event()
        verdict.add_done_callback(lambda _: is_judged.set())
        return self._builders.submit(
            lambda _, context: dry_run(job, gpu, context.until(is_judged), link), Affinity(), handle
        )

    def close(self) -> None:
        """Cancels what is unfinished, and returns once no process is left."""
        atexit.unregister(self.close)
        self._executors.close()  # first, so that it takes nothing from the builders
        self._builders.close()
        self._share.close()


def _judge(
    job: Job,
    executor: Executor,
    devices: Devices,
    context: RunContext,
    prebuilt: Prebuilt | None,
    link: DryRunLink,
) -> Verdict:
    deadline = math.inf if job.untrusted_owner is None else time.monotonic() + UNTRUSTED_LIMIT_S

    def check_cancelled() -> None:
        context.check_cancelled()
        if time.monotonic() > deadline:
            raise Cancelled

    try:
        return reach_verdict(
            job, executor, devices, replace(context, check_cancelled=check_cancelled), prebuilt, link
        )
    except Cancelled:
        context.check_cancelled()
        raise ProblemError(f"The verdict took more than {UNTRUSTED_LIMIT_S:g} s.") from None
