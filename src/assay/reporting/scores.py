"""The figures of a run. docs/report.md defines each."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from pydantic import JsonValue

from assay.batch.pass_at_k import chances_to_be_best, pass_at_k, usual_ks
from assay.batch.results import Result
from assay.reporting.baseline_scores import KindScores
from assay.reporting.comparison import Comparison
from assay.reporting.figure import Figure, geometric_mean
from assay.reporting.groups import split
from assay.reporting.samples import MissingSample, Run, Sample, conditions_of, kind_of
from assay.verdict import NO_OWN_KERNEL, Note, Part, Speedup, Status, Versioned

THRESHOLDS = (0.0, 0.5, 0.8, 1.0, 1.5, 2.0)


class Listed(Part):
    problem: str
    candidate: str
    reason: str


class BestOfK(Part):
    """What to expect if k samples of each problem are drawn, and the fastest accepted one is kept."""

    fast_p: dict[str, Figure]
    speedup: Figure | None


class Scores(Part):
    run: str
    problems: int
    """Those with at least one sample that is not unjudgeable."""
    verdicts: int
    missing: int
    fast_p: dict[str, Figure]
    pass_at_k: dict[int, float]
    speedup: Figure | None
    failures: dict[str, int]
    passes_only_source_rules: tuple[Listed, ...]
    unjudgeable: tuple[Listed, ...]
    warnings: tuple[Note, ...]
    without_own_kernels: tuple[Listed, ...] = ()
    """Accepted, and so counted in the figures."""
    best_of_k: dict[int, BestOfK] = {}
    missing_samples: tuple[MissingSample, ...] = ()


class Group(Scores):
    """The scores of a run's samples that have the same values."""

    values: dict[str, JsonValue]


class Report(Versioned):
    runs: tuple[Scores, ...]
    comparison: Comparison | None = None
    baselines: tuple[KindScores, ...] = ()
    """In place of runs, for a folder of `assay baseline`."""
    files: tuple[str, ...] = ()
    groups: tuple[Group, ...] = ()


def score(run: Run) -> Scores:
    scored, results = run.scored(), run.results
    speedups = first_speedups(run)
    refused = [result for result in results if result.status not in (Status.ACCEPTED, Status.UNJUDGEABLE)]
    outcomes = [[_is_accepted(sample) for sample in samples] for samples in scored.values()]
    ks = usual_ks(max(map(len, outcomes))) if outcomes else []
    return Scores(
        run=run.name,
        problems=len(scored),
        verdicts=len(results),
        missing=len(run.without_verdict),
        missing_samples=tuple(run.missing),
        fast_p={f"{p:g}": _fast_p(speedups, p, len(scored)) for p in THRESHOLDS} if scored else {},
        pass_at_k={k: statistics.fmean(pass_at_k(len(each), sum(each), k) for each in outcomes) for k in ks},
        speedup=geometric_mean(speedups),
        failures=dict(Counter(map(kind_of, refused)).most_common()),
        passes_only_source_rules=tuple(_listed(result) for result in refused if result.passes_source_rules),
        unjudgeable=tuple(_listed(result) for result in results if result.status is Status.UNJUDGEABLE),
        without_own_kernels=tuple(_listed(result) for result in results if result.lacks_own_kernel),
        warnings=tuple(_mixture_warnings(results)),
        best_of_k={k: _best_of(k, list(scored.values())) for k in ks},
    )


def score_groups(run: Run, keys: Sequence[str]) -> list[Group]:
    return [Group(**dict(score(group)), values=values) for values, group in split(run, keys)]


def first_speedups(run: Run) -> list[Speedup]:
    firsts = (samples[0] for samples in run.scored().values())
    return [first.speedup for first in firsts if first and first.accepted and first.speedup]


def _is_accepted(sample: Sample) -> bool:
    return sample is not None and sample.accepted


def _fast_p(speedups: Sequence[Speedup], threshold: float, problems: int) -> Figure:
    return Figure.at_each_end(
        lambda end: sum(getattr(speedup, end) > threshold for speedup in speedups) / problems
    )


def _best_of(k: int, problems: Sequence[Sequence[Sample]]) -> BestOfK:
    """Exact over all ways to draw k samples, so the order of the samples does not matter."""
    bests = {
        end: [each for samples in problems for each in _bests(k, samples, end)] for end in Figure.model_fields
    }

    def fast(p: float) -> Figure:
        return Figure.at_each_end(
            lambda end: math.fsum(chance for value, chance in bests[end] if value > p) / len(problems)
        )

    def mean(end: str) -> float:
        solved = math.fsum(chance for _, chance in bests[end])
        return math.exp(math.fsum(chance * math.log(value) for value, chance in bests[end]) / solved)

    return BestOfK(
        fast_p={f"{p:g}": fast(p) for p in THRESHOLDS},
        speedup=Figure.at_each_end(mean) if bests["value"] else None,
    )


def _bests(k: int, samples: Sequence[Sample], end: str) -> Iterator[tuple[float, float]]:
    """Each accepted sample's speed-up, with its chance to be the best."""
    speedups = (getattr(each.speedup, end) for each in samples if each and each.accepted and each.speedup)
    return zip(sorted(speedups, reverse=True), chances_to_be_best(len(samples), k), strict=False)


def _listed(result: Result) -> Listed:
    return Listed(
        problem=result.problem,
        candidate=result.candidate,
        reason=NO_OWN_KERNEL if result.lacks_own_kernel else result.reason,
    )


def _mixture_warnings(results: Sequence[Result]) -> Iterator[Note]:
    for name, values in conditions_of(results).items():
        if len(values) > 1:
            yield Note(id=f"mixed-{name}", message=f"It mixes {name}: {', '.join(values)}.")
