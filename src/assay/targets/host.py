"""The cores and the memory that this process may use."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

from assay.sandbox.policy import host_memory_bytes


def cores() -> int:
    count = len(os.sched_getaffinity(0))
    with suppress(OSError, ValueError):  # no such controller, or "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def memory_bytes() -> tuple[int, int]:
    """Free and total memory."""
    total = host_memory_bytes()
    available = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    return min(total, int(available[1]) << 10) if available else total, total
