"""Shares the device with co-tenants: the other verdicts that run on it, in any Assay process."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from assay.judging.protocol import codec
from assay.judging.protocol.referee import BUILD_TIME, AwaitBuilds, BuildTime, Exclusive, Retry, RetryState
from assay.judging.referee.coordinator_link import CoordinatorLink
from assay.judging.referee.errors import RetryNeeded
from assay.sandbox import pausing
from assay.sandbox.process_control import ProcessControl
from assay.targets.lease import MOST_SHARED_SLOTS, SLOTS, Lease
from assay.targets.target import Target

_QUANTUM_S = 0.3
_MOMENT_S = 0.1
_NOTICEABLE_WAIT_S = 1.0
# Two arenas, both sides' outputs, and half of a run in float64, which few verdicts need at the same time.
_MEMORY_PER_TENSOR_BYTE = 3
_SHARED_MEMORY = 0.7  # the rest is for contexts and libraries, also those of idle executors


class Tenant(Protocol):
    def model_bytes(self) -> int:
        """What it cannot free without starting again."""

    def free_unused_memory(self) -> None: ...


class DeviceSharing:
    """For one attempt."""

    def __init__(
        self,
        link: CoordinatorLink,
        lease: Lease,
        target: Target,
        running: Callable[[], Sequence[ProcessControl]],
    ) -> None:
        """`running` gives the workers that are not stopped."""
        self.link = link
        self.is_exclusive = False
        self.waited_s = 0.0
        self._lease = lease
        self._target = target
        self._running = running
        self._had_co_tenants = False
        self._least_slots = 0
        self._margin = 1
        self._shared_since = time.monotonic()

    def clock(self) -> float:
        """Stands still while co-tenants have the device."""
        return time.monotonic() - self.waited_s

    def enter(self, retry: RetryState) -> None:
        with self._waiting() as poll:
            self._lease.enter(retry.slots, poll)
            self._lease.share(poll)
        self._least_slots = retry.slots
        self._margin = 2 if retry.doubles_memory else 1

    def reserve_memory(self, tensor_bytes: int, other_bytes: int, tenant: Tenant) -> None:
        """If the memory is taken, it waits with its workers stopped, or starts again with more slots."""
        needed = self._margin * (_MEMORY_PER_TENSOR_BYTE * tensor_bytes + other_bytes)
        slots = min(MOST_SHARED_SLOTS, math.ceil(needed / self._slot_bytes()))
        if slots <= self._lease.slots or self._lease.try_more_slots(slots):
            return
        if self._has_large_models(tenant):  # several that wait with them would fill the device
            raise RetryNeeded(Retry(cause="needs_slots", slots=min(MOST_SHARED_SLOTS, 2 * slots)))
        tenant.free_unused_memory()
        self._target.synchronize()
        with self._waiting() as poll, pausing.paused(self._running()):
            self._lease.await_slots(slots, poll)
            self._lease.share(poll)

    def release_memory(self, tenant: Tenant) -> None:
        """Goes back to the slots that it entered with."""
        if self._lease.slots > self._least_slots and not self._has_large_models(tenant):
            tenant.free_unused_memory()
            self._lease.keep_slots(self._least_slots)

    def is_contended(self) -> bool:
        """Whether a co-tenant has been under way at any time during this attempt."""
        lease = self._lease
        self._had_co_tenants = self._had_co_tenants or (lease.slots < SLOTS and lease.has_co_tenants())
        return self._had_co_tenants

    def retry_if_contended(self, retry: Retry | None = None) -> None:
        """For trouble that a co-tenant may have caused. Returns if there has been none."""
        if self.is_contended():
            raise RetryNeeded(retry or Retry(cause="contended"))

    def retry_for_memory(self) -> Retry:
        """With all the slots that it can share, only the whole device can help."""
        return Retry(cause="lacks_memory" if self._lease.slots < MOST_SHARED_SLOTS else "contended")

    def checkpoint(self) -> None:
        """Between the referee's own steps."""
        self.link.heartbeat()
        self.yield_device(synchronize=True)

    def yield_device(self, *, synchronize: bool = False) -> None:
        """Lets the co-tenants that wait to be timed go first."""
        if self.is_exclusive:
            return
        self.is_contended()
        if time.monotonic() - self._shared_since > _QUANTUM_S and self._lease.is_wanted():
            if synchronize:
                self._target.synchronize()
            with self._waiting() as poll, pausing.paused(self._running()):
                self._lease.share(poll)

    @contextmanager
    def exclusive(self, *, for_timing: bool = True) -> Iterator[None]:
        """After a failure the device stays taken, until the coordinator has ended the candidate."""
        self._ask(Exclusive(wanted=for_timing))
        self._target.synchronize()
        with self._waiting() as poll:
            self._lease.acquire_exclusive(poll)
        self.is_exclusive = True
        self.is_contended()
        yield
        self._target.synchronize()
        self.is_contended()
        self.is_exclusive = False
        with self._waiting() as poll:
            self._lease.share(poll)
        self._ask(Exclusive(wanted=False))

    def step_aside(self) -> None:
        """Gives up the exclusive device for a moment, to a co-tenant that must see to its long kernel."""
        with self._waiting() as poll:
            self._lease.release_device()
            time.sleep(_MOMENT_S)
            self._lease.share(poll)
            self._lease.acquire_exclusive(poll)

    def await_builds(self) -> BuildTime:
        """Returns the time that this attempt's builds have taken."""
        return self._ask(AwaitBuilds())

    def _slot_bytes(self) -> float:
        return _SHARED_MEMORY * self._target.memory_bytes()[1] / SLOTS

    def _has_large_models(self, tenant: Tenant) -> bool:
        return tenant.model_bytes() > self._slot_bytes()

    def _ask(self, question: AwaitBuilds | Exclusive) -> BuildTime:
        return codec.parse(self.link.request(question, self.yield_device), BUILD_TIME)

    @contextmanager
    def _waiting(self) -> Iterator[Callable[[], None]]:
        start, announced = time.monotonic(), False

        def poll() -> None:
            nonlocal announced
            if not announced and time.monotonic() - start > _NOTICEABLE_WAIT_S:
                announced = True
                self.link.say("Waiting for other verdicts")
            self.link.heartbeat()

        yield poll
        self._shared_since = time.monotonic()
        self.waited_s += self._shared_since - start
        if announced:
            self.link.say(self.link.stage)
