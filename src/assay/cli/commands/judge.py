"""`assay judge`"""

from pathlib import Path
from typing import Annotated

import typer

from assay.cli.options import Json, Seed, Server, VerdictOptions, argument, option, with_verdict_options
from assay.cli.output import exit_status, print_json


@with_verdict_options()
def judge(
    problem: Annotated[Path, argument("The reference and its inputs, or its name on --server.")],
    candidate: Annotated[Path, argument("The kernel to judge, or - to read it from stdin.")],
    *,
    choices: VerdictOptions,
    seed: Seed = None,
    trace: Annotated[
        Path | None, option(None, "Add SOL-ExecBench traces to this file.", metavar="FILE")
    ] = None,
    server: Server = None,
    as_json: Json = False,
    with_feedback: Annotated[
        bool, option(None, "Print a few lines for a model. With --json, add them as a key.", "--feedback")
    ] = False,
) -> None:
    """Check one kernel against a problem's reference, and time it.

    Exits with 0 if accepted, 1 if refused, 2 for wrong usage, 3 if the problem or the machine is at fault.
    """
    from assay.cli.display.terminal import spinner, stdout_console
    from assay.cli.display.verdict import show_verdict
    from assay.formats.sources import STDIN
    from assay.judging import api
    from assay.training.feedback import feedback

    candidate = STDIN if candidate == Path("-") else candidate
    with spinner() as progress:
        if server is None:
            verdict = api.judge(problem, candidate, **choices, seed=seed, trace=trace, progress=progress)
        else:
            from assay.training.client import Client

            with Client(server, **choices) as client:
                verdict = client.judge(problem, candidate, seed=seed, trace=trace, progress=progress)
    if as_json:
        print_json(verdict.to_json(), {"feedback": feedback(verdict)} if with_feedback else None)
    elif with_feedback:
        stdout_console().out(feedback(verdict))
    else:
        show_verdict(verdict, candidate.name)
    raise typer.Exit(exit_status(verdict.status))
