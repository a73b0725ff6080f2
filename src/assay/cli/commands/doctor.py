"""`assay doctor`"""

from typing import Annotated

import typer

from assay.cli.options import Json, option
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, print_json


def doctor(
    prepare: Annotated[
        bool, option(None, "Do the one-off builds now, and not in the first verdict.", "--prepare")
    ] = False,
    try_languages: Annotated[
        bool,
        option(None, "Compile and run a small kernel in each language that is installed.", "--try-languages"),
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what this machine can do, and how to get the rest."""
    from assay.cli.display.doctor import show_diagnosis
    from assay.cli.display.terminal import spinner
    from assay.doctor import diagnose

    with spinner() as progress:
        diagnosis = diagnose(prepare=prepare, try_languages=try_languages, progress=progress)
    if as_json:
        print_json(diagnosis.model_dump_json())
    else:
        show_diagnosis(diagnosis)
    raise typer.Exit(0 if diagnosis.targets else EXIT_NOT_THE_CANDIDATE)
