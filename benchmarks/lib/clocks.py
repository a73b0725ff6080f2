"""Clocks that time a call on the GPU from inside its own process, to hold Assay's against."""

import statistics
import time
from collections.abc import Callable

import torch

Call = Callable[[], object]
_LOOP_S = 0.02


def cupti_ns(call: Call) -> float:
    """The kernels' own time, with a cold cache. Launches are slower in this process from then on."""
    ballast, samples = torch.empty(32 << 20, dtype=torch.int64, device="cuda"), []
    for _ in range(7):
        with torch.profiler.profile(
            activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True
        ) as profile:
            ballast.zero_()
            call()
            torch.cuda.synchronize()
        events = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
        events.sort(key=lambda event: event.time_range.start)
        samples.append(1000 * sum(event.device_time for event in events[1:]))  # the first is the flush
    return statistics.median(samples)


def events_ns(call: Call) -> float:
    """Between two events on an idle GPU, so the host's time until the first launch counts too."""
    samples = []
    for _ in range(20):
        torch.cuda.synchronize()
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        call()
        end.record()
        torch.cuda.synchronize()
        samples.append(1e6 * start.elapsed_time(end))
    return statistics.fmean(samples)


def loop_ns(call: Call) -> float:
    """For one call of a warm loop."""

    def seconds_a_call(calls: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            call()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    return 1e9 * seconds_a_call(max(1, round(_LOOP_S / seconds_a_call(4))))
