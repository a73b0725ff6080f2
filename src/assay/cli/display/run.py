"""A run's progress and its summary, for people."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta

from rich.console import Console
from rich.text import Text

from assay.batch.summary import RunSummary
from assay.cli.display.terminal import ProgressBar, status_colour
from assay.text import printable

_MOST_BAD_JOBS = 100


@contextmanager
def run_progress() -> Iterator[Callable[[RunSummary], None]]:
    bar = ProgressBar("Starting")
    printed: set[str] = set()

    def show(summary: RunSummary) -> None:
        for notice in _notices(summary):
            if notice not in printed:
                printed.add(notice)
                bar.console.print(Text(f"assay: {printable(notice)}", style="yellow"))
        bar.show(_pace(summary), summary.kept + summary.judged, summary.jobs)

    with redirect_stdout(sys.stderr), bar:  # Ray prints some of its messages on stdout
        yield show


def show_summary(summary: RunSummary) -> None:
    console = Console(highlight=False, soft_wrap=True)
    rate = f", {summary.verdicts_per_minute:.1f} a minute" if summary.verdicts_per_minute else ""
    kept = f", and kept {summary.kept} from before" if summary.kept else ""
    console.print(Text(f"Judged {summary.judged} in {_clock(summary.seconds)}{rate}{kept}.", style="bold"))
    for status, count in summary.statuses.items():
        console.print(Text.assemble(f"{count:7}  ", (status.replace("_", " "), status_colour(status))))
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
