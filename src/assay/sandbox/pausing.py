"""Pauses sandboxed processes, and lets a thread that waits for one run a hook meanwhile."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from assay.sandbox.channel import Channel, wait_for_any
from assay.sandbox.process_control import ProcessControl

POLL_S = 0.025
_STOP_TIMEOUT_S = 2.0

WaitHook = Callable[[Sequence[int]], float]
"""Gets the process groups being waited for. Returns for how long it paused them, or raises."""

_wait_hook: ContextVar[WaitHook | None] = ContextVar("hook", default=None)


def await_stop(workers: Sequence[ProcessControl]) -> None:
    """After SIGSTOP, which a GPU driver call delays."""
    start = time.monotonic()
    while not all(worker.is_stopped() for worker in workers):
        if (waited_s := time.monotonic() - start) > _STOP_TIMEOUT_S:
            return
        time.sleep(min(waited_s, 0.001))


@contextmanager
def paused(workers: Sequence[ProcessControl]) -> Iterator[None]:
    """Stops the workers for the block."""
    for worker in workers:
        worker.signal(signal.SIGSTOP)
    await_stop(workers)
    try:
        yield
    finally:
        for worker in workers:
            worker.signal(signal.SIGCONT)


@contextmanager
def on_wait(hook: WaitHook) -> Iterator[None]:
    """Installs the hook for every `wait_with_hook` of this thread, until the block ends."""
    token = _wait_hook.set(hook)
    try:
        yield
    finally:
        _wait_hook.reset(token)


def wait_with_hook(channels: Sequence[Channel], group: int, deadline: float) -> tuple[list[Channel], float]:
    """As `wait_for_any`. Also returns the deadline, moved by the time for which the group was paused."""
    if (hook := _wait_hook.get()) is None:
        return wait_for_any(channels, deadline), deadline
    while True:
        deadline += hook([group])
        ready = wait_for_any(channels, min(deadline, time.monotonic() + POLL_S))
        if ready or time.monotonic() >= deadline:
            return ready, deadline
