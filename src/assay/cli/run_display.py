"""A run's progress and its summary, for people."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

from assay.batch.summary import RunSummary
from assay.text import printable
from assay.verdict import Status

_LOG_EVERY_S = 30.0
_MOST_BAD_JOBS = 100


@contextmanager
def progress() -> Iterator[Callable[[RunSummary], None]]:
    """On stderr: a bar if that is a terminal, and otherwise a line now and then."""
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    columns = BarColumn(bar_width=24), TextColumn("{task.description}")
    bar = Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    )
    task = bar.add_task("Starting", total=None)
    said: set[str] = set()
    next_log_s = _LOG_EVERY_S

    def show(summary: RunSummary) -> None:
        nonlocal next_log_s
        for notice in _notices(summary):
            if notice not in said:
                said.add(notice)
                console.print(Text(f"assay: {printable(notice)}", style="yellow"))
        bar.update(
            task, description=_pace(summary), total=summary.jobs, completed=summary.kept + summary.judged
        )
        if not console.is_terminal and summary.seconds >= next_log_s:
            next_log_s = summary.seconds + _LOG_EVERY_S
            console.print(_pace(summary))

    with redirect_stdout(sys.stderr), bar:  # Ray prints some of its news on stdout
        yield show


def show_summary(summary: RunSummary) -> None:
    console = Console(highlight=False, soft_wrap=True)
    rate = f", {summary.verdicts_per_minute:.1f} a minute" if summary.verdicts_per_minute else ""
    kept = f", and kept {summary.kept} from before" if summary.kept else ""
    console.print(Text(f"Judged {summary.judged} in {_clock(summary.seconds)}{rate}{kept}.", style="bold"))
    for status, count in summary.statuses.items():
        colour = {Status.ACCEPTED: "green", Status.UNJUDGEABLE: "yellow"}.get(status, "red")
        console.print(Text.assemble(f"{count:7}  ", (status.replace("_", " "), colour)))
    if summary.bad_jobs:
        console.print(Text(f"{len(summary.bad_jobs):7}  bad, and not judged", style="yellow"))
    if summary.machine_failures:
        console.print(f"The machine failed on {summary.machine_failures}. The same command tries again.")
    if summary.jobs:
        console.print(Text(f"For scores: assay report {printable(shlex.quote(summary.out))}", style="dim"))


def _notices(summary: RunSummary) -> Iterator[str]:
    yield from map(str, summary.bad_jobs[:_MOST_BAD_JOBS])
    if len(summary.bad_jobs) > _MOST_BAD_JOBS:
        yield "More jobs are bad. --json lists them all."
    yield from (warning.message for warning in summary.warnings)


def _pace(summary: RunSummary) -> str:
    count = f"{summary.kept + summary.judged}/{summary.jobs}"
    if summary.seconds_left is None:
        return count
    return f"{count}, {summary.verdicts_per_minute:.1f} a minute, {_clock(summary.seconds_left)} left"


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
