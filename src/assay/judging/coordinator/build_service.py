"""Serves the workers' requests for builds, within limits, and keeps the record."""

import functools
import os
import stat
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from assay.building.builder import Builder, Built, is_lasting
from assay.building.jit import steps
from assay.building.jit.clock import JitClock
from assay.building.request import (
    MAX_REQUEST_BYTES,
    BuildReport,
    BuildRequest,
    JitActivity,
    JitNotice,
    StepRequest,
)
from assay.context import Cancelled, RunContext
from assay.errors import MachineError
from assay.judging.coordinator.executor import Launched
from assay.judging.protocol import codec
from assay.judging.protocol.worker import BUILD_MESSAGE, BuildReply
from assay.memory.files import memory_file
from assay.sandbox.channel import Channel, ChannelError, PeerLate
from assay.sandbox.pausing import POLL_S, on_wait, paused
from assay.sandbox.process_control import ProcessGroup
from assay.targets.lease import Lease

BUILD_TIMEOUT_S = 600.0
"""For all of one candidate's builds together, with the compilers and autotuners in its own process."""
MAX_BUILDS = 64
MAX_NOTICES = 100_000
_MOST_STEPS_AT_ONCE = 16

Prebuilt = dict[BuildRequest, Built]
"""Good on any machine with the same Python, torch and processor architecture."""


@dataclass
class DryRunLink:
    """What a verdict and its candidate's dry run, which may still be under way, know of each other."""

    is_timed: bool = False
    """Nothing of the candidate's may compile meanwhile, since that would slow the baseline down."""
    has_compile_error: bool = False


@functools.cache
def builder_for(cache_dir: Path, architecture: str | None) -> Builder:
    return Builder(cache_dir, cuda_arch=architecture)


@contextmanager
def pause_compilers_while_timing(context: RunContext, link: DryRunLink | None = None) -> Iterator[None]:
    """Stops the processes that this thread waits for, while any verdict is timed on this machine's CPU.

    They also stop while the `link`'s own verdict is timed on a GPU.
    Nobody waits for them to stop, since one build may be waiting for another that is paused.
    """

    @functools.cache
    def lease() -> Lease:
        return stack.enter_context(closing(Lease.open("cpu")))

    def pause_if_wanted(groups: Sequence[int]) -> float:
        context.check_cancelled()
        if not (lease().is_wanted() or (link and link.is_timed)):
            return 0.0
        start = time.monotonic()
        with paused([ProcessGroup(leader) for leader in groups]):
            lease().share(context.check_cancelled)
            lease().leave()
            while link and link.is_timed:
                context.check_cancelled()
                time.sleep(POLL_S)
        return time.monotonic() - start

    with ExitStack() as stack, on_wait(pause_if_wanted):
        yield


class BuildService:
    """For one candidate, over all of its attempts."""

    def __init__(
        self,
        builder: Builder,
        context: RunContext,
        prebuilt: Prebuilt | None = None,
        link: DryRunLink | None = None,
        most_builds: int = MAX_BUILDS,
    ) -> None:
        self._most_builds = most_builds
        self.link = link or DryRunLink()
        self.builder = builder
        self.context = context
        self.made = dict(prebuilt or {})
        self.reports: list[BuildReport] = []
        self.fulfilled: dict[BuildRequest, None] = {}
        """The requests that were built, in order."""
        self._compilers_s = self._jit_s = 0.0
        self._notices = 0
        self._free_steps = threading.Semaphore(_MOST_STEPS_AT_ONCE)
        self._candidate: Channel | None = None
        self._jit_clock = JitClock(lambda: True)

    @property
    def is_open(self) -> bool:
        return not self.link.is_timed

    @property
    def is_in_jit(self) -> bool:
        return self._jit_clock.activity != "running"

    @property
    def seconds(self) -> float:
        return self._compilers_s + self._jit_s

    @property
    def remaining_s(self) -> float:
        return BUILD_TIMEOUT_S - sum(report.seconds for report in self.reports) - self._jit_clock.seconds

    @property
    def built_cuda(self) -> bool:
        return any(request.with_cuda for request in self.fulfilled)

    @property
    def has_failure(self) -> bool:
        """Among those that it has made or was given."""
        return any(each.report.status == "compile_error" for each in self.made.values())

    @property
    def requested(self) -> Prebuilt:
        """Of what it has made or was given, those that a worker has wanted."""
        return {request: built for request, built in self.made.items() if built.report in self.reports}

    @property
    def missing_tool(self) -> str:
        return next((report.log for report in self.reports if report.status == "unavailable"), "")

    def watch(self, candidate: Launched) -> None:
        """From now on, this worker's own compilers count. Each attempt's worker has to compile anew."""
        if candidate.channel is not self._candidate:
            self._candidate, self._notices = candidate.channel, 0
            self._jit_clock = JitClock(
                lambda: ProcessGroup(candidate.process.group).is_stopped(),
                lambda: time.monotonic() - self._compilers_s,
            )

    def count_jit_time(self, activity: JitActivity | None = None) -> None:
        self._jit_s += self._jit_clock.advance(self.remaining_s if self.is_open else 0.0, activity)

    def serve(self, worker: Channel) -> bool:
        """False once the worker has gone, or has broken the protocol and gets no more builds."""
        try:
            frame = worker.receive(limit=MAX_REQUEST_BYTES, deadline=time.monotonic())
            with closing(frame):
                message = codec.parse(frame, BUILD_MESSAGE)
                if isinstance(message, StepRequest) and frame.descriptors:
                    self._start_step(message, frame.descriptors[0])
            if isinstance(message, BuildRequest):
                _reply(worker, self._build(message))
            elif isinstance(message, JitNotice) and worker is self._candidate:
                self._notices += 1
                self.count_jit_time(message.activity)
        except PeerLate:
            return True  # the rest of the request has yet to come
        except ChannelError:
            worker.hang_up()
            return False
        return len(self.reports) <= self._most_builds and self._notices <= MAX_NOTICES

    def _start_step(self, request: StepRequest, descriptor: int) -> None:
        """A worker that gets no result takes the step itself."""
        is_wanted = self.is_open and self.remaining_s > 0 and stat.S_ISSOCK(os.fstat(descriptor).st_mode)
        if is_wanted and self._free_steps.acquire(blocking=False):
            arguments = request, Channel(os.dup(descriptor))
            threading.Thread(target=self._take_step, args=arguments, name="assay", daemon=True).start()

    def _take_step(self, request: StepRequest, asker: Channel) -> None:
        with closing(asker), suppress(Cancelled, ChannelError, MachineError, OSError):
            try:
                with pause_compilers_while_timing(self.context, self.link):
                    result = steps.take(request, self.builder.cache, asker, self.remaining_s)
            finally:
                self._free_steps.release()
            if result:
                with _in_memory([result]) as descriptors:
                    asker.send(b"", descriptors, deadline=time.monotonic())

    def _build(self, request: BuildRequest) -> Built:
        if self.is_open and (earlier := self.made.get(request)) and earlier.report in self.reports:
            return earlier  # it was counted in another attempt
        remaining_s = self.remaining_s
        if not self.is_open or len(self.reports) >= self._most_builds or remaining_s <= 0:
            limits = (
                f"at most {self._most_builds} builds and {BUILD_TIMEOUT_S:.0f} s, and none during timed calls"
            )
            built = Built(BuildReport(name=request.name, status="compile_error", log=f"error: {limits}"), ())
        else:
            built = self.made.get(request) or self._make(request, remaining_s)
        self.reports.append(built.report)
        if built.report.status == "built":
            self.fulfilled[request] = None
        return built

    def _make(self, request: BuildRequest, timeout_s: float) -> Built:
        start, progress = time.monotonic(), self.context.progress
        progress(f"Building {request.name}")
        with pause_compilers_while_timing(self.context):
            built = self.builder.build(request, timeout_s=timeout_s, progress=progress)
            if built.report.status == "compile_error" and not is_lasting(built.report):
                remaining_s = max(timeout_s - built.report.seconds, 1.0)
                built = self.builder.build(request, timeout_s=remaining_s, progress=progress)
        self._compilers_s += time.monotonic() - start
        if is_lasting(built.report) or built.report.status == "timeout":
            self.made[request] = built
        return built


def _reply(worker: Channel, built: Built) -> None:
    reply = BuildReply(report=built.report, libraries=tuple(name for name, _ in built.libraries))
    with _in_memory([content for _, content in built.libraries]) as descriptors:
        codec.send(worker, reply, descriptors, deadline=time.monotonic() + 5)


@contextmanager
def _in_memory(contents: Sequence[bytes]) -> Iterator[list[int]]:
    """As descriptors, which even a stopped worker can be sent."""
    with ExitStack() as stack:
        files = [stack.enter_context(os.fdopen(memory_file("assay-build"), "wb")) for _ in contents]
        for file, content in zip(files, contents, strict=True):
            file.write(content)
            file.seek(0)
        yield [file.fileno() for file in files]
