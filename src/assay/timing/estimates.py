"""Trimmed means, which are robust to outliers, with their 95% confidence intervals."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

_TRIMMED_SHARE = 0.2
_FEW_SAMPLES_T = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776}


@dataclass(frozen=True)
class Estimate:
    value: float
    margin: float
    """Half the width of the 95% interval."""

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin


def trimmed_mean(samples: Sequence[float]) -> Estimate:
    """The mean of the middle three fifths, with Tukey and McLaughlin's interval."""
    return Estimate(middle_mean(samples), _margin(_winsorised(samples)))


def log_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    """The log of the ratio of two trimmed means. As many samples on each side are taken as pairs.

    Drift that a pair shares does not widen the interval.
    """
    top, bottom = middle_mean(numerators), middle_mean(denominators)
    if len(numerators) != len(denominators):
        margins = trimmed_mean(numerators).margin / top, trimmed_mean(denominators).margin / bottom
        return Estimate(math.log(top / bottom), math.hypot(*margins))
    pairs = zip(_winsorised(numerators), _winsorised(denominators), strict=True)
    return Estimate(math.log(top / bottom), _margin([above / top - below / bottom for above, below in pairs]))


def _cut(count: int) -> int:
    return int(count * _TRIMMED_SHARE)


def middle_mean(samples: Sequence[float]) -> float:
    cut = _cut(len(samples))
    return statistics.fmean(sorted(samples)[cut : len(samples) - cut])


def _winsorised(samples: Sequence[float]) -> list[float]:
    ordered, cut = sorted(samples), _cut(len(samples))
    return [min(max(sample, ordered[cut]), ordered[-1 - cut]) for sample in samples]


def _margin(winsorised: Sequence[float]) -> float:
    kept = len(winsorised) - 2 * _cut(len(winsorised))
    if kept < 2:
        raise ValueError("An interval needs at least two samples.")
    mean = statistics.fmean(winsorised)
    squares = sum((sample - mean) ** 2 for sample in winsorised)
    return _student_t(kept - 1) * math.sqrt(squares / (kept * (kept - 1)))


def _student_t(freedom: int) -> float:
    """The 97.5% quantile of Student's t, to three digits."""
    return _FEW_SAMPLES_T.get(freedom) or 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3
