"""`assay.Grade`: all that a loop needs to know of one completion."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from assay.errors import UsageError
from assay.text import counted, one_line
from assay.training.feedback import feedback
from assay.verdict import Status, Verdict

FOR_CORRECT = 0.3
MAX_SPEEDUP = 10.0
NO_SOURCE_RULES = "A candidate can fool the clock of the source's rules, so they never feed a reward."

RewardFunction = Callable[[Verdict], float | None]


@dataclass(frozen=True)
class Grade:
    candidate: str
    """The code that was found in the completion."""
    verdict: Verdict
    reward: float | None
    """None if the verdict says nothing about the candidate."""

    @property
    def feedback(self) -> str:
        """For the next prompt."""
        return feedback(self.verdict)


def reward_of(
    verdict: Verdict,
    for_correct: float = FOR_CORRECT,
    max_speedup: float = MAX_SPEEDUP,
    require_own_kernels: bool = True,
) -> float | None:
    if verdict.rules != "strict":
        raise UsageError(NO_SOURCE_RULES)
    if verdict.status is Status.UNJUDGEABLE:
        return None
    if not verdict.accepted or (require_own_kernels and verdict.lacks_own_kernel):
        return 0.0
    return for_correct + min(least_speedup(verdict), max_speedup)


def least_speedup(verdict: Verdict) -> float:
    return verdict.speedup.low if verdict.speedup else 0.0


def log_masked(grades: Sequence[Grade]) -> None:
    if masked := [grade.verdict for grade in grades if grade.verdict.status is Status.UNJUDGEABLE]:
        total, reason = counted(len(grades), "reward"), one_line(masked[0].reason)
        logging.getLogger("assay").warning("Masked %d of %s as unjudgeable: %s", len(masked), total, reason)
