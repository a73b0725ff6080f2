"""`assay run`"""

from pathlib import Path
from typing import Annotated

import typer

from assay.cli.options import (
    Json,
    Ray,
    Server,
    VerdictOptions,
    Workers,
    argument,
    folder,
    option,
    with_verdict_options,
)
from assay.cli.output import EXIT_USAGE, print_json


@with_verdict_options()
def run(
    jobs: Annotated[
        Path, argument("A JSON Lines or Parquet file of jobs, a KernelBench run, or a trace set.")
    ],
    *,
    out: Annotated[Path, folder("The folder for the results.")],
    problems: Annotated[Path | None, folder("KernelBench's problems, for a run folder.")] = None,
    workers: Workers = None,
    ray: Ray = None,
    server: Server = None,
    choices: VerdictOptions,
    seed: Annotated[str | None, option("Checking", "The seed of every job. Default: random.")] = None,
    as_json: Json = False,
) -> None:
    """Judge many kernels. Run the same command again to resume.

    Exits with 0 once every job has a verdict, 2 for wrong usage or a bad job, 3 if the machine cannot go on.
    """
    from assay.batch import api
    from assay.cli.display.run import run_progress, show_summary

    with run_progress() as progress:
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
        show_summary(summary)
    raise typer.Exit(EXIT_USAGE if summary.bad_jobs else 0)
