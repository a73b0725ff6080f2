"""The distributions of a folder of baselines, as a page and as a spreadsheet."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from assay.compiler_baseline import LEVELS, Baseline, CompilerBuild
from assay.reporting import spreadsheet
from assay.reporting.baseline_scores import KindScores, grouped
from assay.templates import asset, template

_WIDTH, _HEIGHT = 560, 90
_LOWEST_OCTAVE, _HIGHEST_OCTAVE = -1, 8
_BINS = 36
_COLUMNS = ("variant", "cpu", "compiler", "level", "modelled_cycles", "instructions", "sampled")


def as_html(kinds: Sequence[KindScores], baselines: Sequence[Baseline]) -> bytes:
    page = template(__package__, "baselines.html", {"x": _x, "optimised": _optimised}).render(
        kinds=kinds,
        groups=grouped(baselines),
        count=len(baselines),
        cpus=sorted({each.cpu for each in baselines}),
        tools=sorted({f"{name} {version}" for each in baselines for name, version in each.tools.items()}),
        warnings=sorted({note.message for each in baselines for note in each.warnings}),
        histograms=list(_histograms(baselines)),
        ticks=[2**octave for octave in range(_HIGHEST_OCTAVE + 1)],
        width=_WIDTH,
        height=_HEIGHT,
        style=asset(__package__, "page.css"),
    )
    return page.encode()


def as_csv(baselines: Sequence[Baseline]) -> bytes:
    rows = (
        (build.variant, cpu, build.compiler, build.level, build.cycles, build.instructions, build.sampled)
        for cpu, build in ((each.cpu, build) for each in baselines for build in each.own_builds)
    )
    return spreadsheet.table(_COLUMNS, rows)


def _optimised(baseline: Baseline) -> list[tuple[CompilerBuild, float]]:
    """The variant's own builds above -O0, with their samples."""
    builds = (each for each in baseline.own_builds if each.level != LEVELS[0])
    return list(zip(builds, baseline.samples, strict=False))


def _x(speedup: float) -> float:
    share = (math.log2(max(speedup, 1e-9)) - _LOWEST_OCTAVE) / (_HIGHEST_OCTAVE - _LOWEST_OCTAVE)
    return round(_WIDTH * min(max(share, 0), 1), 1)


def _histograms(baselines: Sequence[Baseline]) -> Iterator[tuple[str, dict[str, str]]]:
    """For each level, an SVG path for each compiler."""
    counts: dict[str, dict[str, Counter[int]]] = {}
    for build, sample in (pair for each in baselines for pair in _optimised(each)):
        bins = counts.setdefault(build.level, {}).setdefault(build.compiler, Counter())
        bins[min(int(_x(sample) * _BINS / _WIDTH), _BINS - 1)] += 1
    most = max((max(bins.values()) for each in counts.values() for bins in each.values()), default=1)

    def path(bins: Counter[int]) -> str:
        steps = (
            f"V{_HEIGHT * (1 - bins[n] / most):.1f}H{_WIDTH * (n + 1) / _BINS:.1f}" for n in range(_BINS)
        )
        return f"M0 {_HEIGHT}{''.join(steps)}"

    for level, compilers in counts.items():
        yield level, {compiler: path(bins) for compiler, bins in compilers.items()}
