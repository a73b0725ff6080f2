"""Computes a speed-up and its confidence interval from timing samples."""

import math
import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from assay.timing.estimates import Estimate, log_ratio, trimmed_mean
from assay.verdict import Speedup, Times

# Two processes that run the same Python differ in host time by chance: cores, caches, wake-ups.
_HOST_SLACK = 1.25
_FEW_LAUNCHES_NS = 50_000.0
_LEAST_NET_SHARE = 0.1
_BETWEEN_PROCESSES_NS = 1500.0
"""How much one kernel's cold time differs between two processes, for as long as they live, on an H100."""


@dataclass
class Samples:
    """Nanoseconds per call, with one sample for each round of calls."""

    device: list[float] = field(default_factory=list)
    call: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class Score:
    speedup: Speedup
    candidate: Times
    baseline: Times
    relative_margin: float
    """The margin from sampling noise alone, which more rounds would shrink."""
    lasting_margin: float = 0.0
    """The systematic margin, which more rounds would not shrink."""
    host_bound: bool = False


def by_call_time(candidate: Samples, baseline: Samples, overhead_ns: float) -> Score:
    """Scores wall time less overhead. A candidate could skip some overhead, so `low` subtracts none."""
    candidate_net, baseline_net = (_net(each.call, overhead_ns) for each in (candidate, baseline))
    net, cautious = log_ratio(baseline_net, candidate_net), log_ratio(baseline_net, candidate.call)
    low = math.exp(min(net.low, cautious.low))
    speedup = Speedup(value=math.exp(net.value), low=low, high=math.exp(net.high), clock="call")
    return Score(speedup, _times(candidate, overhead_ns), _times(baseline, overhead_ns), net.margin)


def by_device_time(
    candidate: Samples, baseline: Samples, overhead_ns: float, switch_margin_ns: float
) -> Score:
    """Scores GPU time, unless the candidate's wall time shows that it does its work on the host."""
    candidate_ns, baseline_ns = (trimmed_mean(each.device).value for each in (candidate, baseline))
    ratio = log_ratio(baseline.device, candidate.device)
    margin = math.hypot(ratio.margin, switch_margin_ns * (1 / candidate_ns - 1 / baseline_ns))
    floor = _host_floor(candidate, baseline, baseline_ns, overhead_ns)
    scored_ns = max(candidate_ns, floor.value)
    systematic = math.log1p(_BETWEEN_PROCESSES_NS / min(candidate_ns, baseline_ns))

    def extremes(spread: float) -> tuple[float, float]:
        factor = math.exp(spread)
        return max(candidate_ns * factor, floor.high), max(candidate_ns / factor, floor.low)

    slowest, quickest = extremes(math.hypot(margin, systematic))
    speedup = Speedup(
        value=baseline_ns / scored_ns, low=baseline_ns / slowest, high=baseline_ns / quickest, clock="device"
    )
    return Score(
        speedup,
        _times(candidate, overhead_ns, scored_ns),
        _times(baseline, overhead_ns, baseline_ns),
        relative_margin=math.log(operator.truediv(*extremes(margin))) / 2,
        lasting_margin=systematic,
        host_bound=extremes(margin)[0] == floor.high,
    )


def by_upstream_clock(candidate: Times, baseline: Times) -> Score:
    """Scores by the upstream benchmark's own timer and statistic. The samples are unpaired."""
    times = candidate, baseline
    errors = (
        statistics.stdev(s.call_samples_ns) / s.scored_ns / math.sqrt(len(s.call_samples_ns)) for s in times
    )
    margin, value = 1.96 * math.hypot(*errors), times[1].scored_ns / times[0].scored_ns
    speedup = Speedup(
        value=value, low=value / math.exp(margin), high=value * math.exp(margin), clock="source"
    )
    return Score(speedup, times[0], times[1], margin)


def geometric_mean(speedups: Sequence[Speedup]) -> Speedup:
    value, low, high = (
        statistics.geometric_mean([getattr(speedup, part) for speedup in speedups])
        for part in ("value", "low", "high")
    )
    return Speedup(value=value, low=low, high=high, clock=speedups[0].clock) if speedups[1:] else speedups[0]


def _host_floor(
    candidate: Samples, baseline: Samples, baseline_device_ns: float, overhead_ns: float
) -> Estimate:
    """A lower bound on the device time that the candidate is charged, from how long its calls take."""
    beyond_baseline, in_proportion = [], []
    for candidate_ns, baseline_ns in zip(candidate.call, baseline.call, strict=True):
        baseline_host_ns = max(baseline_ns - baseline_device_ns, overhead_ns)
        beyond_baseline.append(candidate_ns - _HOST_SLACK * baseline_host_ns)
        # A baseline of many small launches has host time in which a candidate could compute everything.
        baseline_net_ns = max(baseline_ns - overhead_ns, baseline_device_ns)
        share = (candidate_ns - overhead_ns - _FEW_LAUNCHES_NS) / baseline_net_ns
        in_proportion.append(baseline_device_ns * share / _HOST_SLACK)
    return max(trimmed_mean(beyond_baseline), trimmed_mean(in_proportion), key=lambda floor: floor.value)


def _net(samples: Sequence[float], overhead_ns: float) -> list[float]:
    return [max(sample - overhead_ns, _LEAST_NET_SHARE * overhead_ns) for sample in samples]


def _times(samples: Samples, overhead_ns: float, scored_ns: float | None = None) -> Times:
    call_ns = trimmed_mean(_net(samples.call, overhead_ns)).value
    return Times(
        scored_ns=scored_ns or call_ns,
        device_ns=trimmed_mean(samples.device).value if samples.device else None,
        call_ns=call_ns,
        device_samples_ns=tuple(map(round, samples.device)),
        call_samples_ns=tuple(map(round, samples.call)),
    )
