"""Stops and continues sandboxed processes, and lets their owner attend to other things while it waits."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from assay.sandbox.channel import Channel, wait_for_any
from assay.sandbox.leash import Hold

POLL_S = 0.025
_STOP_TIMEOUT_S = 2.0

Interlude = Callable[[Sequence[int]], float]
"""Gets the process groups being waited for. Returns for how long it paused them, or raises."""

_interlude: ContextVar[Interlude | None] = ContextVar("interlude", default=None)


@contextmanager
def paused(workers: Sequence[Hold]) -> Iterator[None]:
    """Waits until they have stopped, which a call into the GPU's driver delays."""
    for worker in workers:
        worker.signal(signal.SIGSTOP)
    deadline = time.monotonic() + _STOP_TIMEOUT_S
    while not all(worker.is_still() for worker in workers) and time.monotonic() < deadline:
        time.sleep(0.001)
    try:
        yield
    finally:
        for worker in workers:
            worker.signal(signal.SIGCONT)


@contextmanager
def interludes(interlude: Interlude) -> Iterator[None]:
    """For every `wait_patiently` of this thread, however deep in a build it is."""
    token = _interlude.set(interlude)
    try:
        yield
    finally:
        _interlude.reset(token)


def wait_patiently(channels: Sequence[Channel], group: int, deadline: float) -> tuple[list[Channel], float]:
    """As `wait_for_any`. Also returns the deadline, moved by the time for which the group was paused."""
    if (interlude := _interlude.get()) is None:
        return wait_for_any(channels, deadline), deadline
    while True:
        deadline += interlude([group])
        ready = wait_for_any(channels, min(deadline, time.monotonic() + POLL_S))
        if ready or time.monotonic() >= deadline:
            return ready, deadline
