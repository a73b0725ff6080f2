"""`assay profile`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from assay.cli.output import exit_status, print_json
from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.profiling.record import Profile


@with_verdict_options("target", "precision", "constants", "timeout", "include", "env")
def profile(
    problem: Annotated[Path, argument("The reference and its inputs.")],
    candidate: Annotated[Path, argument("The kernel to profile.")],
    *,
    choices: VerdictOptions,
    workload: OneWorkload = None,
    counters: Annotated[bool, option(None, "Read Nsight Compute's counters, if it is installed.")] = True,
    ptx: Annotated[bool, option(None, "List the PTX of the candidate's kernels.", "--ptx")] = False,
    sass: Annotated[bool, option(None, "List their SASS.", "--sass")] = False,
    out: Annotated[Path | None, folder("The folder for the JSON, the chart and the listings.")] = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Show why a kernel is slow: its launches, its roofline, and hardware counters.

    Exits as `assay judge` does, after one checked call.
    """
    from assay.cli.display.profile import show_profile
    from assay.cli.display.terminal import spinner
    from assay.profiling import api

    if out:
        _write(out, {})  # so that a wrong folder costs no profile
    with spinner() as progress:
        found = api.profile(
            problem,
            candidate,
            workload=workload,
            counters=counters,
            ptx=ptx,
            sass=sass,
            seed=seed,
            progress=progress,
            **choices,
        )
    if out:
        _write(out, _files(found, candidate.name))
    if as_json:
        print_json(found.to_json())
    else:
        show_profile(found, candidate.name, with_listings=out is None)
    raise typer.Exit(exit_status(found.status))


def _files(found: "Profile", name: str) -> dict[str, str]:
    from assay.profiling.roofline import as_svg

    return {
        "profile.json": found.to_json(indent=1) + "\n",
        "roofline.svg": as_svg(found.roofline, name, is_wrong=found.status != "accepted")
        if found.roofline
        else "",
        "kernels.ptx": found.ptx,
        "kernels.sass": found.sass,
    }


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            if text:
                (folder / name).write_text(text, encoding="utf-8")
            else:  # an earlier profile's would pass for this one's
                (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None
