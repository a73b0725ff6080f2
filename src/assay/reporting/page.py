"""One HTML page that needs no network."""

import base64
import hashlib
import math
from collections.abc import Sequence

from assay.reporting.samples import Run, kind_of
from assay.reporting.scores import Report, first_speedups
from assay.reporting.summary import comparison_text, group_rows, summary_rows, value_text
from assay.templates import Filters, asset, template
from assay.text import duration, shortened
from assay.timing import wording

_WIDTH, _HEIGHT = 480, 240
_OCTAVES = 4
"""The curve runs from a sixteenth of the baseline's speed to sixteen times it."""
_MOST_CHARACTERS = 3000
_MOST_VALUE_CHARACTERS = 200


def as_html(report: Report, runs: Sequence[Run]) -> bytes:
    filters: Filters = {
        "kind": kind_of,
        "duration": duration,
        "end_to_end": wording.end_to_end,
        "roof": wording.roof,
        "peak_memory": wording.peak_memory,
        "value": lambda value: shortened(value_text(value), _MOST_VALUE_CHARACTERS),
        "excerpt": lambda text: shortened(text.strip("\n"), _MOST_CHARACTERS),
    }
    script = asset(__package__, "page.js")
    page = template(__package__, "page.html", filters).render(
        report=report,
        runs=runs,
        rows=summary_rows(report),
        groups=group_rows(report),
        comparison=report.comparison and comparison_text(report.comparison),
        curves=[_curve(run) for run in runs],
        ticks=[(_x(2.0**octave), f"{2.0**octave:g}") for octave in range(-_OCTAVES + 1, _OCTAVES + 1)],
        width=_WIDTH,
        height=_HEIGHT,
        style=asset(__package__, "page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode()


def _x(speedup: float) -> float:
    return round(_WIDTH * min(max((math.log2(speedup) / _OCTAVES + 1) / 2, 0), 1), 1)


def _curve(run: Run) -> str:
    """An SVG path that steps down at each problem's speed-up."""
    values, problems = sorted(each.value for each in first_speedups(run)), max(len(run.scored()), 1)

    def y(faster: int) -> float:
        return round(_HEIGHT * (1 - faster / problems), 1)

    steps = (f"H{_x(value)}V{y(len(values) - rank)}" for rank, value in enumerate(values, 1))
    return f"M0 {y(len(values))}{''.join(steps)}H{_WIDTH}"
