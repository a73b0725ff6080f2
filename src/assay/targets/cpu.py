"""The host's processor as a target."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

import torch

from assay.memory import native
from assay.targets import host
from assay.targets.target import Fault, Result
from assay.verdict import Note

_LEAST_FLUSH_BYTES = 8 << 20
_MOST_FLUSH_BYTES = 128 << 20


class CpuTarget:
    device = torch.device("cpu")

    def start(self) -> None:
        """The CPU needs no initialisation."""

    def synchronize(self) -> None:
        """CPU calls are synchronous."""

    def flush_cache(self) -> None:
        self.flush_buffer.add_(1)  # a plain fill may bypass the caches

    def unpin_cache(self) -> None:
        """A CPU has no persisting cache lines."""

    def lasting_fault(self) -> Fault | None:
        return None

    def release_cached_memory(self, if_above_bytes: int = 0) -> None:
        """Large blocks go back to the system as they are freed."""

    def release_workspaces(self) -> None:
        """No library keeps one."""

    def reserved_bytes(self) -> int:
        return 0

    def memory_bytes(self) -> tuple[int, int]:
        return host.memory_bytes()

    def with_peak_memory(self, call: Callable[[], Result]) -> tuple[Result, int]:
        take_peak = native.library().assay_host_take_peak
        take_peak()
        before = take_peak()
        return call(), take_peak() - before

    def other_users(self) -> int:
        return 0

    def describe(self) -> dict[str, str | int]:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        return {"device": next(names, os.uname().machine), "threads": torch.get_num_threads()}

    def disturbances(self) -> list[Note]:
        """Other processes show as a wide interval, which has its own warning."""
        return []

    @functools.cached_property
    def flush_buffer(self) -> torch.Tensor:
        sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
        largest = max((int(size.read_text().strip().removesuffix("K")) << 10 for size in sizes), default=0)
        flush_bytes = min(max(2 * largest, _LEAST_FLUSH_BYTES), _MOST_FLUSH_BYTES)
        return torch.zeros(flush_bytes // 8, dtype=torch.int64)
