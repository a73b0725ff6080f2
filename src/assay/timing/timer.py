"""Times a worker's call by the referee's wall clock."""

from collections.abc import Callable
from typing import Literal, Protocol

import torch

Turn = Callable[[], int]
"""Wakes a worker, waits for its reply, stops it, and returns the nanoseconds that this took."""


class GpuStaysBusy(Exception):
    """Some process keeps running kernels although every worker is stopped."""


class TrustedWorker(Protocol):
    def run_calibration(self, kind: Literal["kernels", "long_kernel"], count: int) -> float:
        """Runs tiny kernels, waiting for each, or one long kernel, whose nanoseconds it returns."""


class Device(Protocol):
    device: torch.device

    def flush_cache(self) -> None: ...

    def unpin_cache(self) -> None: ...

    def synchronize(self) -> None: ...


class Timer(Protocol):
    def call_ns(self, call: Turn, *, trusted: bool) -> float:
        """Wall time from a cold cache, including GPU work that an untrusted worker leaves running."""


class WallTimer:
    """The only timer on the CPU, and the fallback on a GPU that is not time-sliced, as under MPS."""

    def __init__(self, device: Device, fence: Callable[[], int] = lambda: 0) -> None:
        """`fence` waits for other processes' work on the device, and returns how long that took."""
        self._device = device
        self._fence = fence

    def call_ns(self, call: Turn, *, trusted: bool) -> float:
        self._device.flush_cache()
        self._device.synchronize()
        # The fence takes time of its own, so it is charged to the baseline as well.
        return call() + self._fence()
