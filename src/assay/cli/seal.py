"""`assay seal`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli import options
from assay.cli.options import Json, Seed
from assay.cli.output import EXIT_REFUSED, exit_status, print_json
from assay.judging.options import Procedure
from assay.text import printable

if TYPE_CHECKING:
    from assay.judging.options import Choices

app = typer.Typer(no_args_is_help=True, help="A reference that ships as a binary, without its source.")

Folder = Annotated[Path, typer.Argument(help="What `assay seal build` wrote.", metavar="DIR", readable=False)]


@app.command()
def build(
    solution: Annotated[Path, typer.Argument(help="A solution.json in C++ or CUDA.", readable=False)],
    *,
    problem: Annotated[Path, typer.Option(help="Its definition, or the folder with that.", readable=False)],
    out: Annotated[Path, typer.Option(help="The folder to write.", metavar="DIR", readable=False)],
    arch: Annotated[
        str | None, typer.Option(help="Such as sm_90a. Default: the solution's, else this GPU's.")
    ] = None,
    show_errors: Annotated[
        bool, typer.Option("--show-errors", help="Print messages that quote source.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compile a solution into a folder with the binary, its problem and a manifest."""
    from assay.cli import display
    from assay.sealing import api
    from assay.sealing.compiling import NotSealed

    try:
        with display.progress() as progress:
            sealed = api.seal(solution, problem=problem, out=out, arch=arch, progress=progress)
    except NotSealed as error:
        print(printable(f"{error.log if show_errors else ''}assay: {error}"), file=sys.stderr)
        raise typer.Exit(EXIT_REFUSED) from None
    if as_json:
        return print_json(sealed.model_dump_json())
    for name, value in sealed.model_dump(exclude={"architectures"}).items():
        print(printable(f"SO_{name.upper()}={' '.join(value) if isinstance(value, tuple) else value}"))
    return None


@app.command()
def check(
    directory: Folder,
    *,
    target: options.TargetOption = options.Target.auto,
    timeout: options.Timeout = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Check the hashes and the machine, load the binary, and call it once."""
    _judge(directory, Procedure.SINGLE_CALL, {"target": target.value, "timeout": timeout}, seed, as_json)  # type: ignore[typeddict-item]


@app.command()
@options.with_choices
def crosscheck(directory: Folder, *, choices: "Choices", seed: Seed = None, as_json: Json = False) -> None:
    """Judge the binary against the reference on every workload, without timing it."""
    _judge(directory, Procedure.UNTIMED, choices, seed, as_json)


@app.command()
@options.with_choices
def bench(directory: Folder, *, choices: "Choices", seed: Seed = None, as_json: Json = False) -> None:
    """Time the binary on every workload. Each timed call is checked too."""
    _judge(directory, Procedure.VERDICT, choices, seed, as_json)


@app.command()
def ncu(
    directory: Folder,
    *,
    workload: options.OneWorkload = None,
    warm_up: Annotated[int, typer.Option(help="Calls before the window.", min=0, max=100_000)] = 10,
    calls: Annotated[int, typer.Option(help="Calls in the window.", min=1, max=64)] = 1,
    as_json: Json = False,
) -> None:
    """Read Nsight Compute's counters for a window of calls, after warm ones."""
    from assay.cli import display, profile_display
    from assay.judging.options import Options
    from assay.profiling.api import counters_of
    from assay.sealing.api import job_for

    job = job_for(directory, Options.of(workloads=[workload] if workload else []))
    with display.progress() as progress:
        found = counters_of(job, warm_calls=warm_up, calls=calls, progress=progress)
    if as_json:
        print_json(found.to_json())
    else:
        profile_display.show_profile(found, str(directory))
    raise typer.Exit(exit_status(found.status))


def _judge(
    directory: Path, procedure: Procedure, choices: "Choices", seed: str | None, as_json: bool
) -> None:
    from assay.cli import display
    from assay.judging.options import Options
    from assay.sealing.api import judge_sealed

    with display.progress() as progress:
        verdict = judge_sealed(
            directory, procedure, options=Options.of(**choices), seed=seed, progress=progress
        )
    if as_json:
        print_json(verdict.to_json())
    else:
        display.show_verdict(verdict, str(directory))
    raise typer.Exit(exit_status(verdict.status))
