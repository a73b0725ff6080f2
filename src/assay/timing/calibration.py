"""Calibration kernels: known work that a trusted worker runs while the watcher measures it."""

import functools

import torch

from assay.timing.spec import Calibration


def run(kind: Calibration, count: int) -> tuple[float, ...]:
    if kind == "long_kernel":
        # Memory is cached by stream. cuBLAS's workspace would else split the block of a huge output.
        with torch.cuda.stream(_own_stream()):
            return tuple(_long_kernel() for _ in range(count))
    for _ in range(count):
        _one_element().add_(1)
        if kind == "kernels":
            torch._C._cuda_synchronize()
    return ()


@functools.cache
def _one_element() -> torch.Tensor:
    return torch.empty(1, device="cuda")


@functools.cache
def _own_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _long_kernel() -> float:
    """A matrix product that fills the GPU for a few time slices. Returns its nanoseconds."""
    matrix = torch.rand(6144, 6144, device="cuda")
    product = torch.empty_like(matrix)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    torch.mm(matrix, matrix, out=product)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e6
