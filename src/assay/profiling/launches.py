"""Lists the kernels that a candidate launches, with their times and resources."""

import json
import math
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from assay.own_kernels.host import operator_times
from assay.profiling.occupancy import Multiprocessor, occupancy
from assay.profiling.record import Launch
from assay.targets.target import Target

_CALLS = 5
_MOST_LAUNCHES = 200
_ON_THE_DEVICE = ("kernel", "gpu_memcpy", "gpu_memset")


def launches(call: Callable[[], object], target: Target, local_bytes: Mapping[str, int]) -> list[Launch]:
    """The longest first. Each time is the median of several calls, each on a cold cache."""
    seen: dict[tuple[object, ...], list[Launch]] = {}
    for _ in range(_CALLS):
        target.flush_cache()
        target.synchronize()
        on_gpu = target.device.type == "cuda"
        for launch in _kernels(call, local_bytes) if on_gpu else _operators(call):
            seen.setdefault((launch.id, launch.grid, launch.block), []).append(launch)
    typical = (
        each[0].model_copy(update={"time_ns": statistics.median(one.time_ns for one in each)})
        for each in seen.values()
    )
    return sorted(typical, key=lambda launch: -launch.time_ns)[:_MOST_LAUNCHES]


def _operators(call: Callable[[], object]) -> list[Launch]:
    with operator_times() as times:
        start = time.perf_counter_ns()
        call()
        elapsed_ns = time.perf_counter_ns() - start
    times["outside ATen"] = elapsed_ns - times.total()
    return [Launch(id=name, time_ns=time_ns) for name, time_ns in times.items() if time_ns > 0]


def _kernels(call: Callable[[], object], local_bytes: Mapping[str, int]) -> list[Launch]:
    with torch.autograd.profiler.profile(use_device="cuda", use_kineto=True) as profile:
        call()
        torch.cuda.synchronize()
    profile.export_chrome_trace("trace.json")  # only this form has a launch's resources
    groups: dict[str, list[Any]] = {}
    for event in json.loads(Path("trace.json").read_bytes())["traceEvents"]:
        if event.get("cat") in _ON_THE_DEVICE:
            key = f"{event['name']} {event['args'].get('grid')} {event['args'].get('block')}"
            groups.setdefault(key, []).append(event)
    return [_describe(events, local_bytes) for events in groups.values()]


def _describe(events: list[Any], local_bytes: Mapping[str, int]) -> Launch:
    name, facts = events[0]["name"], events[0]["args"]
    timed = Launch(id=name, count=len(events), time_ns=1000 * sum(event["dur"] for event in events))
    if "registers per thread" not in facts:
        return timed
    gpu: Any = torch.cuda.get_device_properties(0)
    sm = Multiprocessor(
        (gpu.major, gpu.minor),
        gpu.multi_processor_count,
        gpu.max_threads_per_multi_processor,
        gpu.regs_per_multiprocessor,
        gpu.shared_memory_per_multiprocessor,
    )
    used = {"registers": facts["registers per thread"], "shared_bytes": facts["shared memory"]}
    share, limit = occupancy(sm, blocks=math.prod(facts["grid"]), threads=math.prod(facts["block"]), **used)
    shape = {"grid": tuple(facts["grid"]), "block": tuple(facts["block"])}
    found = {"spill_bytes": local_bytes.get(name), "occupancy": share, "limited_by": limit}
    return timed.model_copy(update=used | shape | found)
