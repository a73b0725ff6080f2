"""The `assay` command: a thin layer over the typed functions, with a file for each subcommand.

Those files import the functions when they are called, so that `assay --help` answers at once.
"""

import sys
from typing import Annotated

import typer

from assay.cli import (
    audit,
    baseline,
    bisect,
    doctor,
    init,
    judge,
    keys,
    library,
    profile,
    report,
    run,
    seal,
    serve,
)
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, EXIT_USAGE
from assay.errors import AssayError, UsageError
from assay.text import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(judge.judge)
app.command()(run.run)
app.command()(report.report)
app.command()(audit.audit)
app.command()(profile.profile)
app.add_typer(seal.app, name="seal")
app.command()(library.library)
app.command()(baseline.baseline)
app.command()(bisect.bisect)
app.command()(serve.serve)
app.add_typer(keys.app, name="keys")
app.command()(init.init)
app.command()(doctor.doctor)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"assay {version('kernel-assay')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """The judge for compute kernels: is it right, and how much faster is it?"""


def main() -> None:
    try:
        app(prog_name="assay")
    except AssayError as error:
        print(f"assay: {printable(str(error))}", file=sys.stderr)
        sys.exit(EXIT_USAGE if isinstance(error, UsageError) else EXIT_NOT_THE_CANDIDATE)
