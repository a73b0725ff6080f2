"""The result of a comparison, as plain data."""

from typing import Literal

from assay.verdict import Part, Speedup, Status, Verdict, Versioned

Pace = Literal["faster", "slower", "same", "unclear"]


class ComparedWorkload(Part):
    id: str
    time_ns: float
    """Of one call."""
    over_first: Speedup | None = None
    against_first: Pace = "unclear"


class ComparedCandidate(Part):
    candidate: str
    status: Status
    speedup: Speedup | None
    """Over the baseline, as in its verdict."""
    against_first: Pace = "unclear"
    over_first: Speedup | None = None
    """The first candidate's time over this one's, as the geometric mean over the workloads."""
    runs: int = 0
    """How many pairs of processes have timed it beside the first."""
    note: str = ""
    """Why it could not be timed beside the first."""
    sweep: dict[str, str] = {}
    workloads: tuple[ComparedWorkload, ...] = ()
    verdict: Verdict


class Comparison(Versioned):
    candidates: tuple[ComparedCandidate, ...]
    """In the order given."""
    seed: str
