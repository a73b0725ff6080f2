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
from assay.timing.home_clocks import Clocking
from assay.verdict import Note

Figures = dict[str, float]


@dataclass(frozen=True)
class Trial:
    workload: Workload
    arguments: Callable[[], list[Any]]
    """A copy of them as they were dealt."""
    expected: Outputs
    actual: Outputs


@dataclass(frozen=True)
class Opinion:
    objection: str = ""
    output: str = ""
    tolerance: Tolerance | None = None
    """With which the offending elements can be shown."""
    figures: Figures = field(default_factory=dict)


@dataclass(frozen=True)
class Clocked:
    samples_ns: Sequence[float]
    scored_ns: float
    stop: Literal["converged", "budget", "fixed_count"] = "fixed_count"


class Stand(Protocol):
    """One side, ready to time itself on a workload's inputs."""

    is_candidate: bool

    def time(self, clocking: Clocking) -> Sequence[float]: ...

    def outputs(self) -> Outputs:
        """Of the last timed call."""

    def renew(self, seed: int) -> None:
        """Draws other inputs."""

    def check(self) -> None:
        """Holds the last timed call to these rules."""

    def refuse(self, reason: str) -> NoReturn: ...


class HomeRules(ABC):
    trial_seeds: Sequence[int] = (0,)
    timing_seed = 0
    least_timed_calls = 1
    absolute_tolerance: float | None = None
    """If one number holds for all problems."""
    judges_every_workload = False
    """A wrong answer does not end its run."""
    authority: Literal["none", "integers", "values"] = "none"
    """The outputs for which it has a say under the strict rules too, since several answers may be right."""

    @abstractmethod
    def opinion(self, trial: Trial) -> Opinion:
        """Unless its authority is over values, the outputs agree in names, shapes and types."""

    @abstractmethod
    def time(self, workload: Workload, stand: Stand) -> Clocked: ...

    def figures(self, workload: Workload, candidate: Clocked, baseline: Clocked) -> Figures:
        """What it would publish for one workload."""
        return {}

    def summary(self, figures: Sequence[Mapping[str, float]]) -> Figures:
        """And for all that were timed."""
        return {}

    def remarks(self, candidate: Source, machine: Mapping[str, str | int]) -> list[Note]:
        """What it would hold against a candidate that Assay does not."""
        return []


def all_close(trial: Trial, tolerance: float) -> Opinion:
    for name, expected in trial.expected.items():
        if not comparison.all_close(expected, trial.actual[name], tolerance):
            objection = f"{name} holds NaN, or lies just outside the tolerance of {tolerance:g}."
            return Opinion(objection, name, Tolerance(tolerance, tolerance, elementwise=True))
    return Opinion()


def by_mean(samples_ns: Sequence[float]) -> Clocked:
    return Clocked(samples_ns, statistics.fmean(samples_ns))
