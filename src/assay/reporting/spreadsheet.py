"""A row for each verdict, or for each problem of a comparison, as CSV."""

from collections.abc import Sequence

from assay.batch.results import Result
from assay.reporting.comparison import Comparison, Outcome
from assay.reporting.figure import Figure
from assay.reporting.samples import Run, kind_of
from assay.reporting.summary import value_text
from assay.storage.spreadsheet import table
from assay.text import one_line, shortened
from assay.verdict import Speedup

_COLUMNS = (
    *("run", "problem", "candidate", "status", "kind", "speedup", "speedup_low", "speedup_high", "clock"),
    *("passes_source_rules", "reason", "warnings", "own_kernels_needed", "speedup_end_to_end"),
    *("roof_share", "roof_limit", "peak_memory_bytes", "baseline_peak_memory_bytes"),
)
_SIDE_COLUMNS = ("problem", "candidate", "status", "speedup", "speedup_low", "speedup_high")
_CHANGE_COLUMNS = (
    *("problem", "change", "ratio", "ratio_low", "ratio_high"),
    *(f"{side}_{name}" for side in ("first", "second") for name in _SIDE_COLUMNS),
    "group",
)
_MOST_OWN_COLUMNS = 200
_MOST_CELL_CHARACTERS = 30_000  # a cell in Excel holds 32,767


def as_csv(runs: Sequence[Run]) -> bytes:
    keys = list(dict.fromkeys(key for run in runs for result in run.results for key in result.extra))
    keys = keys[:_MOST_OWN_COLUMNS]
    return table(
        (*_COLUMNS, *(f"extra.{key}" for key in keys)),
        (
            (run.name, *_row(result), *(_own_cell(result.extra.get(key)) for key in keys))
            for run in runs
            for result in run.results
        ),
    )


def comparison_as_csv(comparison: Comparison) -> bytes:
    return table(
        _CHANGE_COLUMNS,
        (
            (
                each.problem,
                each.change,
                *_ends(each.second_over_first),
                *_side(each.first),
                *_side(each.second),
                each.group_text,
            )
            for each in comparison.changes
        ),
    )


def _side(outcome: Outcome | None) -> tuple[object, ...]:
    if outcome is None:
        return (None,) * len(_SIDE_COLUMNS)
    return outcome.problem, outcome.candidate, outcome.status, *_ends(outcome.speedup)


def _ends(found: Speedup | Figure | None) -> tuple[float | None, ...]:
    return (found.value, found.low, found.high) if found else (None,) * 3


def _row(result: Result) -> tuple[object, ...]:
    speedup, roof, memory = result.speedup, result.roof, result.peak_memory
    return (
        *(result.problem, result.candidate, result.status, kind_of(result)),
        *(*_ends(speedup), speedup and speedup.clock),
        *(result.passes_source_rules, result.reason, " ".join(note.id for note in result.warnings)),
        result.own_kernels and result.own_kernels.needed,
        result.speedup_end_to_end and result.speedup_end_to_end.value,
        *((roof.share, roof.limit) if roof else (None, None)),
        *((memory.candidate, memory.baseline) if memory else (None, None)),
    )


def _own_cell(value: object) -> object:
    is_text = isinstance(value, str | list | dict)
    return shortened(one_line(value_text(value)), _MOST_CELL_CHARACTERS) if is_text else value
