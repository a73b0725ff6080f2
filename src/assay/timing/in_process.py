"""In-process timers, as upstream benchmarks use them. The code being timed can fool each one."""

import itertools
import time
from collections.abc import Callable

import torch
from torch._C._autograd import DeviceType

from assay.timing.spec import TimerSpec

Action = Callable[[], object]

_MARKER = "spin_kernel"  # what torch.cuda._sleep launches


def samples_ns(spec: TimerSpec, device: torch.device, reset: Action, call: Action) -> list[float]:
    on_gpu = device.type == "cuda"
    size = spec.flush_bytes if on_gpu else 0
    if isinstance(size, str):
        size = 2 * torch.cuda.get_device_properties(0).L2_cache_size
    flush_buffer = torch.empty(size // 8, dtype=torch.int64, device=device)

    def prepare() -> None:
        reset()
        if on_gpu:
            torch.cuda.synchronize()
            flush_buffer.zero_()

    def take(count: int) -> list[float]:
        if on_gpu and spec.clock != "host":
            return [_by_events(prepare, call) for _ in range(count)]
        return [_by_host(prepare, call, torch.cuda.synchronize if on_gpu else int) for _ in range(count)]

    with torch.set_grad_enabled(spec.with_grad):
        take(spec.warm_up_calls)
        traced = on_gpu and spec.clock == "activities" and _by_activities(prepare, call, spec.calls)
        return [max(sample, 1.0) for sample in traced or take(spec.calls)]


def _by_events(prepare: Action, call: Action) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    prepare()
    start.record()
    call()
    end.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(end)) * 1e6


def _by_host(prepare: Action, call: Action, wait: Action) -> float:
    prepare()
    wait()
    start = time.perf_counter_ns()
    call()
    wait()
    return time.perf_counter_ns() - start


def _by_activities(prepare: Action, call: Action, count: int) -> list[float]:
    """Empty if CUPTI dropped records, or a call did nothing on the GPU."""
    with torch.autograd.profiler.profile(use_device="cuda", use_kineto=True) as profile:
        for _, step in itertools.product(range(count), (prepare, call)):
            step()
            torch.cuda.synchronize()
            torch.cuda._sleep(1)
            torch.cuda.synchronize()
    events = profile.kineto_results.events()
    work = [
        each for each in events if each.device_type() == DeviceType.CUDA and not each.is_user_annotation()
    ]
    steps: list[list[tuple[int, int]]] = [[]]
    for event in sorted(work, key=lambda each: each.start_ns()):
        if _MARKER in event.name():
            steps.append([])
        else:
            steps[-1].append((event.start_ns(), event.start_ns() + event.duration_ns()))
    if len(steps) != 2 * count + 1 or not all(steps[1::2]):
        return []
    return [max(end for _, end in spans) - spans[0][0] for spans in steps[1::2]]
