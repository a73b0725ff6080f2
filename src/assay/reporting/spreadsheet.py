"""A row for each verdict, or for each problem of a comparison, as CSV."""

from collections.abc import Sequence

from assay.batch.results import Result
from assay.reporting.samples import Run, kind_of
from assay.reporting.summary import value_text
from assay.storage.spreadsheet import table
from assay.text import one_line, shortened

_COLUMNS = (
    *("run", "problem", "candidate", "status", "kind", "speedup", "speedup_low", "speedup_high", "clock"),
    *("passes_source_rules", "reason", "warnings", "own_kernels_needed", "speedup_end_to_end"),
    *("roof_share", "roof_limit", "peak_memory_bytes", "baseline_peak_memory_bytes"),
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


def _row(result: Result) -> tuple[object, ...]:
    speedup, roof, memory = result.speedup, result.roof, result.peak_memory
    return (
        *(result.problem, result.candidate, result.status, kind_of(result)),
        *((speedup.value, speedup.low, speedup.high, speedup.clock) if speedup else (None,) * 4),
        *(result.passes_source_rules, result.reason, " ".join(note.id for note in result.warnings)),
        result.own_kernels and result.own_kernels.needed,
        result.speedup_end_to_end and result.speedup_end_to_end.value,
        *((roof.share, roof.limit) if roof else (None, None)),
        *((memory.candidate, memory.baseline) if memory else (None, None)),
    )


def _own_cell(value: object) -> object:
    is_text = isinstance(value, str | list | dict)
    return shortened(one_line(value_text(value)), _MOST_CELL_CHARACTERS) if is_text else value
