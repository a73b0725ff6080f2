"""Serves the workers' requests for builds, within limits, and keeps the record."""

import functools
import os
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import TypeAdapter

from assay.building.builder import Builder, Built, is_lasting
from assay.building.request import MAX_REQUEST_BYTES, BuildReport, BuildRequest
from assay.judging.protocol import codec
from assay.judging.protocol.orders import BuildReply
from assay.sandbox.channel import Channel, ChannelError, PeerLate
from assay.sandbox.pausing import on_wait, paused
from assay.sandbox.process_control import ProcessGroup
from assay.targets.lease import Lease, Poll

BUILD_TIMEOUT_S = 600.0
"""For all of one candidate's builds together."""
MAX_BUILDS = 64
_REQUEST = TypeAdapter(BuildRequest)

Prebuilt = dict[BuildRequest, Built]
"""Good on any machine with the same Python, torch and processor architecture."""


@functools.cache
def builder_for(cache_dir: Path, architecture: str | None) -> Builder:
    return Builder(cache_dir, cuda_arch=architecture)


class CompilerPauser:
    """For one thread. Nobody waits for it, since a build may itself be waiting for one that is paused."""

    def __init__(self, tick: Poll) -> None:
        self._tick = tick

    def active(self) -> AbstractContextManager[None]:
        return on_wait(self._give_way)

    def close(self) -> None:
        if "_lease" in vars(self):
            self._lease.close()

    @functools.cached_property
    def _lease(self) -> Lease:
        return Lease.open("cpu")

    def _give_way(self, groups: Sequence[int]) -> float:
        self._tick()
        if not self._lease.is_wanted():
            return 0.0
        start = time.monotonic()
        with paused([ProcessGroup(leader) for leader in groups]):
            self._lease.share(self._tick)
            self._lease.leave()
        return time.monotonic() - start


class BuildService:
    def __init__(
        self,
        builder: Builder,
        progress: Callable[[str], None],
        courtesy: CompilerPauser,
        prebuilt: Prebuilt | None = None,
    ) -> None:
        self.made = dict(prebuilt or {})
        self.courtesy = courtesy
        self.reports: list[BuildReport] = []
        self.fulfilled: dict[BuildRequest, None] = {}
        """The requests that were built, in order."""
        self.seconds = 0.0
        self.is_open = True
        """Closed during timing, where a compiler would slow the baseline down."""
        self.builder = builder
        self._progress = progress

    @property
    def built_cuda(self) -> bool:
        return any(request.with_cuda for request in self.fulfilled)

    @property
    def asked(self) -> Prebuilt:
        """Of what it has made or was given, those that a worker has wanted."""
        return {request: built for request, built in self.made.items() if built.report in self.reports}

    def serve(self, worker: Channel) -> bool:
        """False once the worker has gone, or has broken the protocol and gets no more builds."""
        try:
            frame = worker.receive(limit=MAX_REQUEST_BYTES, deadline=time.monotonic())
            frame.close()
            self._reply(worker, self._build(codec.parse(frame, _REQUEST)))
        except PeerLate:
            return True  # the rest of the request has yet to come
        except ChannelError:
            worker.hang_up()
            return False
        return len(self.reports) <= MAX_BUILDS

    def _build(self, request: BuildRequest) -> Built:
        if self.is_open and (earlier := self.made.get(request)) and earlier.report in self.reports:
            return earlier  # another attempt has paid for it
        remaining_s = BUILD_TIMEOUT_S - sum(report.seconds for report in self.reports)
        if not self.is_open or len(self.reports) >= MAX_BUILDS or remaining_s <= 0:
            limits = f"at most {MAX_BUILDS} builds and {BUILD_TIMEOUT_S:.0f} s, and none during timed calls"
            built = Built(BuildReport(name=request.name, status="compile_error", log=f"error: {limits}"), ())
        else:
            built = self.made.get(request) or self._make(request, remaining_s)
        self.reports.append(built.report)
        if built.report.status == "built":
            self.fulfilled[request] = None
        return built

    def _make(self, request: BuildRequest, timeout_s: float) -> Built:
        self._progress(f"Building {request.name}")
        start = time.monotonic()
        with self.courtesy.active():
            built = self.builder.build(request, timeout_s=timeout_s, progress=self._progress)
            if built.report.status == "compile_error" and not is_lasting(built.report):
                remaining_s = max(timeout_s - built.report.seconds, 1.0)
                built = self.builder.build(request, timeout_s=remaining_s, progress=self._progress)
        self.seconds += time.monotonic() - start
        if is_lasting(built.report) or built.report.status == "timeout":
            self.made[request] = built
        return built

    def _reply(self, worker: Channel, built: Built) -> None:
        descriptors = [os.memfd_create("assay-library") for _ in built.libraries]
        try:
            for descriptor, (_, content) in zip(descriptors, built.libraries, strict=True):
                with os.fdopen(descriptor, "wb", closefd=False) as file:
                    file.write(content)
                    file.seek(0)
            reply = BuildReply(report=built.report, libraries=tuple(name for name, _ in built.libraries))
            codec.send(worker, reply, descriptors, deadline=time.monotonic() + 5)
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
