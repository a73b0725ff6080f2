"""How a format's own benchmark checks, times and ranks."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn, Protocol

from assay.checks import comparison
from assay.checks.checker import Outputs
from assay.checks.tolerance import Tolerance
from assay.problem import Source, Workload
from assay.timing.spec import TimerSpec
from assay.verdict import Note

Figures = dict[str, float]


@dataclass(frozen=True)
class CheckedCall:
    workload: Workload
    arguments: Callable[[], list[Any]]
    """A copy of them as they were dealt."""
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
    """One side, ready to time itself on a workload's inputs."""

    is_candidate: bool

    def time(self, clocking: TimerSpec) -> Sequence[float]: ...

    def outputs(self) -> Outputs:
        """Of the last timed call."""

    def renew(self, seed: int) -> None:
        """Draws other inputs."""

    def check(self) -> None:
        """Holds the last timed call to these rules."""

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
    """The outputs for which it has a say under the strict rules too, since several answers may be right."""

    @abstractmethod
    def check(self, trial: CheckedCall) -> CheckResult:
        """Unless its authority is over values, the outputs agree in names, shapes and types."""

    @abstractmethod
    def time(self, workload: Workload, stand: TimingHarness) -> UpstreamTiming: ...

    def figures(self, workload: Workload, candidate: UpstreamTiming, baseline: UpstreamTiming) -> Figures:
        """What it would publish for one workload."""
        return {}

    def summary(self, figures: Sequence[Mapping[str, float]]) -> Figures:
        """And for all that were timed."""
        return {}

    def remarks(self, candidate: Source, machine: Mapping[str, str | int]) -> list[Note]:
        """What it would hold against a candidate that Assay does not."""
        return []


def all_close(trial: CheckedCall, tolerance: float) -> CheckResult:
    for name, expected in trial.expected.items():
        if not comparison.all_close(expected, trial.actual[name], tolerance):
            error = f"{name} holds NaN, or lies just outside the tolerance of {tolerance:g}."
            return CheckResult(error, name, Tolerance(tolerance, tolerance, elementwise=True))
    return CheckResult()


def by_mean(samples_ns: Sequence[float]) -> UpstreamTiming:
    return UpstreamTiming(samples_ns, statistics.fmean(samples_ns))
