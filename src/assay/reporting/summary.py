"""A report's figures in words, the same for the terminal and the page."""

from collections.abc import Iterator

from assay.reporting.scores import Comparison, Figure, Report, Scores
from assay.text import counted

_ABSENT = "-"


def summary_rows(report: Report) -> list[tuple[str, ...]]:
    """A label, and a cell for each run."""
    columns = [dict(_cells(scores)) for scores in report.runs]
    labels = sorted(dict.fromkeys(key for column in columns for key in column), key=lambda key: key[0])
    return [(key[1], *(column.get(key, _ABSENT) for column in columns)) for key in labels]


def comparison_text(comparison: Comparison) -> str:
    if not comparison.problems:
        return "The runs have no problem in common. Problems are matched by the name that each run gave them."
    text = (
        f"Of {counted(comparison.problems, 'problem')} in common, both solve {comparison.both_accepted}, "
        f"only the first {len(comparison.only_first)}, and only the second {len(comparison.only_second)}."
    )
    if ratio := comparison.second_over_first:
        text += f" Where both do, the second has {_ratio(ratio)} the speed-up of the first."
    return text


def _cells(scores: Scores) -> Iterator[tuple[tuple[int, str], str]]:
    """Each label comes with its group's number, by which the rows of two runs are merged."""
    yield (0, "problems that count"), f"{scores.problems:,}"
    yield (0, "verdicts"), f"{scores.verdicts:,}"
    for p, share in scores.fast_p.items():
        spread = f" ({share.low:.1%} to {share.high:.1%})" if share.low != share.high else ""
        yield (1, f"fast_{p}"), f"{share.value:.1%}{spread}"
    for k, chance in scores.pass_at_k.items():
        yield (2, f"pass@{k}"), f"{chance:.1%}"
    yield (3, "geometric mean speed-up"), _ratio(scores.speedup) if scores.speedup else _ABSENT
    for kind, count in scores.failures.items():
        yield (4, kind.replace("_", " ")), f"{count:,}"
    yield (5, "accepted, with no kernel of their own"), f"{len(scores.without_own_kernels):,}"
    yield (5, "refused, but pass the source's rules"), f"{len(scores.passes_only_source_rules):,}"
    yield (5, "missing, counted as failed"), f"{scores.missing:,}"
    yield (5, "unjudgeable, not counted"), f"{len(scores.unjudgeable):,}"


def _ratio(figure: Figure) -> str:
    return f"{figure.value:.3g}x ({figure.low:.3g} to {figure.high:.3g})"
