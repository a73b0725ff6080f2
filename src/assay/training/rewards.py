"""`assay.Reward`: verdicts as numbers, in the calling conventions of TRL and verl."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from assay.errors import MachineError, UsageError
from assay.formats.completions import Completion
from assay.judging.coordinator.devices import GPU_NOT_USED
from assay.training.grades import FOR_CORRECT, MAX_SPEEDUP, NO_SOURCE_RULES, Grade, least_speedup, reward_of
from assay.training.judge import Answer, Judge
from assay.verdict import Verdict


class Reward:
    """`for_correct` plus the speed-up's lower end; 0 if refused or with no kernel; None if unjudgeable."""

    def __init__(
        self,
        judge: Judge,
        *,
        for_correct: float = FOR_CORRECT,
        max_speedup: float = MAX_SPEEDUP,
        problem_column: str = "problem",
        require_own_kernels: bool = True,
    ) -> None:
        if not isinstance(judge, Judge):
            raise UsageError(f"A Reward needs an assay.Judge, not {judge!r:.80}.")
        if judge.rules != "strict":
            raise UsageError(NO_SOURCE_RULES)
        for name, value in (("for_correct", for_correct), ("max_speedup", max_speedup)):
            if not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise UsageError(f"{name} must be a finite number from 0 up, not {value!r}.")
        self.__name__ = "assay"  # TRL logs a reward under this name
        self._judge = judge
        self._for_correct, self._max_speedup = float(for_correct), float(max_speedup)
        self._problem_column = problem_column
        self._requires_own_kernels = bool(require_own_kernels)

    def of(self, verdict: Verdict) -> float | None:
        return reward_of(verdict, self._for_correct, self._max_speedup, self._requires_own_kernels)

    def __call__(self, completions: Sequence[Completion], **columns: Any) -> list[float | None]:
        """For TRL's trainers, which pass each column of the data set by name."""
        if self._problem_column not in columns:
            raise UsageError(
                f"The data set has no column {self._problem_column!r} with the problems' source text. "
                f"Name one with problem_column. The reward was given: {', '.join(columns) or 'nothing else'}."
            )
        return [grade.reward for grade in self._graded(columns[self._problem_column], completions)]

    def verl(self, *, solution_str: str, ground_truth: str, **_: Any) -> dict[str, float]:
        """For verl's managers that score one response at a time. The ground truth is the problem."""
        return self.verl_batch(solution_strs=[solution_str], ground_truths=[ground_truth])[0]

    async def verl_async(self, *, solution_str: str, ground_truth: str, **_: Any) -> dict[str, float]:
        """For verl's reward loop, which awaits many responses at once."""
        [grade] = await self._judge.agrade(_answers([ground_truth], [solution_str]), reward=self.of)
        return _for_verl(grade)

    def verl_batch(
        self, *, solution_strs: Iterable[str], ground_truths: Iterable[str], **_: Any
    ) -> list[dict[str, float]]:
        """For the `batch` manager of verl's earlier versions."""
        return [_for_verl(grade) for grade in self._graded(ground_truths, solution_strs)]

    def _graded(self, problems: Iterable[str], completions: Iterable[Completion]) -> list[Grade]:
        return self._judge.grade(_answers(problems, completions), reward=self.of)


def _for_verl(grade: Grade) -> dict[str, float]:
    """verl takes no None, wants the same keys from every response, and averages each."""
    # Here a hidden GPU is Ray's doing and not the user's, and nobody reads a reward worker's log.
    for warning in (each for each in grade.verdict.warnings if each.id == GPU_NOT_USED):
        raise MachineError(
            f"{warning.message} Rewards from the CPU would teach the wrong thing, so make the judge with "
            'assay.Judge(gpu=N), or with target="cpu" if you mean that.'
        )
    return {
        "score": grade.reward or 0.0,
        "acc": float(grade.verdict.accepted),
        "speedup_low": least_speedup(grade.verdict),
        "masked": float(grade.reward is None),
    }


def _answers(problems: Iterable[str], completions: Iterable[Completion]) -> list[Answer]:
    texts, written = list(problems), list(completions)
    if isinstance(problems, str) or len(texts) != len(written):
        raise UsageError(f"There must be a list with a problem for each of the {len(written)} completions.")
    for text in texts:
        if not isinstance(text, str):
            raise UsageError(f"A problem must be source text, not {text!r:.80}.")
    return list(zip(texts, written, strict=True))
