"""Lists what one call spent its time on, and whether that was the caller's own code or a library's."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._C._autograd import DeviceType

from assay.timing.timer import Device

_MOST_ACTIVITIES = 200
_LONGEST_NAME = 200
# For kernels that no ATen operator launched: libraries called from C++, and replayed CUDA graphs.
_LIBRARY_KERNEL = re.compile(
    r"\bat::|at_cuda_detail|cublas|cudnn|cufft|cusolver|cusparse|nccl|xmma|^nvjet_|^Mem(cpy|set) "
    r"|^(void )?(sm\d+|ampere|turing|volta|hopper)_"
    r"|cutlass::Kernel2?<cutlass_\d+|gemv[2NT]\w*_kernel|^triton_(poi|red|per|tem)_"
)


@contextmanager
def recorded_activities(target: Device) -> Iterator[list[tuple[str, bool, float]]]:
    """The list is filled on exit with each name, whether it is own code, and its nanoseconds."""
    activities: list[tuple[str, bool, float]] = []
    on_gpu = target.device.type == "cuda"
    with torch.autograd.profiler.profile(use_device="cuda" if on_gpu else None, use_kineto=True) as profile:
        start = time.perf_counter_ns()
        yield activities
        target.synchronize()
        elapsed_ns = time.perf_counter_ns() - start
    events = profile.kineto_results.events()
    totals = _kernels(events) if on_gpu else _operators(events, elapsed_ns)
    activities += [(name, own, ns) for (name, own), ns in totals.most_common(_MOST_ACTIVITIES) if ns > 0]


def _kernels(events: list[Any]) -> Counter[tuple[str, bool]]:
    operators = {event.correlation_id() for event in events if event.name().startswith("aten::")}
    totals: Counter[tuple[str, bool]] = Counter()
    for event in events:
        if event.device_type() == DeviceType.CUDA and not event.is_user_annotation():
            library = event.linked_correlation_id() in operators or _LIBRARY_KERNEL.search(event.name())
            totals[event.name()[:_LONGEST_NAME], not library] += event.duration_ns()
    return totals


def _operators(events: list[Any], elapsed_ns: int) -> Counter[tuple[str, bool]]:
    """On the CPU, own code is whatever runs outside ATen's outermost operators."""
    totals: Counter[tuple[str, bool]] = Counter()
    covered_until = 0
    for event in sorted((e for e in events if e.name().startswith("aten::")), key=lambda e: e.start_ns()):
        if event.start_ns() >= covered_until:
            totals[event.name(), False] += event.duration_ns()
            covered_until = event.start_ns() + event.duration_ns()
    totals["outside ATen", True] = elapsed_ns - totals.total()
    return totals
