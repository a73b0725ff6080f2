"""A figure with the range that timing noise leaves it."""

import statistics
from collections.abc import Callable, Sequence

from typing_extensions import Self

from assay.verdict import Part, Speedup


class Figure(Part):
    """`low` and `high` are the same figure from the two ends of each verdict's interval."""

    value: float
    low: float
    high: float

    @classmethod
    def at_each_end(cls, compute: Callable[[str], float]) -> Self:
        return cls(value=compute("value"), low=compute("low"), high=compute("high"))


def geometric_mean(ratios: Sequence[Speedup | Figure]) -> Figure | None:
    if not ratios:
        return None
    return Figure.at_each_end(lambda end: statistics.geometric_mean([getattr(each, end) for each in ratios]))
