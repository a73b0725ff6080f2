"""`assay.Reward`: verdicts as numbers, in the calling conventions of TRL and verl."""

import logging
import math
from collections.abc import Iterable, Sequence
from typing import Any

from assay.errors import UsageError
from assay.formats.completions import Completion, candidate_in
from assay.text import counted, one_line
from assay.training.judge import Judge, Pair
from assay.verdict import Status, Verdict

_LOG = logging.getLogger("assay")
_NO_SOURCE_RULES = "A candidate can fool the clock of the source's rules, so they never feed a reward."


class Reward:
    """`for_correct` plus the speed-up's lower end; 0 if refused or with no kernel; None if unjudgeable."""

    def __init__(
        self,
        judge: Judge,
        *,
        for_correct: float = 0.3,
        max_speedup: float = 10.0,
        problem_column: str = "problem",
        require_own_kernels: bool = True,
    ) -> None:
        if not isinstance(judge, Judge):
            raise UsageError(f"A Reward needs an assay.Judge, not {judge!r:.80}.")
        if judge.rules != "strict":
            raise UsageError(_NO_SOURCE_RULES)
        for name, value in (("for_correct", for_correct), ("max_speedup", max_speedup)):
            if not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise UsageError(f"{name} must be a finite number from 0 up, not {value!r}.")
        self.__name__ = "assay"  # TRL logs a reward under this name
        self._judge = judge
        self._for_correct, self._max_speedup = float(for_correct), float(max_speedup)
        self._problem_column = problem_column
        self._requires_own_kernels = bool(require_own_kernels)

    def of(self, verdict: Verdict) -> float | None:
        if verdict.rules != "strict":
            raise UsageError(_NO_SOURCE_RULES)
        if verdict.status is Status.UNJUDGEABLE:
            return None
        if not verdict.accepted or (self._requires_own_kernels and verdict.lacks_own_kernel):
            return 0.0
        return self._for_correct + min(_least_speedup(verdict), self._max_speedup)

    def __call__(self, completions: Sequence[Completion], **columns: Any) -> list[float | None]:
        """For TRL's trainers, which pass each column of the data set by name."""
        if self._problem_column not in columns:
            raise UsageError(
                f"The data set has no column {self._problem_column!r} with the problems' source text. "
                f"Name one with problem_column. The reward was given: {', '.join(columns) or 'nothing else'}."
            )
        return [self.of(verdict) for verdict in self._judged(columns[self._problem_column], completions)]

    def verl(self, *, solution_str: str, ground_truth: str, **_: Any) -> dict[str, float]:
        """For verl's managers that score one response at a time. The ground truth is the problem."""
        return self.verl_batch(solution_strs=[solution_str], ground_truths=[ground_truth])[0]

    async def verl_async(self, *, solution_str: str, ground_truth: str, **_: Any) -> dict[str, float]:
        """For verl's reward loop, which awaits many responses at once."""
        verdicts = await self._judge.abatch(_pairs([ground_truth], [solution_str]))
        _log_masked(verdicts)
        return self._for_verl(verdicts[0])

    def verl_batch(
        self, *, solution_strs: Iterable[str], ground_truths: Iterable[str], **_: Any
    ) -> list[dict[str, float]]:
        """For verl's `batch` manager."""
        return [self._for_verl(verdict) for verdict in self._judged(ground_truths, solution_strs)]

    def _judged(self, problems: Iterable[str], completions: Iterable[Completion]) -> list[Verdict]:
        pairs = _pairs(problems, completions)
        # The same code is judged once, so that noise gives no copy an advantage over another.
        distinct = list(dict.fromkeys(pairs))
        found = dict(zip(distinct, self._judge.batch(distinct), strict=True))
        verdicts = [found[pair] for pair in pairs]
        _log_masked(verdicts)
        return verdicts

    def _for_verl(self, verdict: Verdict) -> dict[str, float]:
        """verl takes no None, wants the same keys from every response, and averages each."""
        reward = self.of(verdict)
        return {
            "score": reward or 0.0,
            "acc": float(verdict.accepted),
            "speedup_low": _least_speedup(verdict),
            "masked": float(reward is None),
        }


def _least_speedup(verdict: Verdict) -> float:
    return verdict.speedup.low if verdict.speedup else 0.0


def _pairs(problems: Iterable[str], completions: Iterable[Completion]) -> list[Pair]:
    texts, candidates = list(problems), list(map(candidate_in, completions))
    if isinstance(problems, str) or len(texts) != len(candidates):
        raise UsageError(
            f"There must be a list with a problem for each of the {len(candidates)} completions."
        )
    for text in texts:
        if not isinstance(text, str):
            raise UsageError(f"A problem must be source text, not {text!r:.80}.")
    return list(zip(texts, candidates, strict=True))


def _log_masked(verdicts: Sequence[Verdict]) -> None:
    if masked := [verdict for verdict in verdicts if verdict.status is Status.UNJUDGEABLE]:
        total = counted(len(verdicts), "reward")
        _LOG.warning("Masked %d of %s as unjudgeable: %s", len(masked), total, one_line(masked[0].reason))
