"""Baselines summed up for each kind of kernel."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from assay.compiler_baseline import COMPILERS, LEVELS, Baseline, CompilerBuild
from assay.verdict import Part


class BuildSample(NamedTuple):
    build: CompilerBuild
    speedup: float


class Distribution(Part):
    """Of modelled speed-ups over -O0."""

    samples: int
    lowest: float
    median: float
    highest: float


class KindScores(Part):
    kind: str
    variants: int
    median: float
    highest: float
    """`median` and `highest` are over all samples, which are modelled speed-ups over -O0."""
    ahead: dict[str, int]
    """For each compiler, the variants on which its best build beats the other's."""
    ties: int = 0
    """The other variants."""
    compilers: dict[str, Distribution] = {}


def kind_of(baseline: Baseline) -> str:
    return baseline.variant.rsplit("-", 2)[0]


def samples_of(*baselines: Baseline) -> list[BuildSample]:
    """All that the figures count, which includes those at other loop bounds."""
    return [
        BuildSample(*pair)
        for each in baselines
        for pair in zip((b for b in each.builds if b.level != LEVELS[0]), each.samples, strict=False)
    ]


def best_builds(baseline: Baseline) -> list[CompilerBuild]:
    least = baseline.best.cycles
    return [build for build in baseline.own_builds if build.cycles == least]


def by_compiler(samples: Sequence[BuildSample]) -> dict[str, Distribution]:
    speedups = {name: [each.speedup for each in samples if each.build.compiler == name] for name in COMPILERS}
    return {
        name: Distribution(samples=len(own), lowest=min(own), median=statistics.median(own), highest=max(own))
        for name, own in speedups.items()
        if own
    }


def by_kind(baselines: Sequence[Baseline]) -> Iterator[KindScores]:
    groups: dict[str, list[Baseline]] = {}
    for baseline in baselines:
        groups.setdefault(kind_of(baseline), []).append(baseline)
    for kind, group in groups.items():
        speedups = [sample for each in group for sample in each.samples]
        fastest = [{build.compiler for build in best_builds(each)} for each in group]
        yield KindScores(
            kind=kind,
            variants=len(group),
            median=statistics.median(speedups),
            highest=max(speedups),
            ahead={compiler: fastest.count({compiler}) for compiler in COMPILERS},
            ties=sum(len(compilers) > 1 for compilers in fastest),
            compilers=by_compiler(samples_of(*group)),
        )
