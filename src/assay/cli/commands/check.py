"""`assay check`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import Json, VerdictOptions, argument, option, with_verdict_options
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, EXIT_REFUSED, print_json

if TYPE_CHECKING:
    from assay.health.report import CheckReport


@with_verdict_options("target", "precision", "constants", "workloads", "include", "env")
def check(
    paths: Annotated[list[Path], argument("Problems, or folders to search for them.", "PATH...")],
    *,
    choices: VerdictOptions,
    seed: Annotated[str, option("Checking", "The seed of the inputs.")] = "check",
    workers: Annotated[
        int | None, option("Machines", "Most problems in progress on each device.", metavar="N")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the problems that are broken, constant or passed by a fixed answer. It needs no kernel.

    Exits with 1 if a problem cannot be judged, 2 for wrong usage, 3 if the machine failed on one.
    """
    from assay.cli.display.check import check_progress, show_report
    from assay.health import api

    with check_progress() as progress:
        report = api.check(*paths, seed=seed, workers=workers, progress=progress, **choices)
    if as_json:
        print_json(report.to_json())
    else:
        show_report(report)
    raise typer.Exit(_exit_status(report))


def _exit_status(report: "CheckReport") -> int:
    if report.unjudgeable:
        return EXIT_REFUSED
    return EXIT_NOT_THE_CANDIDATE if any(each.status == "not_checked" for each in report.problems) else 0
