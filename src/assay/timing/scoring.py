"""Computes a speed-up and its confidence interval from timing samples."""

import math
import operator
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from assay.timing.estimates import Estimate, log_ratio, middle_mean, trimmed_mean
from assay.timing.stopping import LEAST_ROUNDS
from assay.verdict import Speedup, Times

# Two processes that run the same Python differ in host time by chance: cores, caches, wake-ups.
_HOST_SLACK = 1.25
_FEW_LAUNCHES_NS = 50_000.0
_MOST_OVERHEAD_SHARE = 0.8
_OVERHEAD_SPREAD = 1.15
_MOST_SERIES_FACTOR, _MOST_SERIES_GAIN_NS = 1.15, 4000.0
_WRITE_BACK_BYTES_PER_NS, _LONGEST_WRITE_BACK_NS = 4000, 5000.0
_COPY_SLACK, _COPY_SLACK_NS = 1.05, 5000.0
_LEAST_SCORED_NS = 2000.0  # below that, the ratio of two times is the noise of the context switch
_BETWEEN_PROCESSES_NS = 2000.0
"""How much one kernel's cold time differs between two processes, for as long as they live, on an H200."""
_BETWEEN_PROCESSES_EACH_CALL_NS = 270.0  # the part of that which the calls of a series do not share


@dataclass
class Samples:
    """Nanoseconds per call, with one sample for each round of calls."""

    device: list[float] = field(default_factory=list)
    call: list[float] = field(default_factory=list)
    gated: bool = False
    elapsed: list[float] = field(default_factory=list)
    """Behind the gate, by the host's clock. It holds the copy engines' time, which `device` lacks."""
    switch_margin_ns: float = 0.0
    series: list[float] = field(default_factory=list)
    """Device time of several calls together."""
    trusted: bool = True
    """Said of a baseline. One that is another candidate is charged as the candidate is."""

    def per_call_in_series(self, calls: int) -> "Samples":
        device = [each / calls for each in self.series]
        return replace(
            self, device=device, elapsed=[], series=[], switch_margin_ns=self.switch_margin_ns / calls
        )

    def back_to_back(self, launches_ns: Sequence[float], calls_per_series: int) -> list[float]:
        """The host queues a call while the device runs the one before, so the slower of them counts.

        A host that has just woken is slower than in a long loop, so only its quickest rounds count.
        """
        has_series = len(self.series) >= LEAST_ROUNDS and not self.has_copies
        device = self.per_call_in_series(calls_per_series).device if has_series else self.on_device
        device_ns = middle_mean(device)
        quickest = sorted(launches_ns)[:LEAST_ROUNDS]
        return [max(each, device_ns) for each in quickest] if quickest[0] > device_ns else device

    def calls_less(self, overhead_ns: float) -> list[float]:
        """For a side whose call times alone hold a round's overhead."""
        return _net(self.call, subtracted(self, self, overhead_ns))

    @property
    def may_have_copies(self) -> bool:
        """One sample without room for them rules them out."""
        return min(self.elapsed, default=math.inf) > _with_copy_slack(self.device)

    @property
    def has_copies(self) -> bool:
        return len(self.elapsed) > 1 and self.may_have_copies

    @property
    def on_device(self) -> list[float]:
        return self.elapsed if self.has_copies else self.device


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
    counts_copies: bool = False
    calls_per_series: int = 1


def overhead(empty_rounds_ns: Sequence[float]) -> float:
    """Load on the host only adds to a round, and what it adds must not be subtracted from other rounds."""
    return min(statistics.median(empty_rounds_ns), _OVERHEAD_SPREAD * min(empty_rounds_ns))


def subtracted(candidate: Samples, baseline: Samples, overhead_ns: float) -> float:
    """The same for every sample of both sides, and never all of one."""
    return min(overhead_ns, _MOST_OVERHEAD_SHARE * min(*candidate.call, *baseline.call))


def by_call_time(candidate: Samples, baseline: Samples, overhead_ns: float, slowdown: float = 1) -> Score:
    """Scores wall time less overhead. A candidate could skip some overhead, so `low` subtracts none.

    A busy host can favour one process for many rounds on end, by up to its `slowdown`.
    """
    overhead_ns = subtracted(candidate, baseline, overhead_ns)
    candidate_net, baseline_net = (_net(each.call, overhead_ns) for each in (candidate, baseline))
    net, cautious = log_ratio(baseline_net, candidate_net), log_ratio(baseline_net, candidate.call)
    low, high = math.exp(min(net.low, cautious.low)) / slowdown, math.exp(net.high) * slowdown
    speedup = Speedup(value=math.exp(net.value), low=low, high=high, clock="call")
    sides = _times(candidate, overhead_ns), _times(baseline, overhead_ns)
    return Score(speedup, *sides, net.margin + math.log(slowdown))


def end_to_end(candidate: Samples, baseline: Samples, overhead_ns: float, on_device: Score) -> Speedup:
    """Beside a score by device time. It allows for the difference between two processes too."""
    sides = on_device.candidate, on_device.baseline
    is_host_bound = any((each.call_ns or 0) > _HOST_SLACK * each.scored_ns for each in sides)
    spread = _HOST_SLACK if is_host_bound else math.exp(on_device.lasting_margin)
    return by_call_time(candidate, baseline, overhead_ns, spread).speedup


def by_device_time(
    candidate: Samples,
    baseline: Samples,
    overhead_ns: float,
    least_ns: float = 0,
    calls_per_series: int = 1,
    output_bytes: int = 0,
) -> Score:
    """A series resolves short calls better, but could be batched. So single calls must bear it out."""
    single = _by_device_time(candidate, baseline, overhead_ns, least_ns, 1)
    if len(candidate.series) < LEAST_ROUNDS or single.counts_copies:
        return single
    sides = [each.per_call_in_series(calls_per_series) for each in (candidate, baseline)]
    series = _by_device_time(sides[0], sides[1], overhead_ns, least_ns, calls_per_series)
    own_ns, theirs_ns = single.candidate.scored_ns, single.baseline.scored_ns
    # The switch after a call waits for the outputs that are still in the cache. A series waits only once.
    write_back_ns = min(
        output_bytes / _WRITE_BACK_BYTES_PER_NS, _LONGEST_WRITE_BACK_NS, own_ns / 3, theirs_ns / 3
    )
    gains_ns = own_ns - series.candidate.scored_ns, theirs_ns - series.baseline.scored_ns
    if min(gains_ns) < -_MOST_SERIES_GAIN_NS or max(gains_ns) > _MOST_SERIES_GAIN_NS + write_back_ns:
        return single  # a warm cache shortens the series
    alone, together = single.speedup, series.speedup
    shift = (theirs_ns - write_back_ns) / (own_ns - write_back_ns) / alone.value
    overlap = alone.low * min(shift, 1) <= together.high and together.low <= alone.high * max(shift, 1)
    # A slow switch looks like batching, so a slower kernel may rise to the limit of one as fast.
    most = _MOST_SERIES_FACTOR * max(alone.value, 1) * max(shift, 1)
    least = 0 if baseline.trusted else min(alone.value, 1) * min(shift, 1) / _MOST_SERIES_FACTOR
    if overlap and least <= together.value <= most:
        return series
    # Either the candidate batches its calls, or its process switches slowly. The interval allows for both.
    ends = {"low": min(alone.low, together.low), "high": max(alone.high, together.high)}
    return replace(single, speedup=alone.model_copy(update=ends))


def _by_device_time(
    candidate: Samples, baseline: Samples, overhead_ns: float, least_ns: float, calls: int
) -> Score:
    """A candidate that was not gated may have worked on the host, and is charged for it."""
    overhead_ns = subtracted(candidate, baseline, overhead_ns)
    candidate_ns, baseline_ns = (
        max(middle_mean(each.on_device), least_ns, _LEAST_SCORED_NS) for each in (candidate, baseline)
    )
    own, theirs = candidate.switch_margin_ns / candidate_ns, baseline.switch_margin_ns / baseline_ns
    switch_margin = own - theirs if candidate.gated == baseline.gated else math.hypot(own, theirs)
    margin = math.hypot(_sampling_margin(candidate, baseline), switch_margin)
    floor = _host_floor(candidate, baseline, baseline_ns, overhead_ns)
    scored_ns = max(candidate_ns, floor.value)
    if not baseline.trusted:
        rivals_floor = _host_floor(baseline, candidate, candidate_ns, overhead_ns)
        if rivals_floor.value > baseline_ns:
            baseline_ns = rivals_floor.value
            margin = math.hypot(margin, rivals_floor.margin / baseline_ns)
    between_ns = math.hypot(_BETWEEN_PROCESSES_NS / calls, _BETWEEN_PROCESSES_EACH_CALL_NS * (calls > 1))
    systematic = math.log1p(between_ns / min(candidate_ns, baseline_ns))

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
        counts_copies=candidate.has_copies or baseline.has_copies,
        calls_per_series=calls,
    )


def _sampling_margin(candidate: Samples, baseline: Samples) -> float:
    """A baseline with one sample of device time is taken to vary as much as a single call's time does."""
    if len(baseline.on_device) > 1:
        return log_ratio(baseline.on_device, candidate.on_device).margin
    own, calls = trimmed_mean(candidate.on_device), trimmed_mean(baseline.call)
    return math.hypot(own.margin / own.value, math.sqrt(len(baseline.call)) * calls.margin / calls.value)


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


def geometric_mean(speedups: Sequence[Speedup], noises: Sequence[float] = ()) -> Speedup:
    """`noises` are the parts of their margins that are independent, and so partly cancel."""
    if not speedups[1:]:
        return speedups[0]
    value = statistics.geometric_mean(each.value for each in speedups)

    def margin(end: str) -> float:
        margins = [abs(math.log(getattr(each, end) / each.value)) for each in speedups]
        own = list(map(min, margins, noises or [0.0] * len(margins)))
        shared = (math.sqrt(whole**2 - part**2) for whole, part in zip(margins, own, strict=True))
        return math.hypot(statistics.fmean(shared), noise_of_mean(own))

    low, high = value / math.exp(margin("low")), value * math.exp(margin("high"))
    return Speedup(value=value, low=low, high=high, clock=speedups[0].clock)


def noise_of_mean(noises: Sequence[float]) -> float:
    return math.hypot(*noises) / len(noises)


def _with_copy_slack(device_samples: Sequence[float]) -> float:
    return _COPY_SLACK * middle_mean(device_samples) + _COPY_SLACK_NS


def _host_floor(
    candidate: Samples, baseline: Samples, baseline_device_ns: float, overhead_ns: float
) -> Estimate:
    """A lower bound on the device time that the candidate is charged, from how long its calls take."""
    if candidate.gated:
        return Estimate(0.0, 0.0)
    if baseline.gated:  # so that avoiding the gate never earns more than the speed-up end to end
        ratio = log_ratio(*(_net(each.call, overhead_ns) for each in (candidate, baseline)))
        floor_ns = baseline_device_ns * math.exp(ratio.value)
        return Estimate(floor_ns, floor_ns * ratio.margin)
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
    return [sample - overhead_ns for sample in samples]


def _times(samples: Samples, overhead_ns: float, scored_ns: float | None = None) -> Times:
    call_ns = middle_mean(_net(samples.call, overhead_ns))
    return Times(
        scored_ns=scored_ns or call_ns,
        device_ns=middle_mean(samples.on_device) if samples.device else None,
        call_ns=call_ns,
        device_samples_ns=tuple(map(round, samples.on_device)),
        call_samples_ns=tuple(map(round, samples.call)),
        gated=samples.gated,
    )
