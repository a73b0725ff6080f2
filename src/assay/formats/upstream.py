"""How the upstream benchmark, the one that a format comes from, checks, times and ranks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, Protocol

import torch

from assay.checks import comparison
from assay.checks.reruns import Outputs
from assay.checks.tolerance import Tolerance
from assay.formats.stated_tolerance import StatedTolerance
from assay.problem import Source, Workload
from assay.text import one_line, shortened
from assay.timing.spec import TimerSpec
from assay.verdict import Note

Figures = dict[str, float]


@dataclass(frozen=True)
class CheckedCall:
    workload: Workload
    arguments: Callable[[], list[Any]]
    """A copy of them as they were before the call."""
    expected: Outputs
    actual: Outputs


@dataclass(frozen=True)
class CheckResult:
    error: str = ""
    output: str = ""
    tolerance: Tolerance | None = None
    """With which the offending elements can be shown."""
    figures: Figures = field(default_factory=dict)


@dataclass(frozen=True)
class UpstreamTiming:
    samples_ns: Sequence[float]
    scored_ns: float
    stop: Literal["converged", "budget", "fixed_count"] = "fixed_count"


class TimingHarness(Protocol):
    """The candidate or the baseline, ready to time itself on a workload's inputs."""

    is_candidate: bool

    def time(self, timer: TimerSpec, /) -> Sequence[float]: ...

    def outputs(self) -> Outputs:
        """Of the last timed call."""

    def renew(self, seed: int) -> None:
        """Draws other inputs."""

    def check(self) -> None:
        """Checks the last timed call by the upstream rules."""

    def refuse(self, reason: str) -> NoReturn: ...


class UpstreamRules(ABC):
    trial_seeds: Sequence[int] = (0,)
    timing_seed = 0
    least_timed_calls = 1
    absolute_tolerance: float | None = None
    """If one number holds for all problems."""
    judges_every_workload = False
    """A wrong answer does not end its run."""
    checker_scope: Literal["none", "integers", "values"] = "none"
    """The outputs that its checker may accept under the strict rules too, as several answers may be right."""
    ignores_order = False
    """Selected indices may come in any order, even where the reference sorts them."""
    binds_tolerance = False
    """Its stated tolerance must be met under the strict rules too, even where those are looser."""

    def states_tolerance(self, workload: Workload) -> bool:
        """Whether `check` says what accuracy the problem's author asks for."""
        return self.checker_scope != "none"

    @abstractmethod
    def check(self, trial: CheckedCall) -> CheckResult:
        """Unless `checker_scope` is "values", the outputs agree in names, shapes and types."""

    @abstractmethod
    def time(self, workload: Workload, harness: TimingHarness) -> UpstreamTiming: ...

    def figures(self, workload: Workload, candidate: UpstreamTiming, baseline: UpstreamTiming) -> Figures:
        """What it would publish for one workload."""
        return {}

    def summary(self, figures: Sequence[Mapping[str, float]]) -> Figures:
        """And for all that were timed."""
        return {}

    def remarks(self, candidate: Source, machine: Mapping[str, str | int]) -> list[Note]:
        """Warnings about what the benchmark would refuse or do differently."""
        return []


def check_all_close(
    trial: CheckedCall, tolerance_of: Callable[[torch.dtype], StatedTolerance]
) -> CheckResult:
    for name, expected in trial.expected.items():
        stated = tolerance_of(expected.dtype)
        if not comparison.all_close(expected, trial.actual[name], stated.rtol, stated.atol):
            bounds = (
                f"{stated.atol:g}"
                if stated.atol == stated.rtol
                else f"atol {stated.atol:g} and rtol {stated.rtol:g}"
            )
            error = f"{name} holds NaN, or lies outside the tolerance of {bounds}."
            return CheckResult(error, name, Tolerance(stated.rtol, stated.atol, elementwise=True))
    return CheckResult()


def refused_by(checker: str, message: object) -> CheckResult:
    return CheckResult(f"{checker} refuses the answer: {shortened(one_line(str(message)), 400)}")
