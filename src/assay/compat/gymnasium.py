"""Assay's problems as a Gymnasium environment. It needs the extra `gym`."""

import os
import string
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium

from assay.errors import UsageError
from assay.formats import open_problem
from assay.formats.cfunction import library
from assay.formats.sources import MAX_SOURCE_BYTES
from assay.judging.job import Job
from assay.judging.options import Options
from assay.training.judge import Judge
from assay.training.rewards import Reward
from assay.verdict import Verdict

__all__ = ["KernelEnv"]

Observation = dict[str, str]
_SAMPLED_CHARACTERS = 200


class _AnyText(gymnasium.spaces.Text):
    """Gymnasium's Text takes only a listed set of characters, and a model may write any."""

    def __init__(self) -> None:
        super().__init__(_SAMPLED_CHARACTERS, min_length=0, charset=string.printable)

    def contains(self, x: Any) -> bool:
        return isinstance(x, str) and len(x) <= MAX_SOURCE_BYTES


class KernelEnv(gymnasium.Env[Observation, str]):
    """An episode is a few tries at one problem. docs/training.md describes it."""

    def __init__(
        self,
        problems: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = "*",
        *,
        turns: int = 4,
        judge: Judge | None = None,
        for_correct: float = 0.3,
        max_speedup: float = 10.0,
        require_own_kernels: bool = True,
    ) -> None:
        """A problem is a path, or a pattern for the library's ids. Raises UsageError."""
        if type(turns) is not int or turns < 1:
            raise UsageError(f"turns must be a whole number from 1 up, not {turns!r}.")
        given = [problems] if isinstance(problems, str | os.PathLike) else problems
        self._problems = {name: pair for each in given for name, pair in _read(each).items()}
        if not self._problems:
            raise UsageError("An environment needs at least one problem.")
        parts: Any = gymnasium.spaces.Dict({"source": _AnyText(), "feedback": _AnyText()})
        self.observation_space = parts
        self.action_space = _AnyText()
        self.last_verdict: Verdict | None = None
        self._judge, self._owns_judge = judge or Judge(), judge is None
        self._reward = Reward(
            self._judge,
            for_correct=for_correct,
            max_speedup=max_speedup,
            require_own_kernels=require_own_kernels,
        )
        self._turns, self._turns_left = turns, 0
        self._name = ""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`seed` chooses the problem, unless `options` names one. The judge's inputs stay secret."""
        super().reset(seed=seed)
        names = list(self._problems)
        name = os.fspath((options or {}).get("problem") or names[self.np_random.integers(len(names))])
        if name not in self._problems:
            raise UsageError(f"This environment has no problem {name!r:.80}.")
        self._name, self._turns_left, self.last_verdict = name, self._turns, None
        return {"source": self._problems[name][1], "feedback": ""}, {"problem": name}

    def step(self, action: str) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._turns_left:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset.")
        problem, source = self._problems[self._name]
        (grade,) = self._judge.grade([(problem, action)], reward=self._reward.of)
        self.last_verdict, masked = grade.verdict, grade.reward is None
        self._turns_left = 0 if masked else self._turns_left - 1
        info = {"problem": self._name, "status": grade.verdict.status.value, "masked": masked}
        observation = {"source": source, "feedback": grade.feedback}
        return observation, grade.reward or 0.0, not (masked or self._turns_left), masked, info

    def close(self) -> None:
        if self._owns_judge:
            self._judge.close()


def _read(problem: str | os.PathLike[str]) -> dict[str, tuple[str | Path, str]]:
    """By name, what the judge takes and what the agent sees."""
    name = os.fspath(problem)
    if isinstance(problem, str) and not ({".", "/"} & set(name) or os.path.lexists(name)):
        return {each.id: (each.id, each.text) for each in library.matching(name)}
    path = Path(name).absolute()
    # A bad file is to fail now, and not hours later.
    Job.from_text(path, "def run(*inputs): pass\n", Options())
    return {name: (path, open_problem(path).source.text)}


gymnasium.register("Assay-v0", entry_point=f"{__name__}:KernelEnv")
