"""How far a run has come."""

from assay.batch.plan import BadJob
from assay.verdict import Note, Status, Versioned


class RunSummary(Versioned):
    """What `assay.run` returns, and passes to `progress` on the way."""

    out: str
    jobs: int = 0
    """Those that can get a verdict: bad ones are not counted."""
    kept: int = 0
    """Verdicts from earlier runs."""
    judged: int = 0
    statuses: dict[Status, int] = {}
    """Of the kept and the judged together."""
    machine_failures: int = 0
    """Verdicts that the next run tries again."""
    bad_jobs: tuple[BadJob, ...] = ()
    warnings: tuple[Note, ...] = ()
    seconds: float = 0.0
    verdicts_per_minute: float | None = None

    @property
    def seconds_left(self) -> float | None:
        rate = self.verdicts_per_minute
        return 60 * (self.jobs - self.kept - self.judged) / rate if rate else None
