"""Baselines summed up for each kind of kernel."""

import statistics
from collections.abc import Iterator, Sequence

from assay.compiler_baseline import COMPILERS, Baseline
from assay.verdict import Part


class KindScores(Part):
    kind: str
    variants: int
    median: float
    highest: float
    """`median` and `highest` are over all samples, which are modelled speed-ups over -O0."""
    ahead: dict[str, int]
    """For each compiler, the variants on which its best build beats the other's."""


def grouped(baselines: Sequence[Baseline]) -> dict[str, list[Baseline]]:
    groups: dict[str, list[Baseline]] = {}
    for baseline in baselines:
        groups.setdefault(baseline.variant.rsplit("-", 2)[0], []).append(baseline)
    return groups


def by_kind(baselines: Sequence[Baseline]) -> Iterator[KindScores]:
    for kind, group in grouped(baselines).items():
        samples = [sample for each in group for sample in each.samples]
        fastest = [_fastest_compilers(each) for each in group]
        yield KindScores(
            kind=kind,
            variants=len(group),
            median=statistics.median(samples),
            highest=max(samples),
            ahead={compiler: fastest.count({compiler}) for compiler in COMPILERS},
        )


def _fastest_compilers(baseline: Baseline) -> set[str]:
    least = baseline.best.cycles
    return {build.compiler for build in baseline.own_builds if build.cycles == least}
