"""Times a worker's call by the referee's wall clock."""

import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

from assay.timing.gate import Gate
from assay.timing.spec import Calibration

_NOTICEABLE_SLOWDOWN = 1.25

Action = Callable[[], None]
Turn = Callable[[], int]
"""Wakes a worker, waits for its reply, stops it, and returns the nanoseconds that this took."""


class GpuStaysBusy(Exception):
    """Some process keeps running kernels although every worker is stopped."""


@dataclass(frozen=True)
class QueuedCall:
    """It waits behind the gate, and its worker is stopped."""

    gate: Gate
    trusted: bool
    write_inputs: Action = lambda: None
    snapshot: Action = lambda: None
    """Queues the work that records its outputs, as they are when the clock stops."""
    timeout_s: float = 2.0
    launch_ns: int = 0
    """How long the host took to queue it."""


class TrustedWorker(Protocol):
    @property
    def gate(self) -> Gate: ...

    def run_calibration(self, kind: Calibration, count: int) -> float:
        """Returns the nanoseconds of a long kernel."""


class Device(Protocol):
    device: torch.device

    def flush_cache(self) -> None: ...

    def unpin_cache(self) -> None: ...

    def synchronize(self) -> None: ...


class Timer(Protocol):
    @property
    def slowdown(self) -> float:
        """The factor by which other programs on the host may have stretched a round."""

    def call_ns(self, call: Turn, *, trusted: bool) -> float:
        """Wall time, including GPU work that an untrusted worker leaves running."""


class WallTimer:
    """From a cold cache. The only timer on the CPU, and the fallback on a GPU that is not time-sliced."""

    def __init__(self, device: Device, threads: int, fence: Callable[[], int] = lambda: 0) -> None:
        """A call runs on so many `threads` of the host.

        `fence` waits for other processes' work on the device, and returns how long that took.
        """
        self._device = device
        self._threads = threads
        self._fence = fence
        self._others: list[int] = []

    @property
    def slowdown(self) -> float:
        factor = (statistics.median_low(self._others or [0]) + self._threads) / (os.cpu_count() or 1)
        return factor if factor > _NOTICEABLE_SLOWDOWN else 1.0

    def call_ns(self, call: Turn, *, trusted: bool) -> float:
        others = _other_runnable_threads()
        self._device.flush_cache()
        self._device.synchronize()
        # The fence takes time of its own, so it is charged to the baseline as well.
        elapsed_ns = call() + self._fence()
        self._others.append(min(others, _other_runnable_threads()))
        return elapsed_ns


def _other_runnable_threads() -> int:
    return max(0, int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1)
