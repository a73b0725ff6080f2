"""`assay baseline`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import Cpu, Json, folder, option
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, print_json
from assay.text import counted, printable

if TYPE_CHECKING:
    from assay.baselines.api import BaselineSummary


class _Patterns(list[str]):
    """As a default, it reads as it would be typed."""

    def __str__(self) -> str:
        return " ".join(self)


_ALL = _Patterns(["*"])


def baseline(
    *,
    out: Annotated[Path, folder("The folder for the results, a file for each variant.")],
    only: Annotated[
        list[str], option(None, "Only the variants whose id matches. Repeatable.", metavar="GLOB")
    ] = _ALL,
    cpu: Cpu = None,
    other_bounds: Annotated[
        int, option(None, "Add the samples of this many other loop bounds.", metavar="N")
    ] = 0,
    workers: Annotated[
        int | None, option(None, "Builds at a time. Default: one a core.", metavar="N")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure what gcc and clang reach on the AArch64 problems.

    Run the same command again to resume. Exits with 3 if a tool is missing or a variant was skipped.
    """
    from assay.baselines import api
    from assay.cli.display.terminal import spinner

    with spinner() as say:

        def progress(summary: "BaselineSummary") -> None:
            say(f"{summary.kept + summary.built + len(summary.skipped)}/{summary.variants} variants")

        summary = api.baseline(
            out=out, only=only, cpu=cpu, other_bounds=other_bounds, workers=workers, progress=progress
        )
    if as_json:
        print_json(summary.to_json())
    else:
        print(printable("\n".join(_lines(summary))))
    raise typer.Exit(EXIT_NOT_THE_CANDIDATE if summary.skipped else 0)


def _lines(summary: "BaselineSummary") -> list[str]:
    kept = f", and kept {summary.kept} from before" if summary.kept else ""
    return [
        f"Modelled {counted(summary.built, 'variant')} on {summary.cpu} in {summary.seconds:.0f} s{kept}.",
        *(f"Skipped {each.id}: {each.reason}" for each in summary.skipped),
        *(note.message for note in summary.warnings),
        f"For plots: assay report {shlex.quote(summary.out)}",
    ]
