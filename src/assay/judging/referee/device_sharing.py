"""The referee's dealings with its coordinator, and with the other verdicts on its device."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from assay.judging.protocol import codec, orders
from assay.judging.referee.errors import NeedsRoom
from assay.sandbox import pausing
from assay.sandbox.channel import Channel, Frame, wait_for_any
from assay.sandbox.process_control import ProcessControl
from assay.targets.lease import SLOTS, Lease

_HEARTBEAT_S = 3.0
_QUANTUM_S = 0.3
_NOTICEABLE_WAIT_S = 1.0


class Manners:
    def __init__(
        self, coordinator: Channel, lease: Lease, running: Callable[[], Sequence[ProcessControl]]
    ) -> None:
        """`running` gives the workers that are not stopped."""
        self._coordinator = coordinator
        self._lease = lease
        self._running = running
        self.had_company = False
        self.is_exclusive = False
        self.waited_s = self.last_wait_s = 0.0
        self._slots = 0
        self._stage = ""
        self._last_word = self._share_since = time.monotonic()

    def enter(self, slots: int) -> None:
        with self._waiting() as tick:
            self._lease.reserve_slots(slots, tick)
            self._lease.share(tick)
        self._slots = slots

    def make_room(self, share_of_memory: float) -> None:
        slots = min(SLOTS, math.ceil(SLOTS * share_of_memory))
        if slots > self._slots and not self._lease.try_reserve_slots(slots):
            raise NeedsRoom(slots)  # to wait here would leave the candidate's work in the way of others
        self._slots = max(self._slots, slots)

    def is_crowded(self) -> bool:
        """Whether another verdict has been under way on the device, at any time during this one."""
        self.had_company = self.had_company or (self._slots < SLOTS and self._lease.has_co_tenants())
        return self.had_company

    def has_other_holders(self) -> bool:
        return self._lease.has_other_holders()

    def progress(self, text: str) -> None:
        self._stage = text or self._stage
        self._say(text)

    def heartbeat(self) -> None:
        """The coordinator takes a long silence for a problem whose code hangs."""
        if time.monotonic() - self._last_word > _HEARTBEAT_S:
            self._say("")

    def give_way(self, settle: Callable[[], None] = lambda: None) -> None:
        """Lets those who wait to be timed go first. `settle` finishes this process's work on the device."""
        if self.is_exclusive:
            return
        self.is_crowded()
        if time.monotonic() - self._share_since > _QUANTUM_S and self._lease.is_wanted():
            settle()
            with self._waiting() as tick, pausing.paused(self._running()):
                self._lease.share(tick)

    @contextmanager
    def exclusive(self, settle: Callable[[], None]) -> Iterator[None]:
        """After a failure the device stays taken, until the coordinator has ended the candidate."""
        self._ask(orders.Exclusive(wanted=True))
        settle()
        with self._waiting() as tick:
            self._lease.acquire_exclusive(tick)
        self.is_exclusive = True
        self.is_crowded()
        yield
        settle()
        self.is_crowded()
        self.is_exclusive = False
        with self._waiting() as tick:
            self._lease.share(tick)
        self._ask(orders.Exclusive(wanted=False))

    def build_seconds(self) -> float:
        """Returns once no build is running."""
        return self._ask(orders.Waiting()).build_seconds

    def confer(self, report: orders.Report) -> Frame:
        """Returns the coordinator's reply, however long that takes."""
        codec.send(self._coordinator, report)
        while not wait_for_any([self._coordinator], time.monotonic() + pausing.POLL_S):
            self.give_way()
        return self._coordinator.receive(limit=codec.LARGE_MESSAGE_BYTES)

    def _ask(self, question: orders.Waiting | orders.Exclusive) -> orders.Answer:
        return codec.parse(self.confer(question), orders.ANSWER)

    def _say(self, text: str) -> None:
        self._last_word = time.monotonic()
        codec.send(self._coordinator, orders.Progress(text=text))

    @contextmanager
    def _waiting(self) -> Iterator[Callable[[], None]]:
        start, announced = time.monotonic(), False

        def tick() -> None:
            nonlocal announced
            if not announced and time.monotonic() - start > _NOTICEABLE_WAIT_S:
                announced = True
                self._say("Waiting for other verdicts")
            self.heartbeat()

        yield tick
        self._share_since = time.monotonic()
        self.last_wait_s = self._share_since - start
        self.waited_s += self.last_wait_s
        if announced:
            self._say(self._stage)
