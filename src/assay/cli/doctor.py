"""`assay doctor`"""

from typing import Annotated

import typer

from assay.cli.options import Json
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, print_json


def doctor(
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Do the one-off builds now, so that no verdict waits for them.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what this machine can do, and how to get the rest."""
    from assay.cli import display
    from assay.doctor import diagnose

    with display.progress() as progress:
        diagnosis = diagnose(prepare=prepare, progress=progress)
    if as_json:
        print_json(diagnosis.model_dump_json())
    else:
        display.show_diagnosis(diagnosis)
    raise typer.Exit(0 if diagnosis.targets else EXIT_NOT_THE_CANDIDATE)
