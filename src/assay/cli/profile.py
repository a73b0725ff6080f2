"""`assay profile`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli import options
from assay.cli.options import Json, Seed
from assay.cli.output import exit_status, print_json
from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.profiling.record import Profile


def profile(
    problem: Annotated[Path, typer.Argument(help="The reference and its inputs.", readable=False)],
    candidate: Annotated[Path, typer.Argument(help="The kernel to profile.", readable=False)],
    *,
    target: options.TargetOption = options.Target.auto,
    precision: options.PrecisionOption = options.Precision.fp32,
    constants: options.Constants = None,
    workload: options.OneWorkload = None,
    counters: Annotated[bool, typer.Option(help="Ask Nsight Compute, if it is there.")] = True,
    ptx: Annotated[bool, typer.Option("--ptx", help="List the PTX of its own kernels.")] = False,
    sass: Annotated[bool, typer.Option("--sass", help="List their machine code.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(help="For the JSON, the chart and the listings.", metavar="DIR", readable=False),
    ] = None,
    timeout: options.Timeout = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Say why a kernel is slow: its launches, its roofline, and hardware counters.

    Exits as `assay judge` does, after one checked call.
    """
    from assay.cli import display, profile_display
    from assay.profiling import api

    if out:
        _write(out, {})  # so that a wrong folder costs no profile
    with display.progress() as progress:
        found = api.profile(
            problem,
            candidate,
            target=target.value,  # type: ignore[arg-type]
            precision=precision.value,  # type: ignore[arg-type]
            constants=options.parse_constants(constants),
            workload=workload,
            counters=counters,
            ptx=ptx,
            sass=sass,
            timeout=timeout,
            seed=seed,
            progress=progress,
        )
    if out:
        _write(out, _files(found))
    if as_json:
        print_json(found.to_json())
    else:
        profile_display.show_profile(found, candidate.name, with_listings=out is None)
    raise typer.Exit(exit_status(found.status))


def _files(found: "Profile") -> dict[str, str]:
    from assay.profiling.roofline import as_svg

    return {
        "profile.json": found.to_json(indent=1) + "\n",
        "roofline.svg": as_svg(found.roofline) if found.roofline else "",
        "kernels.ptx": found.ptx,
        "kernels.sass": found.sass,
    }


def _write(folder: Path, files: dict[str, str]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            if text:
                (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None
