"""Draws a comparison: for each workload, each candidate's time as a bar, with its interval."""

from assay.comparing.record import ComparedCandidate, ComparedWorkload, Comparison
from assay.templates import Filters, template
from assay.text import duration, shortened

Row = tuple[ComparedCandidate, ComparedWorkload]


def by_workload(comparison: Comparison) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for candidate in comparison.candidates:
        for workload in candidate.workloads:
            groups.setdefault(workload.id, []).append((candidate, workload))
    return groups


def time_range_ns(workload: ComparedWorkload) -> tuple[float, float]:
    """What the interval of its ratio leaves open, if the first candidate's time is taken as exact."""
    ratio, time_ns = workload.over_first, workload.time_ns
    return (
        (time_ns * ratio.value / ratio.high, time_ns * ratio.value / ratio.low)
        if ratio
        else (time_ns, time_ns)
    )


def svg(comparison: Comparison) -> str:
    filters: Filters = {"duration": duration, "shortened": shortened, "time_range_ns": time_range_ns}
    return template(__package__, "plot.svg", filters).render(groups=by_workload(comparison))
