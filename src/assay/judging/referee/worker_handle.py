"""The referee's hold on one worker, which is kept stopped except while it answers a request."""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, TypeVar

import torch

from assay.judging.protocol import codec, messages
from assay.judging.protocol.messages import Constructed, Done, Failed, Rested, Returned
from assay.judging.protocol.orders import Load, Role
from assay.judging.referee.device_sharing import Manners
from assay.judging.referee.errors import WorkerFault, WorkerVanished
from assay.memory import blocks
from assay.memory.arena import Arena
from assay.memory.outputs import Importer
from assay.memory.records import OutputLocation
from assay.sandbox import pausing
from assay.sandbox.channel import MAX_DESCRIPTORS, BadFrame, Channel, ChannelError, Frame, PeerGone, PeerLate
from assay.sandbox.process_control import ProcessControl
from assay.verdict import Status

_BUILDS_ASKED_EVERY_S = 2.0
_TRACEBACK_S = 0.05

Expected = TypeVar("Expected", Constructed, Returned, Done, Rested)


class Side:
    def __init__(self, role: Role, channel: Channel, hold: ProcessControl) -> None:
        self.role = role
        self.hold = hold
        self.is_running = False
        self.arena: Arena | None = None
        self._channel = channel
        self._importer: Importer | None = None
        self._is_loaded = self._is_broken = False

    def load(
        self, job: Load, manners: Manners, limit_s: float, device: torch.device, heap_bytes: int
    ) -> None:
        """Returns at once. A candidate's limit is for all its turns, a trusted worker's for each."""
        self.limit_s = limit_s
        self.used_s = self.longest_turn_s = self._credited_s = 0.0
        self._manners = manners
        self._first: Constructed | None = None
        self._is_loaded, self.arena = True, None
        self._resume()
        self._send(job)
        if self._importer is None:
            heap = blocks.create(device, heap_bytes) if device.type == "cpu" else None
            self._importer = Importer(device, heap)
            if heap:
                self.share([heap])

    def await_instance(self) -> Constructed:
        """For the one that it makes as it loads."""
        if self._first is None:
            with self._protocol():
                frame, _ = self._await_reply()
            self._first = self.interpret(frame, Constructed)
        return self._first

    def rest(self) -> bool:
        """Makes it ready to load other code. Returns whether the last has marked it."""
        if self._is_broken:
            raise WorkerVanished(self.role)
        if not self._is_loaded:
            return False
        self.await_instance()
        self._is_loaded = False
        if self._importer:
            self._importer.release(keep_heap=True)
        return self.ask(messages.Rest(), Rested).marked

    def dismiss(self) -> None:
        """The process stays, for the coordinator to end: it may have yet to say how it died."""
        if self._importer:
            self._importer.release(keep_heap=False)
        self._channel.close()
        self.hold.release()

    def share(self, memory: Sequence[blocks.Block]) -> None:
        for first in range(0, len(memory), MAX_DESCRIPTORS):
            batch = memory[first : first + MAX_DESCRIPTORS]
            descriptors = [block.export() for block in batch]
            try:
                self._send(messages.Share(sizes=tuple(block.size for block in batch)), descriptors)
            finally:
                Frame(b"", tuple(descriptors)).close()

    def ask(self, request: messages.Request, expected: type[Expected]) -> Expected:
        self._resume()  # first, since a long request may not fit into the socket
        return self.interpret(self.exchange(request)[0], expected)

    def exchange(self, request: messages.Request) -> tuple[Frame, int]:
        """The reply as it came, and the nanoseconds for which the worker was allowed to run."""
        self._send(request)
        with self._protocol():
            return self._await_reply()

    def interpret(self, frame: Frame, expected: type[Expected]) -> Expected:
        with self._protocol():
            try:
                reply = codec.parse(frame, messages.REPLY)
                if isinstance(reply, Returned) and self._importer:
                    self._importer.update(reply.mappings, frame.descriptors)
            finally:
                frame.close()
            if isinstance(reply, Failed):
                self._is_broken |= reply.fatal or self._first is None
                raise WorkerFault(
                    self.role,
                    Status(reply.status),
                    reply.reason,
                    detail=reply.detail,
                    wanted_gpu=reply.wanted_gpu,
                    fatal=reply.fatal,
                )
            if not isinstance(reply, expected):
                raise BadFrame("a reply to a question that nobody asked")
        return reply

    def view(self, places: Sequence[OutputLocation], arena: Arena) -> dict[str, torch.Tensor]:
        """One call's outputs, where the worker says that they lie."""
        assert self._importer
        with self._protocol():
            return {place.name: self._importer.view(place, arena) for place in places}

    def run_calibration(self, kind: Literal["kernels", "long_kernel"], count: int) -> float:
        return sum(self.ask(messages.Calibrate(kind=kind, count=count), Done).samples_ns)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def violation(self, what: str) -> WorkerFault:
        return WorkerFault(self.role, Status.RULE_VIOLATION, f"The process sent {what}.", fatal=True)

    def _send(self, request: messages.Request, descriptors: Sequence[int] = ()) -> None:
        with self._protocol():
            codec.send(self._channel, request, descriptors, deadline=time.monotonic() + self.limit_s)

    def _await_reply(self) -> tuple[Frame, int]:
        if self.role != "candidate":
            self.used_s = 0.0
        before_s = self.used_s
        since = self._own_time()
        start_ns = time.perf_counter_ns()
        self._resume()
        try:
            frame = self._receive(since)
        finally:
            self._signal(signal.SIGSTOP)  # before the clock is read, or it could work on unpaid
            elapsed_ns = time.perf_counter_ns() - start_ns
            self.is_running = False
            turn_s = self._own_time() - since
            self.used_s += turn_s
            self.longest_turn_s = max(self.longest_turn_s, self.used_s - before_s)
        return frame, elapsed_ns if self._manners.is_exclusive else round(turn_s * 1e9)

    def _own_time(self) -> float:
        """A clock that stands still while other verdicts have the device."""
        return time.monotonic() - self._manners.waited_s

    def _receive(self, since: float) -> Frame:
        manners, asked = self._manners, since
        while True:
            remaining_s = self.limit_s - self.used_s - (self._own_time() - since)
            wait_s = min(remaining_s, _BUILDS_ASKED_EVERY_S if manners.is_exclusive else pausing.POLL_S)
            with suppress(PeerLate):
                return self._channel.receive(
                    limit=messages.MAX_REPLY_BYTES, deadline=time.monotonic() + wait_s
                )
            manners.give_way()
            if wait_s == remaining_s or self._own_time() - asked >= _BUILDS_ASKED_EVERY_S:
                waited_s = manners.waited_s
                built_s = manners.build_seconds()
                # A wait during the build must not be credited twice.
                self.used_s -= max(0.0, built_s - self._credited_s - (manners.waited_s - waited_s))
                self._credited_s, asked = built_s, self._own_time()
                if self.used_s + asked - since >= self.limit_s:
                    raise PeerLate

    @contextmanager
    def _protocol(self) -> Iterator[None]:
        try:
            yield
        except (ChannelError, blocks.BadBlock) as error:
            self._is_broken = True
            raise self._fault(error) from None

    def _fault(self, error: ChannelError | blocks.BadBlock) -> WorkerFault:
        if isinstance(error, PeerGone):
            self._signal(signal.SIGCONT)  # so that it can finish dying, and leave its exit status
            return WorkerVanished(self.role)
        if isinstance(error, PeerLate):
            self._print_traceback()
            reason = f"It was still running after {self.limit_s:.3g} s."
            return WorkerFault(self.role, Status.TIMEOUT, reason, fatal=True)
        if isinstance(error, blocks.BadBlock):
            return self.violation(f"a place for its output that is not real: {error}")
        return self.violation(str(error))

    def _print_traceback(self) -> None:
        self._signal(signal.SIGUSR1)
        self._signal(signal.SIGCONT)
        time.sleep(_TRACEBACK_S)
        self._signal(signal.SIGSTOP)

    def _resume(self) -> None:
        self.is_running = True
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        self.hold.signal(number)
