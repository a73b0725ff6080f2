"""A comparison in the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from assay.cli.display.terminal import status_colour, stdout_console
from assay.comparing.plot import Row, by_workload
from assay.comparing.record import ComparedCandidate, Comparison, Pace
from assay.text import duration, one_line, printable
from assay.verdict import Speedup

_COLOURS = {"faster": "green", "slower": "red", "same": "default", "unclear": "yellow"}
_BAR_WIDTH = 20


def show_comparison(comparison: Comparison) -> None:
    console, first = stdout_console(), comparison.candidates[0]
    for workload, rows in by_workload(comparison).items():
        console.print(Text(printable(workload), "bold"), _workload_table(rows, first, console), "")
    table = _table("candidate", "status", "over the baseline", "against the first", "")
    for each in comparison.candidates:
        table.add_row(
            Text(printable(each.candidate)),
            Text(each.status, status_colour(each.status)),
            f"{each.speedup.value:.3g}x" if each.speedup else "",
            *(
                ("", "")
                if each is first or not each.over_first
                else _against(each.against_first, each.over_first)
            ),
        )
    console.print(table)
    for each in comparison.candidates:
        if remark := one_line(each.verdict.reason if not each.verdict.accepted else each.note):
            console.print(Text(f"\n{printable(each.candidate)}: {remark}"), soft_wrap=True)
        if not each.verdict.accepted:
            console.print(Text(printable(each.verdict.replay), "dim"), soft_wrap=True)
    if any(each.over_first and each.against_first == "unclear" for each in comparison.candidates):
        console.print("\nUnclear means too noisy to tell. An idle machine or more --time-budget helps.")


def _workload_table(rows: Sequence[Row], first: ComparedCandidate, console: Console) -> Table:
    table, block = (
        _table("candidate", "a call", "", "against the first", ""),
        "#" if console.options.ascii_only else "█",
    )
    longest_ns = max(workload.time_ns for _, workload in rows)
    for candidate, workload in rows:
        ratio = None if candidate is first else workload.over_first
        table.add_row(
            Text(printable(candidate.candidate)),
            duration(workload.time_ns),
            Text(
                block * max(1, round(_BAR_WIDTH * workload.time_ns / longest_ns)),
                _COLOURS[workload.against_first],
            ),
            *(_against(workload.against_first, ratio) if ratio else ("", "")),
        )
    return table


def _against(pace: Pace, ratio: Speedup) -> tuple[Text, str]:
    return Text(pace, _COLOURS[pace]), f"{ratio.value:#.4g}x ({ratio.low:#.4g} to {ratio.high:#.4g})"


def _table(*titles: str) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for title in titles:
        table.add_column(title, overflow="fold")
    return table
