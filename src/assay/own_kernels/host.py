"""On the CPU, own kernels are what the candidate's own binaries do outside ATen's operators."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch._C._profiler import _RecordFunctionFast

from assay.own_kernels.hidden_tensors import HiddenTensors
from assay.own_kernels.native_calls import OwnBinaries
from assay.own_kernels.trace import OwnFiles, Trace

_OWN, _ATEN = "own::", "aten::"
_JIT_COMPILERS = ("llvmlite",)  # their code lies in no file


class HostKernels:
    def __init__(self, own: OwnFiles) -> None:
        self._own = own

    @contextmanager
    def timing(self, *, in_full: bool) -> Iterator[Trace]:
        trace, binaries = Trace(), OwnBinaries(self._own)
        trace.out_of_reach = any(name in sys.modules for name in _JIT_COMPILERS)
        if not (binaries or in_full):
            yield trace
            return
        uses_numpy, to_numpy = False, torch.Tensor.numpy

        def noting_numpy(tensor: torch.Tensor, **options: Any) -> object:
            nonlocal uses_numpy
            uses_numpy = True
            return to_numpy(tensor, **options)

        with patch.object(torch.Tensor, "numpy", noting_numpy), operator_times() as times:
            binaries.forget_use()
            with binaries.around_calls(lambda name: _RecordFunctionFast(_OWN + name)):
                start = time.perf_counter_ns()
                yield trace
                elapsed_ns = time.perf_counter_ns() - start
        has_run = bool(binaries) and binaries.have_run()
        for name, time_ns in times.items():
            trace.times_ns[name.removeprefix(_OWN), has_run and name.startswith(_OWN)] += time_ns
        if uses_numpy:  # whose time cannot be told from Python's
            trace.times_ns["NumPy and Python", False] = elapsed_ns - times.total()
        trace.out_of_reach |= has_run and not any(is_own for _, is_own in trace.times_ns)

    @contextmanager
    def disabling(self, tensors: Iterable[torch.Tensor]) -> Iterator[Trace]:
        trace = Trace()
        with HiddenTensors(tensors) as hidden, OwnBinaries(self._own).around_calls(hidden.hiding):
            yield trace
        trace.out_of_reach, trace.only_wraps = hidden.gave_up, not hidden.was_written


@contextmanager
def operator_times() -> Iterator[Counter[str]]:
    """Filled on exit with the time of ATen's outermost operators, and of own functions less those."""
    times: Counter[str] = Counter()
    with torch.autograd.profiler.profile(use_kineto=True) as profile:
        with _RecordFunctionFast("warm-up"):  # the first record allocates the profiler's buffers
            pass
        yield times
    operator_end = 0
    caller: Any = None
    for event in sorted(profile.kineto_results.events(), key=lambda each: (each.start_ns(), -each.end_ns())):
        if event.name().startswith((_OWN, _ATEN)) and event.start_ns() >= operator_end:
            times[event.name()] += event.duration_ns()
            if event.name().startswith(_OWN):
                caller = event
                continue
            operator_end = event.end_ns()
            if caller and event.start_ns() < caller.end_ns():
                times[caller.name()] -= event.duration_ns()
