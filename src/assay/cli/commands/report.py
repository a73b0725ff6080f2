"""`assay report`"""

from pathlib import Path
from typing import Annotated

from assay.cli.options import Json, argument, folder, option
from assay.cli.output import print_json


def report(
    run: Annotated[Path, argument("The folder of a run, of a server, or of `assay baseline`.")],
    other: Annotated[Path | None, argument("Another run, to compare with.")] = None,
    *,
    out: Annotated[
        Path | None, folder("The folder for the files. Default: the run's, or a new one in the first of two.")
    ] = None,
    by: Annotated[
        list[str] | None,
        option(None, "Also score each value of this key of the jobs or verdicts. Repeatable.", metavar="KEY"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a run, and write report.html, report.csv and report.json."""
    from assay.cli.display.report import show_baselines, show_report
    from assay.reporting import api

    found = api.report(run, against=other, out=out, by=by or ())
    if as_json:
        print_json(found.to_json())
    else:
        (show_baselines if found.baselines else show_report)(found)
