"""A report's summary for people."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from assay.cli.display.terminal import stdout_console
from assay.reporting.scores import Report
from assay.reporting.summary import comparison_text, group_rows, summary_rows
from assay.text import one_line, shortened

_MOST_LISTED = 8
_MOST_GROUPS = 50


def show_baselines(found: Report) -> None:
    titles = "variants", "median over -O0", "highest", "gcc ahead", "clang ahead"
    table = Table("kind, by modelled cycles", *(Column(title, justify="right") for title in titles), box=None)
    for each in found.baselines:
        speedups = f"{each.median:.3g}x", f"{each.highest:.3g}x"
        table.add_row(
            Text(one_line(each.kind)), str(each.variants), *speedups, *map(str, each.ahead.values())
        )
    console = stdout_console()
    console.print(table)
    console.print(Text(f"\nThe distributions: {one_line(found.files[0])}", style="dim"), soft_wrap=True)


def show_report(found: Report) -> None:
    console = stdout_console()
    table = Table("", *(Column(Text(one_line(each.run)), overflow="fold") for each in found.runs), box=None)
    for row in summary_rows(found):
        table.add_row(*map(Text, row))
    console.print(table)
    if found.groups:
        _show_groups(console, *group_rows(found))
    if found.comparison:
        console.print(Text(f"\n{comparison_text(found.comparison)}"))
    for scores in found.runs:
        whose = f" in {one_line(scores.run)}" if found.runs[1:] else ""
        for title, listed in (
            ("Accepted, with no kernel of their own", scores.without_own_kernels),
            ("Refused, but pass the source's rules", scores.passes_only_source_rules),
            ("Unjudgeable", scores.unjudgeable),
        ):
            if listed:
                console.print(Text(f"\n{title}{whose}", style="bold"))
            for each in listed[:_MOST_LISTED]:
                console.print(Text(f"  {one_line(each.candidate)}: {shortened(one_line(each.reason), 160)}"))
            if more := listed[_MOST_LISTED:]:
                console.print(Text(f"  and {len(more):,} more", style="dim"))
        for note in scores.warnings:
            console.print(Text(f"\n{one_line(scores.run)}: {one_line(note.message)}", style="yellow"))
    console.print(Text(f"\nEach verdict's evidence: {one_line(found.files[0])}", style="dim"), soft_wrap=True)


def _show_groups(console: Console, titles: tuple[str, ...], *rows: tuple[str, ...]) -> None:
    table = Table(
        *(Column(Text(title), overflow="fold") for title in titles), box=None, collapse_padding=True
    )
    for row in rows[:_MOST_GROUPS]:
        table.add_row(*map(Text, row))
    console.print("", table)
    if more := rows[_MOST_GROUPS:]:
        console.print(Text(f"  and {len(more):,} more, on the page", style="dim"))
