"""`assay seal`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from assay.cli.options import (
    Json,
    OneWorkload,
    Seed,
    VerdictOptions,
    argument,
    folder,
    option,
    with_verdict_options,
)
from assay.cli.output import EXIT_REFUSED, exit_status, print_json
from assay.text import printable

HELP = "Build and use a reference that ships as a binary, without its source."

Folder = Annotated[Path, argument("What `assay seal build` wrote.", "DIR")]


def build(
    solution: Annotated[Path, argument("C++ or CUDA: a solution.json, or Python that builds extensions.")],
    *,
    problem: Annotated[Path, option(None, "Its problem, or the folder with that.")],
    out: Annotated[Path, folder("The folder to write.")],
    arch: Annotated[
        str | None, option(None, "Such as sm_90a. Default: the solution's, else this GPU's.")
    ] = None,
    show_errors: Annotated[
        bool, option(None, "Print the errors, which quote source.", "--show-errors")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compile a solution into a folder with the binary, its problem and a manifest."""
    from assay.cli.display.terminal import spinner
    from assay.sealing import api
    from assay.sealing.compiling import NotSealed

    try:
        with spinner() as progress:
            sealed = api.seal(solution, problem=problem, out=out, arch=arch, progress=progress)
    except NotSealed as error:
        print(printable(f"{error.log if show_errors else ''}assay: {error}"), file=sys.stderr)
        raise typer.Exit(EXIT_REFUSED) from None
    if as_json:
        return print_json(sealed.model_dump_json())
    for name, value in sealed.model_dump(exclude={"architectures"}).items():
        print(printable(f"SO_{name.upper()}={' '.join(value) if isinstance(value, tuple) else value}"))
    return None


@with_verdict_options("target", "timeout")
def check(directory: Folder, *, choices: VerdictOptions, seed: Seed = None, as_json: Json = False) -> None:
    """Check the hashes and the machine, load the binary, and call it once."""
    _judge(directory, "SINGLE_CALL", choices, seed, as_json)


@with_verdict_options()
def crosscheck(
    directory: Folder, *, choices: VerdictOptions, seed: Seed = None, as_json: Json = False
) -> None:
    """Judge the binary against the reference on every workload, without timing it."""
    _judge(directory, "UNTIMED", choices, seed, as_json)


@with_verdict_options()
def bench(directory: Folder, *, choices: VerdictOptions, seed: Seed = None, as_json: Json = False) -> None:
    """Time the binary on every workload. Each timed call is checked too."""
    _judge(directory, "VERDICT", choices, seed, as_json)


def ncu(
    directory: Folder,
    *,
    workload: OneWorkload = None,
    warm_up: Annotated[int, option(None, "Calls before the measured ones.", min=0, max=100_000)] = 10,
    calls: Annotated[int, option(None, "Calls to measure.", min=1, max=64)] = 1,
    as_json: Json = False,
) -> None:
    """Read Nsight Compute's counters for a few calls, after a warm-up."""
    from assay.cli.display.profile import show_profile
    from assay.cli.display.terminal import spinner
    from assay.judging.options import Options
    from assay.profiling.api import counters_of
    from assay.sealing.api import job_for

    job = job_for(directory, Options.of(workloads=[workload] if workload else []))
    with spinner() as progress:
        found = counters_of(job, warm_calls=warm_up, calls=calls, progress=progress)
    if as_json:
        print_json(found.to_json())
    else:
        show_profile(found, str(directory))
    raise typer.Exit(exit_status(found.status))


def _judge(directory: Path, procedure: str, choices: VerdictOptions, seed: str | None, as_json: bool) -> None:
    from assay.cli.display.terminal import spinner
    from assay.cli.display.verdict import show_verdict
    from assay.judging.options import Options, Procedure
    from assay.sealing.api import judge_sealed

    with spinner() as progress:
        verdict = judge_sealed(
            directory, Procedure[procedure], options=Options.of(**choices), seed=seed, progress=progress
        )
    if as_json:
        print_json(verdict.to_json())
    else:
        show_verdict(verdict, str(directory))
    raise typer.Exit(exit_status(verdict.status))
