"""What a check of problems has found."""

from typing import Literal

from assay.verdict import Note, Part, Versioned

Health = Literal["broken", "constant", "not_checked", "fixed_answer", "sound"]
"""From the worst to the best."""


class CheckedProblem(Part):
    name: str
    problem: str
    """Its path."""
    status: Health
    reason: str = ""
    detail: str = ""
    """A traceback, or a compiler's messages."""
    warnings: tuple[Note, ...] = ()
    format: str | None = None
    """Null if it could not be read."""
    constants: dict[str, str] = {}
    """Those of `--set` that it has."""
    workload_count: int = 0


class PassedOver(Part):
    """A file that is no problem as it stands, and might have been meant as one."""

    path: str
    reason: str


class CheckReport(Versioned):
    """What `assay.check` returns."""

    target: str
    seed: str
    total: int
    """While the check is under way, `problems` has only those that are done."""
    problems: tuple[CheckedProblem, ...]
    passed_over: tuple[PassedOver, ...] = ()
    seconds: float = 0.0

    @property
    def unjudgeable(self) -> list[CheckedProblem]:
        """Those on which no candidate could get a verdict."""
        return [each for each in self.problems if each.status in ("broken", "constant")]
