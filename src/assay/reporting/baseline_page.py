"""The distributions of a folder of baselines, as a page and as a spreadsheet."""

from collections.abc import Iterator, Sequence

from assay.compiler_baseline import COMPILERS, LEVELS, Baseline
from assay.reporting.baseline_scores import KindScores, best_builds, by_compiler, kind_of, samples_of
from assay.storage.spreadsheet import Verbatim, table
from assay.templates import offline_page

_COLUMNS = (
    *("variant", "cpu", "compiler", "level", "modelled_cycles", "instructions", "sampled"),
    *("build", "speedup"),
)


def as_html(kinds: Sequence[KindScores], baselines: Sequence[Baseline]) -> bytes:
    samples = samples_of(*baselines)
    levels = {level: [each for each in samples if each.build.level == level] for level in LEVELS[1:]}
    data = {
        "compilers": COMPILERS,
        "levels": list(levels),
        "kinds": [each.model_dump() for each in kinds],
        "variants": list(map(_variant_row, baselines)),
    }
    return offline_page(
        __package__,
        "baselines.html",
        {},
        kinds=kinds,
        levels={level: by_compiler(own) for level, own in (levels | {"all levels": samples}).items()},
        cpus=sorted({each.cpu for each in baselines}),
        tools=sorted({f"{name} {version}" for each in baselines for name, version in each.tools.items()}),
        warnings=sorted({note.message for each in baselines for note in each.warnings}),
        has_other_bounds=any(len(each.own_builds) < len(each.builds) for each in baselines),
        data=data,
    )


def as_csv(baselines: Sequence[Baseline]) -> bytes:
    return table(_COLUMNS, (row for each in baselines for row in _build_rows(each)))


def _build_rows(baseline: Baseline) -> Iterator[tuple[object, ...]]:
    speedups = dict(samples_of(baseline))
    for build in baseline.own_builds:
        level = Verbatim(build.level) if build.level in LEVELS else build.level
        yield (
            *(build.variant, baseline.cpu, build.compiler, level),
            *(build.cycles, build.instructions, build.sampled),
            *(build.title, speedups.get(build, 1.0)),
        )


def _variant_row(baseline: Baseline) -> dict[str, object]:
    return {
        **baseline.model_dump(include={"variant", "mean", "std", "n"}),
        "kind": kind_of(baseline),
        "builds": [each.model_dump() for each in baseline.builds],
        "best": [{"compiler": each.compiler, "level": each.level} for each in best_builds(baseline)],
        "samples": [
            {**build.model_dump(include={"variant", "compiler", "level"}), "speedup": speedup}
            for build, speedup in samples_of(baseline)
        ],
    }
