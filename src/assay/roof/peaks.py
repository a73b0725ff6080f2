"""Measures a device's peak bandwidth and FLOP rates, with a large copy and large matrix products."""

import functools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from assay.targets.target import Target
from assay.verdict import Arithmetic

_TRIES = 3
_LEAST_S = 0.002
_SIZES = {"cuda": (2048, 4096, 8192), "cpu": (256, 512, 1024, 2048)}
_TYPES = {"fp64": torch.float64, "fp16": torch.float16, "bf16": torch.bfloat16}
_FIRST_WITH_FP8 = (8, 9)


class Peaks:
    """Each is measured when first needed. Nothing else may use the device then."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._threads = torch.get_num_threads()
        self._best: dict[str, float] = {}

    def available(self, arithmetic: Arithmetic) -> Arithmetic:
        """The type in which this device would do such products."""
        if self._target.device.type == "cpu":
            return "fp64" if arithmetic == "fp64" else "fp32"
        lacks_fp8 = arithmetic == "fp8" and torch.cuda.get_device_capability() < _FIRST_WITH_FP8
        return "fp16" if lacks_fp8 else arithmetic

    def bytes_per_s(self, *, anew: bool = False) -> float:
        return self._peak("copy", self._copy_rate, anew)

    def flops_per_s(self, arithmetic: Arithmetic, *, anew: bool = False) -> float:
        return self._peak(arithmetic, functools.partial(self._product_rate, arithmetic), anew)

    def _peak(self, name: str, measure: Callable[[], float], anew: bool) -> float:
        """A disturbance only lowers a rate, so the best stands."""
        if anew or name not in self._best:
            threads = torch.get_num_threads()
            torch.set_num_threads(self._threads)
            try:
                self._best[name] = max(measure(), self._best.get(name, 0.0))
            finally:
                torch.set_num_threads(threads)
        return self._best[name]

    def _copy_rate(self) -> float:
        source, copy = self._target.flush_buffer.chunk(2)
        return 2 * source.nbytes / self._least_seconds(lambda: copy.copy_(source))

    def _product_rate(self, arithmetic: Arithmetic) -> float:
        device, rates = self._target.device, []
        for size in _SIZES[device.type]:
            # Random values, since zeros run faster. Its own generator leaves the problem's alone.
            matrix = torch.empty(size, size, device=device, dtype=_TYPES.get(arithmetic, torch.float32))
            matrix.uniform_(-1, 1, generator=torch.Generator(device))
            with _tf32(arithmetic == "tf32"):
                seconds = self._least_seconds(_product(matrix, is_fp8=arithmetic == "fp8"))
            rates.append(2 * size**3 / seconds)
            if seconds > _LEAST_S:
                break
        return max(rates)

    def _least_seconds(self, action: Callable[[], object]) -> float:
        """Short actions are repeated, so that the launch and the wait count for little."""
        action()
        least, repeats = math.inf, 1
        for _ in range(_TRIES):
            self._target.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                action()
            self._target.synchronize()
            least = min(least, (time.perf_counter() - start) / repeats)
            repeats = math.ceil(_LEAST_S / least)
        return least


def _product(matrix: torch.Tensor, *, is_fp8: bool) -> Callable[[], object]:
    if not is_fp8:
        return functools.partial(torch.mm, matrix, matrix, out=torch.empty_like(matrix))
    codes, one = matrix.to(torch.float8_e4m3fn), matrix.new_ones(())
    return functools.partial(
        torch._scaled_mm, codes, codes.t(), one, one, out_dtype=torch.bfloat16, use_fast_accum=True
    )


@contextmanager
def _tf32(allowed: bool) -> Iterator[None]:
    before = torch.backends.cuda.matmul.allow_tf32
    if before != allowed:
        torch.backends.cuda.matmul.allow_tf32 = allowed
    try:
        yield
    finally:
        if before != allowed:
            torch.backends.cuda.matmul.allow_tf32 = before
