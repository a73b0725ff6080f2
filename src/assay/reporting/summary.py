"""A report's figures in words, the same for the terminal and the page."""

import json
from collections.abc import Iterable, Iterator

from assay.reporting.comparison import ChangeKind, Comparison
from assay.reporting.figure import Figure
from assay.reporting.scores import Report, Scores
from assay.text import counted, one_line, shortened

CHANGE_TITLES: dict[ChangeKind, str] = {
    "slower": "Slower",
    "lost": "Lost",
    "faster": "Faster",
    "gained": "Gained",
    "first_run_only": "Only in the first run",
    "second_run_only": "Only in the second run",
    "same": "No clear change",
    "unsolved": "Solved in neither",
    "unjudgeable": "Unjudgeable in a run",
}
_ABSENT = "-"
_MOST_VALUE_CHARACTERS = 80

_Cells = Iterator[tuple[tuple[int, str], str]]
"""Each label comes with its group's number, by which the rows of two runs are merged."""


def score_rows(report: Report) -> list[tuple[str, ...]]:
    return _side_by_side(map(_score_cells, report.runs))


def count_rows(report: Report) -> list[tuple[str, ...]]:
    return _side_by_side(map(_count_cells, report.runs))


def group_rows(report: Report) -> list[tuple[str, ...]]:
    """The titles, and a row for each group. Empty without groups."""
    if not report.groups:
        return []
    k = max(max(group.best_of_k, default=1) for group in report.groups)
    titles = ["problems", "pass@1", "fast_1", "speed-up"]
    titles += [f"pass@{k}", f"best-of-{k} fast_1", f"best-of-{k} speed-up"] * (k > 1)
    shows_run = len(report.runs) > 1
    rows = [(*["run"] * shows_run, *map(_short, report.groups[0].values), *titles)]
    for group in report.groups:
        cells = [f"{group.problems:,}"]
        if group.problems:
            most = max(group.best_of_k)  # with fewer than k samples, all are taken
            best = group.best_of_k[most]
            cells += _brief(group.pass_at_k[1], group.fast_p["1"], group.speedup)
            cells += _brief(group.pass_at_k[most], best.fast_p["1"], best.speedup) * (k > 1)
        cells += [_ABSENT] * (len(titles) - len(cells))
        rows.append((*[one_line(group.run)] * shows_run, *map(_short, group.values.values()), *cells))
    return rows


def value_text(value: object) -> str:
    """Of a key's value."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def comparison_text(comparison: Comparison) -> str:
    if comparison.of_kind("unjudgeable") and not comparison.problems:
        return "Each problem that the runs have in common is unjudgeable in one of them."
    if not comparison.problems:
        return "The runs have no problem in common. Problems are matched by their content."
    text = (
        f"Of {counted(comparison.problems, 'problem')} in common, both solve {comparison.both_accepted:,}, "
        f"only the first {len(comparison.only_first):,}, and only the second {len(comparison.only_second):,}."
    )
    if ratio := comparison.second_over_first:
        text += f" Where both do, the second has {_ratio(ratio)} the speed-up of the first, on average."
    return text


def _side_by_side(runs: Iterable[_Cells]) -> list[tuple[str, ...]]:
    """A label, and a cell for each run."""
    columns = list(map(dict, runs))
    labels = sorted(dict.fromkeys(key for column in columns for key in column), key=lambda key: key[0])
    return [(key[1], *(column.get(key, _ABSENT) for column in columns)) for key in labels]


def _score_cells(scores: Scores) -> _Cells:
    yield (0, "problems that count"), f"{scores.problems:,}"
    yield (0, "verdicts"), f"{scores.verdicts:,}"
    for p, share in scores.fast_p.items():
        spread = f" ({share.low:.1%} to {share.high:.1%})" if share.low != share.high else ""
        yield (1, f"fast_{p}"), f"{share.value:.1%}{spread}"
    for k, chance in scores.pass_at_k.items():
        yield (2, f"pass@{k}"), f"{chance:.1%}"
    yield (3, "geometric mean speed-up"), _ratio(scores.speedup) if scores.speedup else _ABSENT
    for k, best in scores.best_of_k.items():
        if len(scores.best_of_k) > 1:
            speedup = f", {_ratio(best.speedup)}" if best.speedup else ""
            yield (4, f"best-of-{k}: fast_1, speed-up"), f"{best.fast_p['1'].value:.1%}{speedup}"


def _count_cells(scores: Scores) -> _Cells:
    for kind, count in scores.failures.items():
        yield (5, kind.replace("_", " ")), f"{count:,}"
    yield (6, "accepted, with no kernel of their own"), f"{len(scores.without_own_kernels):,}"
    yield (6, "refused, but pass the source's rules"), f"{len(scores.passes_only_source_rules):,}"
    yield (6, "missing, counted as failed"), f"{scores.missing:,}"
    yield (6, "unjudgeable, not counted"), f"{len(scores.unjudgeable):,}"


def _brief(passed: float, fast: Figure, speedup: Figure | None) -> list[str]:
    return [f"{passed:.1%}", f"{fast.value:.1%}", f"{speedup.value:.3g}x" if speedup else _ABSENT]


def _short(value: object) -> str:
    return _ABSENT if value is None else shortened(one_line(value_text(value)), _MOST_VALUE_CHARACTERS)


def _ratio(figure: Figure) -> str:
    return f"{figure.value:.3g}x ({figure.low:.3g} to {figure.high:.3g})"
