"""The page of one run, or of two side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from assay.batch.results import Result
from assay.reporting import verdict_rows
from assay.reporting.comparison import Change, Outcome
from assay.reporting.samples import Run
from assay.reporting.scores import Report, first_speedups
from assay.reporting.summary import CHANGE_TITLES, comparison_text, count_rows, group_rows, score_rows
from assay.reporting.verdict_rows import interval, rounded
from assay.templates import offline_page

_BLOCK = 500
"""Verdicts whose evidence the page parses at once."""


def as_html(report: Report, runs: Sequence[Run]) -> bytes:
    changes = report.comparison.changes if report.comparison else ()
    data = {
        "runs": [{"name": run.name, "curve": _curve(run)} for run in runs],
        "groups": group_rows(report),
        "changes": list(map(_change_row, changes)),
        "changeTitles": CHANGE_TITLES,
        "verdicts": list(_rows(runs)),
        "block": _BLOCK,
    }
    return offline_page(
        __package__,
        "page.html",
        {"comparison_text": comparison_text},
        report=report,
        score_rows=score_rows(report),
        count_rows=count_rows(report),
        changes=Counter(each.change for each in changes),
        titles=CHANGE_TITLES,
        data=data,
        evidence=_evidence([result for run in runs for result in run.results]),
    )


def _rows(runs: Sequence[Run]) -> Iterator[dict[str, object]]:
    """The verdicts come first, so that a row's position is that of its evidence."""
    for number, run in enumerate(runs):
        yield from ({"run": number, **verdict_rows.row(result)} for result in run.results)
    for number, run in enumerate(runs):
        yield from ({"run": number, **verdict_rows.missing_row(sample)} for sample in run.missing)


def _evidence(results: Sequence[Result]) -> Iterator[list[dict[str, object]]]:
    for start in range(0, len(results), _BLOCK):
        yield list(map(verdict_rows.evidence, results[start : start + _BLOCK]))


def _change_row(change: Change) -> dict[str, object]:
    def side(outcome: Outcome | None) -> dict[str, object] | None:
        if outcome is None:
            return None
        return {"problem": outcome.problem, "status": outcome.status, "speedup": interval(outcome.speedup)}

    return {
        "change": change.change,
        "group": change.group_text,
        "sides": [side(change.first), side(change.second)],
        "ratio": interval(change.second_over_first),
    }


def _curve(run: Run) -> list[tuple[float, float]]:
    """Each speed-up, with the share of problems that reach it. Rounding keeps the steps few."""
    counts, problems = Counter(rounded(each.value) for each in first_speedups(run)), len(run.scored())
    values = sorted(counts, reverse=True)
    reaching = accumulate(counts[value] for value in values)
    return [(value, count / problems) for value, count in zip(values, reaching, strict=True)][::-1]
