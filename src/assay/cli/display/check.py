"""The flaws of problems, for people."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from assay.cli.display.terminal import ProgressBar, stdout_console
from assay.health.report import CheckedProblem, CheckReport, Health
from assay.text import counted, one_line, printable

_WORDING: dict[Health, tuple[str, str]] = {
    "broken": ("broken", "red"),
    "constant": ("constant", "red"),
    "not_checked": ("not checked", "yellow"),
    "fixed_answer": ("passed by a fixed answer", "yellow"),
    "sound": ("sound", "green"),
}


@contextmanager
def check_progress() -> Iterator[Callable[[CheckReport], None]]:
    """After Ctrl-C it shows what has been found, since a check keeps nothing."""
    latest: list[CheckReport] = []
    bar = ProgressBar("Reading the problems")

    def show(report: CheckReport) -> None:
        latest[:] = [report]
        done, flawed = len(report.problems), sum(each.status != "sound" for each in report.problems)
        bar.show(f"{done}/{report.total} problems, {flawed} flawed", done, report.total)

    try:
        with bar:
            yield show
    except KeyboardInterrupt:
        for report in latest:
            show_report(report, bar.console)
        raise


def show_report(report: CheckReport, console: Console | None = None) -> None:
    console, names = console or stdout_console(), Counter(each.name for each in report.problems)
    for problem in report.problems:
        if problem.status != "sound" or problem.warnings:
            is_enough = names[problem.name] == 1 and problem.name and problem.name in problem.problem
            name = problem.name if is_enough else f"{problem.name} ({problem.problem})"
            _show_entry(console, name, _WORDING[problem.status], _remarks(problem, report.total == 1))
    for file in report.passed_over:
        _show_entry(console, file.path, ("not taken for a problem", "yellow"), [one_line(file.reason)])
    counts = Counter(each.status for each in report.problems)
    parts = ", ".join(
        f"{counts[status]} {words}" for status, (words, _) in _WORDING.items() if counts[status]
    )
    share = f"{len(report.problems):,} of " * (len(report.problems) < report.total)
    checked = (
        f"Checked {share}{counted(report.total, 'problem')} on {report.target} in {report.seconds:.0f} s"
    )
    console.print(Text(f"{checked}: {parts or 'none is done'}.", style="bold"), soft_wrap=True)


def _remarks(problem: CheckedProblem, with_detail: bool) -> list[str]:
    others = (each.message for each in problem.warnings if each.message not in problem.reason)
    # The flaw may come from the changed sizes alone.
    changes = ", ".join(f"{name}={value}" for name, value in problem.constants.items())
    lines = [one_line(text) for text in (problem.reason, *others, changes and f"Checked with {changes}.")]
    return list(filter(None, [*lines, printable(problem.detail).strip() * with_detail]))


def _show_entry(console: Console, name: str, status: tuple[str, str], remarks: list[str]) -> None:
    console.print(Text.assemble((one_line(name), "bold"), ": ", status), soft_wrap=True)
    for remark in remarks:
        console.print(Text(textwrap.indent(remark, "  ")), soft_wrap=True)
