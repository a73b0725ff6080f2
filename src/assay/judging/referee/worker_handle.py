"""The trust boundary: the referee's only reader of a worker's bytes.

A worker is kept stopped except while it answers a request.
"""

import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

import torch

from assay.judging.protocol import codec
from assay.judging.protocol import worker as protocol
from assay.judging.protocol.referee import Role
from assay.judging.protocol.worker import Constructed, Done, Failed, Load, ModelInit, ResetDone, Returned
from assay.judging.referee.device_sharing import DeviceSharing
from assay.judging.referee.errors import WorkerExited, WorkerFault
from assay.judging.referee.time_limit import TimeLimit
from assay.memory import blocks
from assay.memory.arena import Arena
from assay.memory.outputs import Importer
from assay.memory.records import OutputLocation
from assay.sandbox import pausing
from assay.sandbox.channel import (
    MAX_DESCRIPTORS,
    BadFrame,
    Channel,
    ChannelError,
    Frame,
    PeerGone,
    PeerLate,
    wait_for_any,
)
from assay.sandbox.process_control import ProcessControl
from assay.timing.gate import Gate
from assay.timing.spec import Calibration
from assay.timing.timer import Action
from assay.verdict import Status

_BUILDS_ASKED_EVERY_S = 2.0
_SHORTEST_BUILD_S = 0.05
_LONG_TURN_S = 1.5
_TRACEBACK_S = 0.05

OnDelay = tuple[float, Action]
"""What to do once, if the reply has not come after so many seconds."""
Expected = TypeVar("Expected", Constructed, Returned, Done, ResetDone)


class WorkerHandle:
    def __init__(
        self, role: Role, channel: Channel, control: ProcessControl, *, is_trusted: bool = False
    ) -> None:
        self.role = role
        self.is_trusted = is_trusted
        self.control = control
        self.is_running = False
        self.arena: Arena | None = None
        self.on_long_turn: Action | None = None
        """Called in a turn that is long and not spent on building, each time that its age has doubled."""
        self.paused_s = 0.0
        """For how long its last turn stood still for other verdicts."""
        self._channel = channel
        self._importer: Importer | None = None
        self._gate: Gate | None = None
        self._is_loaded = self._is_broken = False

    def load(
        self, request: Load, limit: TimeLimit, sharing: DeviceSharing, device: torch.device, heap_bytes: int
    ) -> None:
        """Returns at once."""
        self.time = limit
        self._sharing = sharing
        self._build_credit_s = 0.0
        self._init = request.init
        self._model: Constructed | None = None
        self.constants: Sequence[protocol.Constant] = ()
        """Of its first instance."""
        self._is_loaded, self.arena = True, None
        self._resume()
        self._send(request)
        if self._importer is None:
            heap = blocks.create(device, heap_bytes) if device.type == "cpu" else None
            self._importer = Importer(device, heap)
            if heap:
                self.share([heap])

    def await_model(self) -> Constructed:
        """Its latest instance of the model. It makes the first as it loads."""
        if self._model is None:
            with self._protocol():
                frame, _ = self._await_reply()
            self._model = self.interpret(frame, Constructed)
            self.constants = self._model.constants
        return self._model

    def construct(self, init: ModelInit) -> None:
        self.await_model()
        self._init = init
        self._model = self.ask(protocol.Construct(init=init), Constructed)

    def use_model(self, init: ModelInit) -> None:
        """Keeps the instance that it has, if that was made in the same way."""
        if init != self._init:
            self.construct(init)

    @property
    def is_usable(self) -> bool:
        return not self._is_broken

    def reset(self) -> ResetDone:
        """Makes it ready to load other code."""
        if self._is_broken:
            raise WorkerExited(self.role)
        if not self._is_loaded:
            return ResetDone(dirty=False)
        self.await_model()
        self._is_loaded = False
        if self._importer:
            self._importer.release(keep_heap=True)
        return self.ask(protocol.Reset(), ResetDone)

    def free_unused_memory(self) -> None:
        """What its calls have left behind. It keeps its model."""
        if self.arena and self._importer and not self._is_broken:
            self.arena = None
            self._importer.release(keep_heap=True)
            self.ask(protocol.FreeMemory(), Done)

    def close(self) -> None:
        """The process stays, for the coordinator to end: it may have yet to say how it died."""
        if self._importer:
            self._importer.release(keep_heap=False)
        if self._gate:
            self._gate.block.release()
            self._gate = None
        self._channel.close()
        self.control.release()

    def share(self, memory: Sequence[blocks.Block]) -> None:
        for first in range(0, len(memory), MAX_DESCRIPTORS):
            batch = memory[first : first + MAX_DESCRIPTORS]
            descriptors = [block.export() for block in batch]
            try:
                self._send(protocol.Share(sizes=tuple(block.size for block in batch)), descriptors)
            finally:
                Frame(b"", tuple(descriptors)).close()

    @property
    def gate(self) -> Gate:
        if self._gate is None:
            self._gate = Gate()
            with closing(Frame(b"", (self._gate.block.export(),))) as frame:
                self._send(protocol.ShareGate(size=self._gate.block.size), frame.descriptors)
        return self._gate

    def await_stop(self) -> None:
        """A signal takes a moment, in which the worker must not see its inputs."""
        pausing.await_stop([self.control])

    def ask(self, request: protocol.Request, expected: type[Expected]) -> Expected:
        self._resume()  # first, since a long request may not fit into the socket
        return self.interpret(self.exchange(request)[0], expected)

    def exchange(
        self, request: protocol.Request, on_delay: OnDelay | None = None, meanwhile: Action | None = None
    ) -> tuple[Frame, int]:
        """The reply as it came, and the nanoseconds for which the worker ran. Builds are left out."""
        self._send(request)
        with self._protocol():
            return self._await_reply(on_delay, meanwhile)

    @contextmanager
    def left_running(self, request: protocol.Request) -> Iterator[None]:
        """It stays awake after its `Done`, until the block ends."""
        self._send(request)
        try:
            with self._protocol():
                frame, _ = self._await_reply(stops=False)
            self.interpret(frame, Done)
            with self.time.charging():
                yield
        finally:
            self.stop()

    def stop(self) -> None:
        self.control.signal(signal.SIGSTOP)
        self.is_running = False

    def proceed(self) -> tuple[Frame, int]:
        """As `exchange`, for a worker that has another reply to give."""
        with self._protocol():
            return self._await_reply()

    def interpret(self, frame: Frame, expected: type[Expected]) -> Expected:
        with self._protocol():
            try:
                reply = codec.parse(frame, protocol.REPLY)
                if isinstance(reply, Returned) and self._importer:
                    self._importer.update(reply.mappings, frame.descriptors)
            finally:
                frame.close()
            if isinstance(reply, Failed):
                self._is_broken |= reply.fatal or self._model is None
                raise WorkerFault(
                    Status(reply.status),
                    reply.reason,
                    role=self.role,
                    detail=reply.detail,
                    wanted_gpu=reply.wanted_gpu,
                    language_failure=reply.language_failure,
                    fatal=reply.fatal,
                )
            if not isinstance(reply, expected):
                raise BadFrame("a reply to a question that nobody asked")
        return reply

    def view(self, locations: Sequence[OutputLocation], arena: Arena) -> dict[str, torch.Tensor]:
        """One call's outputs, where the worker says that they lie."""
        assert self._importer
        with self._protocol():
            return {each.name: self._importer.view(each, arena) for each in locations}

    def is_mapped(self, location: OutputLocation) -> bool:
        return bool(self._importer and self._importer.is_mapped(location))

    def run_calibration(self, kind: Calibration, count: int) -> float:
        ticket = self.gate.shut() if kind == "gated" else 0
        return sum(self.ask(protocol.Calibrate(kind=kind, count=count, ticket=ticket), Done).samples_ns)

    def violation(self, what: str) -> WorkerFault:
        return WorkerFault(Status.RULE_VIOLATION, f"The process sent {what}.", role=self.role, fatal=True)

    def _send(self, request: protocol.Request, descriptors: Sequence[int] = ()) -> None:
        with self._protocol():
            codec.send(self._channel, request, descriptors, deadline=time.monotonic() + self.time.limit_s)

    def _await_reply(
        self, on_delay: OnDelay | None = None, meanwhile: Action | None = None, *, stops: bool = True
    ) -> tuple[Frame, int]:
        if self.role != "candidate":
            self.time.used_s = 0.0
        self._turn_credit_s = 0.0
        since, waited_s = self._sharing.clock(), self._sharing.waited_s
        start_ns = time.perf_counter_ns()
        self._resume()
        try:
            if meanwhile:
                meanwhile()
            frame = self._receive(since, on_delay)
        finally:
            if stops:
                self.stop()  # before the clock is read, or it could work on untimed
            elapsed_ns = time.perf_counter_ns() - start_ns
            turn_s = self._sharing.clock() - since
            self.paused_s = self._sharing.waited_s - waited_s
            may_have_built = turn_s > _SHORTEST_BUILD_S or self._model is None
            if may_have_built and self.role == "candidate" and not self._sharing.is_exclusive:
                self._credit_builds(since)
            turn_s = max(turn_s - self._turn_credit_s, min(turn_s, _SHORTEST_BUILD_S))
            self.time.used_s += turn_s
            self.time.longest_turn_s = max(self.time.longest_turn_s, turn_s)
        return frame, elapsed_ns if self._sharing.is_exclusive else round(turn_s * 1e9)

    def _receive(self, since: float, on_delay: OnDelay | None) -> Frame:
        sharing, limit, asked = self._sharing, self.time, since
        start, long_s = time.monotonic(), _LONG_TURN_S  # with the pauses, in which its kernels run on
        while True:
            remaining_s = limit.limit_s - limit.used_s + self._turn_credit_s - (sharing.clock() - since)
            wait_s = min(remaining_s, _BUILDS_ASKED_EVERY_S if sharing.is_exclusive else pausing.POLL_S)
            if on_delay:
                wait_s = min(wait_s, on_delay[0] - (sharing.clock() - since))
            with suppress(PeerLate):
                return self._channel.receive(
                    limit=protocol.MAX_REPLY_BYTES, deadline=time.monotonic() + wait_s
                )
            if on_delay and sharing.clock() - since >= on_delay[0]:
                on_delay[1]()
                on_delay = None
            if self.on_long_turn and not sharing.is_exclusive and time.monotonic() - start > long_s:
                long_s *= 2
                self._see_to_long_turn(self.on_long_turn, since)
            sharing.yield_device()
            if wait_s == remaining_s or sharing.clock() - asked >= _BUILDS_ASKED_EVERY_S:
                self._credit_builds(since)
                asked = sharing.clock()
                if limit.used_s + asked - since - self._turn_credit_s >= limit.limit_s:
                    raise PeerLate

    def _see_to_long_turn(self, action: Action, since: float) -> None:
        if self._credit_builds(since) or wait_for_any([self._channel], 0.0):
            return
        try:
            action()
        except BaseException:
            self._is_broken = True
            raise

    def _credit_builds(self, since: float) -> bool:
        """Builds do not count against the limit. A turn gains no more than it has taken, or none if timed.

        Returns whether the worker is in one now.
        """
        sharing, waited_s = self._sharing, self._sharing.waited_s
        builds = sharing.await_builds()
        # A wait for the device during a build must not be credited twice.
        new_s = max(0.0, builds.seconds - self._build_credit_s - (sharing.waited_s - waited_s))
        self._build_credit_s = builds.seconds
        if not sharing.is_exclusive:
            self._turn_credit_s = min(self._turn_credit_s + new_s, sharing.clock() - since)
        return builds.is_building

    @contextmanager
    def _protocol(self) -> Iterator[None]:
        try:
            yield
        except (ChannelError, blocks.BadBlock) as error:
            self._is_broken = True
            raise self._fault(error) from None

    def _fault(self, error: ChannelError | blocks.BadBlock) -> WorkerFault:
        if isinstance(error, PeerGone):
            self.control.signal(signal.SIGCONT)  # so that it can finish dying, and leave its exit status
            return WorkerExited(self.role)
        if isinstance(error, PeerLate):
            self._print_traceback()
            reason = f"It was still running after {self.time.limit_s:.3g} s."
            return WorkerFault(Status.TIMEOUT, reason, role=self.role, fatal=True)
        if isinstance(error, blocks.BadBlock):
            return self.violation(f"a place for its output that is not real: {error}")
        return self.violation(str(error))

    def _print_traceback(self) -> None:
        self.control.signal(signal.SIGUSR1)
        self.control.signal(signal.SIGCONT)
        time.sleep(_TRACEBACK_S)
        self.control.signal(signal.SIGSTOP)

    def _resume(self) -> None:
        self.is_running = True
        self.control.signal(signal.SIGCONT)
