"""A report's summary for people."""

import math
from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from assay.cli.display.terminal import stdout_console
from assay.compiler_baseline import COMPILERS
from assay.reporting.comparison import Change, ChangeKind, Comparison
from assay.reporting.scores import Listed, Report, Scores
from assay.reporting.summary import CHANGE_TITLES, comparison_text, count_rows, group_rows, score_rows
from assay.text import one_line, shortened

_MOST_LISTED = 8
_MOST_GROUPS = 50
_CHANGE_COLOURS: dict[ChangeKind, str] = {
    "first_run_only": "yellow",
    "second_run_only": "yellow",
    "unjudgeable": "yellow",
    "gained": "green",
    "faster": "green",
    "lost": "red",
    "slower": "red",
}
"""The worst come last, where they stay on the screen."""


def show_baselines(found: Report) -> None:
    of_each = (f"{name} median" for name in COMPILERS)
    titles = "variants", "median over -O0", *of_each, "lowest", "highest", "gcc ahead", "tied", "clang ahead"
    columns = (Column(title, justify="right") for title in titles)
    table = Table("kind, by modelled cycles", *columns, box=None, collapse_padding=True)
    for each in found.baselines:
        own = each.compilers
        medians = each.median, *(own[name].median if name in own else math.nan for name in COMPILERS)
        speedups = *medians, min((found.lowest for found in own.values()), default=math.nan), each.highest
        counts = each.ahead["gcc"], each.ties, each.ahead["clang"]
        cells = str(each.variants), *(f"{value:.3g}x" for value in speedups), *map(str, counts)
        table.add_row(Text(one_line(each.kind)), *cells)
    console = stdout_console()
    console.print(table)
    console.print(Text(f"\nThe distributions: {one_line(found.files[0])}", style="dim"), soft_wrap=True)


def show_report(found: Report) -> None:
    console = stdout_console()
    table = Table("", *(Column(Text(one_line(each.run)), overflow="fold") for each in found.runs), box=None)
    for row in (*score_rows(found), *count_rows(found)):
        table.add_row(*map(Text, row))
    console.print(table)
    if found.groups:
        _show_groups(console, *group_rows(found))
    for scores in found.runs:
        _show_samples(console, scores, f" in {one_line(scores.run)}" if found.runs[1:] else "")
        for note in scores.warnings:
            console.print(Text(f"\n{one_line(scores.run)}: {one_line(note.message)}", style="yellow"))
    if found.comparison:
        _show_comparison(console, found.comparison)
    console.print(Text(f"\nEach verdict's evidence: {one_line(found.files[0])}", style="dim"), soft_wrap=True)


def _show_samples(console: Console, scores: Scores, whose: str) -> None:
    def reasons(samples: Sequence[Listed]) -> list[str]:
        return [
            f"{each.problem}, {each.candidate}: {shortened(one_line(each.reason), 160)}" for each in samples
        ]

    missing = [f"{each.problem}: {each.candidate or 'no candidate'}" for each in scores.missing_samples]
    for title, lines in (
        ("Accepted, with no kernel of their own", reasons(scores.without_own_kernels)),
        ("Refused, but pass the source's rules", reasons(scores.passes_only_source_rules)),
        ("Unjudgeable", reasons(scores.unjudgeable)),
        ("Missing, counted as failed", missing),
    ):
        _show_list(console, Text(f"{title}{whose}", style="bold"), lines[:_MOST_LISTED])
        if more := lines[_MOST_LISTED:]:
            console.print(Text(f"  and {len(more):,} more, on the page", style="dim"))


def _show_comparison(console: Console, comparison: Comparison) -> None:
    """It names every problem that changed, since one regression is what a reader looks for."""
    for kind, colour in _CHANGE_COLOURS.items():
        changes = comparison.of_kind(kind)
        title = Text(f"{CHANGE_TITLES[kind]}: {len(changes):,}", style=f"bold {colour}")
        _show_list(console, title, list(map(_change_line, changes)))
    console.print(Text(f"\n{comparison_text(comparison)}"))
    for note in comparison.warnings:
        console.print(Text(one_line(note.message), style="yellow"))


def _change_line(change: Change) -> str:
    sides = (each for each in (change.first, change.second) if each)
    outcomes = (
        f"{each.speedup.value:.3g}x" if each.speedup else each.status.replace("_", " ") for each in sides
    )
    line = f"{change.title}: {' to '.join(outcomes)}"
    if ratio := change.second_over_first:
        line += f", {max(ratio.value, 1 / ratio.value):.3g} times {change.change}"
    return line


def _show_list(console: Console, title: Text, lines: Sequence[str]) -> None:
    if lines:
        console.print(
            "", title, Text("\n".join(f"  {one_line(line)}" for line in lines)), sep="\n", soft_wrap=True
        )


def _show_groups(console: Console, titles: tuple[str, ...], *rows: tuple[str, ...]) -> None:
    table = Table(
        *(Column(Text(title), overflow="fold") for title in titles), box=None, collapse_padding=True
    )
    for row in rows[:_MOST_GROUPS]:
        table.add_row(*map(Text, row))
    console.print("", table)
    if more := rows[_MOST_GROUPS:]:
        console.print(Text(f"  and {len(more):,} more, on the page", style="dim"))
