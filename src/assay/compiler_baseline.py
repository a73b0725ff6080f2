"""What compilers reach on a problem: the content of a baseline's file."""

import statistics
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field
from typing_extensions import Self

from assay.verdict import Note, Part, Versioned

MODEL_VERSION = 1
"""Rises when the same tools could give other cycles."""
COMPILERS: tuple[Literal["gcc", "clang"], ...] = ("gcc", "clang")
LEVELS = ("-O0", "-O1", "-O2", "-O3")
_LEAST_STD = 1e-6
_USUAL_STDS = 3


class CompilerBuild(Part):
    variant: str
    compiler: str
    level: str
    cycles: float = Field(gt=0, allow_inf_nan=False)
    instructions: int
    sampled: bool

    @property
    def title(self) -> str:
        return f"{self.compiler} {self.level}"


class Baseline(Versioned):
    variant: str
    cpu: str
    clock: Literal["modelled"] = "modelled"
    mean: float
    std: float
    n: int
    quantile_99: float
    samples: tuple[float, ...] = Field(min_length=1)
    """-O0 cycles over -Ox cycles of one compiler, in the order of the builds."""
    builds: tuple[CompilerBuild, ...] = Field(min_length=1)
    """The variant's own, and then any at other loop bounds."""
    tools: dict[str, str]
    warnings: tuple[Note, ...] = ()
    job: str = ""
    """A hash of all that it depends on."""

    @classmethod
    def of(cls, builds: Sequence[CompilerBuild], **rest: Any) -> Self:
        plain = {(each.variant, each.compiler): each.cycles for each in builds if each.level == LEVELS[0]}
        samples = [
            plain[each.variant, each.compiler] / each.cycles for each in builds if each.level != LEVELS[0]
        ]
        return cls(
            variant=builds[0].variant,
            mean=statistics.fmean(samples),
            std=max(statistics.pstdev(samples), _LEAST_STD),
            n=len(samples),
            quantile_99=statistics.quantiles(samples, n=100, method="inclusive")[-1],
            samples=tuple(samples),
            builds=tuple(builds),
            **rest,
        )

    @property
    def own_builds(self) -> list[CompilerBuild]:
        return [each for each in self.builds if each.variant == self.builds[0].variant]

    @property
    def best(self) -> CompilerBuild:
        return min(self.own_builds, key=lambda each: each.cycles)

    @property
    def best_over_unoptimised(self) -> float:
        """Over the quicker -O0, so that no compiler's own build can count as unusual."""
        plain = (each.cycles for each in self.own_builds if each.level == LEVELS[0])
        return min(plain, default=self.best.cycles) / self.best.cycles

    def is_unusual(self, over_unoptimised: float) -> bool:
        return over_unoptimised > self.mean + _USUAL_STDS * self.std
