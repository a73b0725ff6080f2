"""Decides from several runs, each with processes of its own, whether a candidate beats another."""

import math
from collections.abc import Sequence

from assay.comparing.record import Pace
from assay.timing.estimates import trimmed_mean
from assay.timing.scoring import geometric_mean
from assay.verdict import Speedup

LEAST_RUNS, MOST_RUNS = 4, 16
_LEAST_DIFFERENCE, _MOST_FOR_SAME = 1.01, 1.02
_REPEATED_LOOKS = 1.4  # an interval that is looked at after every pair must be so much wider to hold


def combined(runs: Sequence[Speedup]) -> Speedup:
    """A run's own interval must allow for what may differ between two processes. Many runs measure that."""
    cautious = geometric_mean(runs)
    if len(runs) < LEAST_RUNS:
        low, high = min(each.low for each in runs), max(each.high for each in runs)
        return cautious.model_copy(update={"low": low, "high": high})
    mean = trimmed_mean([math.log(each.value) for each in runs])
    value, margin = math.exp(mean.value), math.exp(_REPEATED_LOOKS * mean.margin)
    return Speedup(value=value, low=value / margin, high=value * margin, clock=cautious.clock)


def pace(ratio: Speedup) -> Pace:
    if ratio.low > _LEAST_DIFFERENCE:
        return "faster"
    if ratio.high < 1 / _LEAST_DIFFERENCE:
        return "slower"
    return "same" if ratio.low > 1 / _MOST_FOR_SAME and ratio.high < _MOST_FOR_SAME else "unclear"


def inverse(ratio: Speedup) -> Speedup:
    return Speedup(value=1 / ratio.value, low=1 / ratio.high, high=1 / ratio.low, clock=ratio.clock)


def quotient(top: Speedup, bottom: Speedup) -> Speedup:
    value, low, high = top.value / bottom.value, top.low / bottom.high, top.high / bottom.low
    return Speedup(value=value, low=low, high=high, clock=top.clock)
