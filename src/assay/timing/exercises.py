"""Known work that a trusted worker runs, so that the watcher can be calibrated against it."""

import functools
from typing import Literal

import torch


def run(kind: Literal["kernels", "long_kernel"], count: int) -> tuple[float, ...]:
    if kind == "long_kernel":
        return tuple(_long_kernel() for _ in range(count))
    for _ in range(count):
        _one_element().add_(1)
        torch.cuda.synchronize()
    return ()


@functools.cache
def _one_element() -> torch.Tensor:
    return torch.empty(1, device="cuda")


def _long_kernel() -> float:
    """Work that fills the GPU for several time slices, on two megabytes. Returns its nanoseconds."""
    rows = torch.empty(1 << 19, device="cuda").expand(1 << 16, -1)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    rows.sum(1)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e6
