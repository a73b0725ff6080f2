"""`assay run`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import Json, Ray, Server, Workers, option, with_choices
from assay.cli.output import EXIT_USAGE, print_json

if TYPE_CHECKING:
    from assay.judging.options import Choices


@with_choices
def run(
    jobs: Annotated[
        Path,
        typer.Argument(
            help='Lines of {"problem": PATH, "candidate": PATH}, a KernelBench run, or a trace set.',
            readable=False,
        ),
    ],
    *,
    out: Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR", readable=False)],
    problems: Annotated[
        Path | None,
        typer.Option(help="KernelBench's problems, for a run folder.", metavar="DIR", readable=False),
    ] = None,
    workers: Workers = None,
    ray: Ray = None,
    server: Server = None,
    choices: "Choices",
    seed: Annotated[str | None, option("Checking", "For every job. Random by default.")] = None,
    as_json: Json = False,
) -> None:
    """Give many verdicts. After an interruption, the same command goes on.

    Exits with 0 once every job has a verdict, 2 for wrong usage or a bad job, 3 if the machine cannot go on.
    """
    from assay.batch import api
    from assay.cli import run_display

    with run_display.progress() as progress:
        summary = api.run(
            jobs,
            out=out,
            problems=problems,
            workers=workers,
            ray=ray,
            server=server,
            seed=seed,
            progress=progress,
            **choices,
        )
        progress(summary)
    if as_json:
        print_json(summary.to_json())
    else:
        run_display.show_summary(summary)
    raise typer.Exit(EXIT_USAGE if summary.bad_jobs else 0)
