"""`assay judge`"""

import math
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import (
    Json,
    Seed,
    Server,
    VerdictOptions,
    Watch,
    argument,
    option,
    with_verdict_options,
)
from assay.cli.output import EXIT_REFUSED, exit_status, print_json
from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.verdict import Verdict


@with_verdict_options()
def judge(
    problem: Annotated[Path, argument("The reference and its inputs, or its name on --server.")],
    candidate: Annotated[Path, argument("The kernel to judge, or - to read it from stdin.")],
    *,
    choices: VerdictOptions,
    seed: Seed = None,
    min_speedup: Annotated[
        float | None, option("Timing", "Exit with 1 unless the whole interval lies above this.", metavar="X")
    ] = None,
    watch: Watch = False,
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
    from assay.cli.display.terminal import spinner
    from assay.formats.sources import STDIN
    from assay.judging import api
    from assay.timing.wording import shortfall

    if min_speedup is not None and not 0 <= min_speedup < math.inf:
        raise UsageError(f"--min-speedup takes a factor such as 1.2, not {min_speedup}.")
    candidate = STDIN if candidate == Path("-") else candidate

    def show(verdict: "Verdict") -> int:
        _print(verdict, candidate.name, as_json=as_json, with_feedback=with_feedback)
        if verdict.accepted and min_speedup is not None and (reason := shortfall(verdict, min_speedup)):
            print(f"assay: {reason}", file=sys.stderr)
            return EXIT_REFUSED
        return exit_status(verdict.status)

    if watch:
        if server or trace or candidate == STDIN:
            raise UsageError(
                "--watch judges a file on this machine, so it takes no --server, --trace or stdin."
            )
        _watch(problem, candidate, choices, seed, show)
        return
    with spinner() as progress:
        if server is None:
            verdict = api.judge(problem, candidate, **choices, seed=seed, trace=trace, progress=progress)
        else:
            from assay.training.client import Client

            with Client(server, **choices) as client:
                verdict = client.judge(problem, candidate, seed=seed, trace=trace, progress=progress)
    raise typer.Exit(show(verdict))


def _print(verdict: "Verdict", name: str, *, as_json: bool, with_feedback: bool) -> None:
    from assay.cli.display.terminal import stdout_console
    from assay.cli.display.verdict import show_verdict
    from assay.training.feedback import feedback

    if as_json:
        print_json(verdict.to_json(), {"feedback": feedback(verdict)} if with_feedback else None)
    elif with_feedback:
        stdout_console().out(feedback(verdict))
    else:
        show_verdict(verdict, name)


def _watch(
    problem: Path,
    candidate: Path,
    choices: VerdictOptions,
    seed: str | None,
    show: Callable[["Verdict"], int],
) -> None:
    """With one seed throughout, so that the reference's answers are kept."""
    from assay.cli import watching
    from assay.cli.display.terminal import spinner
    from assay.judging.coordinator.local_scheduler import LocalScheduler
    from assay.judging.job import Job
    from assay.judging.options import Options
    from assay.judging.scheduler import JobHandle

    def run(job: Job, handle: JobHandle) -> None:
        with spinner() as progress:
            verdict = scheduler.submit(job, handle=replace(handle, progress=progress)).result()
        show(verdict)

    read = partial(
        Job.from_files, problem, candidate, Options.of(**choices), hide=watching.redirected_output()
    )
    first = read(seed)
    with closing(LocalScheduler(first.target, workers=1)) as scheduler:
        watching.watch(first, partial(read, first.seed), run)
