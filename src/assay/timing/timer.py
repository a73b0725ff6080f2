"""Times one side's turn by the referee's wall clock."""

from collections.abc import Callable
from typing import Literal, Protocol

Turn = Callable[[], int]
"""Wakes a worker, waits for its reply, stops it, and returns the nanoseconds that this took."""


class GpuStaysBusy(Exception):
    """Some process keeps running kernels although every worker is stopped."""


class TrustedWorker(Protocol):
    def run_calibration(self, kind: Literal["kernels", "long_kernel"], count: int) -> float:
        """Runs tiny kernels, waiting for each, or one long kernel, whose nanoseconds it returns."""


class Device(Protocol):
    def flush_cache(self) -> None: ...

    def unpin_cache(self) -> None: ...

    def synchronize(self) -> None: ...


class Timer(Protocol):
    def call_ns(self, turn: Turn, *, trusted: bool) -> float:
        """Wall time from a cold cache, with any work that the turn left running. Trusted ones leave none."""


class WallTimer:
    """The only clock on the CPU, and the fall-back on a GPU where processes do not take turns."""

    def __init__(self, device: Device, fence: Callable[[], int] = lambda: 0) -> None:
        """`fence` waits until other processes' work has had its turn, and returns how long that took."""
        self._device = device
        self._fence = fence

    def call_ns(self, turn: Turn, *, trusted: bool) -> float:
        self._device.flush_cache()
        self._device.synchronize()
        # The fence takes time of its own, so both sides pay for it.
        return turn() + self._fence()
