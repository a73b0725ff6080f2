"""`assay judge`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import Json, Seed, Server, with_choices
from assay.cli.output import exit_status, print_json

if TYPE_CHECKING:
    from assay.judging.options import Choices


@with_choices
def judge(
    problem: Annotated[
        Path,
        typer.Argument(help="The reference and its inputs, or a name that the server lists.", readable=False),
    ],
    candidate: Annotated[Path, typer.Argument(help="The kernel to judge.", readable=False)],
    *,
    choices: "Choices",
    seed: Seed = None,
    trace: Annotated[
        Path | None,
        typer.Option(help="Add SOL-ExecBench's traces to this file.", metavar="FILE", readable=False),
    ] = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Give one verdict.

    Exits with 0 if accepted, 1 if refused, 2 for wrong usage, 3 if the problem or the machine is at fault.
    """
    from assay.cli import display
    from assay.judging import api

    with display.progress() as progress:
        if server is None:
            verdict = api.judge(problem, candidate, **choices, seed=seed, trace=trace, progress=progress)
        else:
            from assay.training.client import Client

            with Client(server, **choices) as client:
                verdict = client.judge(problem, candidate, seed=seed, trace=trace, progress=progress)
    if as_json:
        print_json(verdict.to_json())
    else:
        display.show_verdict(verdict, candidate.name)
    raise typer.Exit(exit_status(verdict.status))
