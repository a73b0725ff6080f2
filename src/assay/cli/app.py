"""The tree of commands, and the exit status of an error."""

import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from assay.cli.commands import (
    audit,
    baseline,
    bisect,
    check,
    compare,
    doctor,
    init,
    judge,
    library,
    profile,
    report,
    run,
    seal,
)
from assay.cli.commands.server import data, keys, serve
from assay.cli.mcp import command as mcp_command
from assay.cli.options import Command, warn_of_repeats, with_optional_values
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, EXIT_READER_GONE, EXIT_USAGE, tell
from assay.cli.streams import ReaderGone
from assay.errors import AssayError, UsageError


class _PlainFlags:
    """Typer's help would show `<bool>` after each flag, as if that took a value."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for each in parameters:
            if isinstance(each, TyperOption) and each.is_flag:
                each.metavar = ""
        return parameters


class _Subcommand(_PlainFlags, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        single = (each for each in given if isinstance(each, TyperOption) and not each.multiple)
        warn_of_repeats(each.opts[0] for each in single if not each.is_flag)
        return super().parse_args(ctx, args)


class _CommandGroup(_PlainFlags, TyperGroup):
    pass


def _group(help_text: str, *commands: Command) -> typer.Typer:
    group = typer.Typer(
        cls=_CommandGroup,
        help=help_text,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in commands:
        group.command(command.__name__.removesuffix("_"), cls=_Subcommand)(command)
    return group


app = _group(
    "The judge for compute kernels: is it right, and how much faster is it?",
    judge.judge,
    compare.compare,
    run.run,
    report.report,
    check.check,
    audit.audit,
    profile.profile,
    library.library,
    baseline.baseline,
    bisect.bisect,
    serve.serve,
    mcp_command.mcp,
    init.init,
    doctor.doctor,
)
app.add_typer(_group(seal.HELP, seal.build, seal.check, seal.crosscheck, seal.bench, seal.ncu), name="seal")
app.add_typer(_group(keys.HELP, keys.add, keys.list_, keys.revoke), name="keys")
app.add_typer(_group(data.HELP, data.backup, data.prune, data.export), name="data")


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
    """Holds the options that come before a subcommand."""


def run_command() -> None:
    try:
        try:
            app(with_optional_values(sys.argv[1:]), prog_name="assay")
        finally:
            sys.stdout.flush()
    except ReaderGone:
        sys.exit(EXIT_READER_GONE)
    except AssayError as error:
        tell(str(error))
        sys.exit(EXIT_USAGE if isinstance(error, UsageError) else EXIT_NOT_THE_CANDIDATE)
