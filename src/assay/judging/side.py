"""The referee's hold on one worker, which is kept stopped except while it answers a request."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal, TypeVar

import torch

from assay.judging import messages, wire
from assay.judging.faults import WorkerFault, WorkerVanished
from assay.judging.messages import Constructed, Done, Failed, Returned
from assay.judging.orders import Role
from assay.memory import blocks
from assay.memory.arena import Arena
from assay.memory.outputs import Importer, Place
from assay.sandbox.channel import MAX_DESCRIPTORS, BadFrame, Channel, Frame, PeerGone, PeerLate
from assay.verdict import Status

_HEARTBEAT_S = 2.0

Expected = TypeVar("Expected", Constructed, Returned, Done)


class Side:
    def __init__(
        self, role: Role, channel: Channel, group: int, limit_s: float, build_seconds: Callable[[], float]
    ) -> None:
        """A candidate's limit is for all its running time, a trusted worker's for each request."""
        self.role = role
        self.limit_s = limit_s
        self.used_s = 0.0
        self._channel = channel
        self._group = group
        self._build_seconds = build_seconds
        self._credited_s = 0.0

    def start(self, device: torch.device, host_heap_bytes: int) -> None:
        heap = blocks.create(device, host_heap_bytes) if device.type == "cpu" else None
        self._importer = Importer(device, heap)
        if heap:
            self.share([heap])

    def await_instance(self) -> Constructed:
        """For the first one, which the worker makes unasked."""
        with self._protocol():
            frame, _ = self._await_reply()
        return self.interpret(frame, Constructed)

    def share(self, memory: Sequence[blocks.Block]) -> None:
        for first in range(0, len(memory), MAX_DESCRIPTORS):
            batch = memory[first : first + MAX_DESCRIPTORS]
            descriptors = [block.export() for block in batch]
            try:
                self._send(messages.Share(sizes=tuple(block.size for block in batch)), descriptors)
            finally:
                Frame(b"", tuple(descriptors)).close()

    def ask(self, request: messages.Request, expected: type[Expected]) -> Expected:
        self._signal(signal.SIGCONT)  # first, since a long request may not fit into the socket
        return self.interpret(self.exchange(request)[0], expected)

    def exchange(self, request: messages.Request) -> tuple[Frame, int]:
        """The reply as it came, and the nanoseconds for which the worker was allowed to run."""
        self._send(request)
        with self._protocol():
            return self._await_reply()

    def interpret(self, frame: Frame, expected: type[Expected]) -> Expected:
        with self._protocol():
            try:
                reply = wire.parse(frame, messages.REPLY)
                if isinstance(reply, Returned):
                    self._importer.update(reply.mappings, frame.descriptors)
            finally:
                frame.close()
            if isinstance(reply, Failed):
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

    def view(self, places: Sequence[Place], arena: Arena) -> dict[str, torch.Tensor]:
        """One call's outputs, where the worker says that they lie."""
        with self._protocol():
            return {place.name: self._importer.view(place, arena) for place in places}

    def exercise(self, kind: Literal["kernels", "long_kernel"], count: int) -> float:
        return sum(self.ask(messages.Exercise(kind=kind, count=count), Done).samples_ns)

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def violation(self, what: str) -> WorkerFault:
        return WorkerFault(self.role, Status.RULE_VIOLATION, f"The process sent {what}.", fatal=True)

    def _send(self, request: messages.Request, descriptors: Sequence[int] = ()) -> None:
        with self._protocol():
            wire.send(self._channel, request, descriptors, deadline=time.monotonic() + self.limit_s)

    def _await_reply(self) -> tuple[Frame, int]:
        if self.role != "candidate":
            self.used_s = 0.0
        since = time.monotonic()
        start_ns = time.perf_counter_ns()
        self._signal(signal.SIGCONT)
        try:
            frame = self._receive(since)
        finally:
            self._signal(signal.SIGSTOP)  # before the clock is read, or it could work on unpaid
        elapsed_ns = time.perf_counter_ns() - start_ns
        self.used_s += elapsed_ns / 1e9
        return frame, elapsed_ns

    def _receive(self, since: float) -> Frame:
        while True:
            deadline = min(since + self.limit_s - self.used_s, time.monotonic() + _HEARTBEAT_S)
            with suppress(PeerLate):
                return self._channel.receive(limit=messages.MAX_REPLY_BYTES, deadline=deadline)
            built_s = self._build_seconds()
            self.used_s -= built_s - self._credited_s
            self._credited_s = built_s
            if self.used_s + time.monotonic() - since >= self.limit_s:
                raise PeerLate

    @contextmanager
    def _protocol(self) -> Iterator[None]:
        try:
            yield
        except PeerGone:
            self._signal(signal.SIGCONT)  # so that it can finish dying, and leave its exit status
            raise WorkerVanished(self.role) from None
        except PeerLate:
            reason = f"It was still running after {self.limit_s:.3g} s."
            raise WorkerFault(self.role, Status.TIMEOUT, reason, fatal=True) from None
        except BadFrame as error:
            raise self.violation(str(error)) from None
        except blocks.BadBlock as error:
            raise self.violation(f"a place for its output that is not real: {error}") from None

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError):  # its end shows on the channel
            os.killpg(self._group, number)
