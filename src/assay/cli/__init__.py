"""The `assay` command: a thin layer over the typed functions."""

import ast
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assay.errors import AssayError, UsageError

if TYPE_CHECKING:
    from assay.verdict import Verdict

EXIT_REFUSED, EXIT_USAGE, EXIT_NOT_THE_CANDIDATE = 1, 2, 3

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

Target = StrEnum("Target", ["auto", "cpu", "cuda"])
Rules = StrEnum("Rules", ["strict", "source"])
Precision = StrEnum("Precision", ["fp32", "fp16", "bf16"])
Baseline = StrEnum("Baseline", ["eager", "compile"])
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]


def _option(panel: str, help_text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel=panel, **settings)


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


@app.command()
def judge(
    problem: Annotated[Path, typer.Argument(help="The reference and its inputs.", readable=False)],
    candidate: Annotated[Path, typer.Argument(help="The kernel to judge.", readable=False)],
    target: Annotated[Target, typer.Option(help="auto takes a GPU if there is one.")] = Target.auto,
    rules: Annotated[Rules, typer.Option(help="Assay's own, or the source benchmark's.")] = Rules.strict,
    precision: Annotated[Precision, _option("Problem", "Of float inputs and weights.")] = Precision.fp32,
    constants: Annotated[
        list[str] | None, _option("Problem", "Replace a constant. Repeatable.", "--set", metavar="NAME=VALUE")
    ] = None,
    backward: Annotated[bool, _option("Problem", "Check and time gradients too.", "--backward")] = False,
    allow: Annotated[
        list[str] | None, _option("Checking", "Accept a coarser arithmetic.", metavar="tf32")
    ] = None,
    rtol: Annotated[float | None, _option("Checking", "Relative tolerance of your own.")] = None,
    atol: Annotated[float | None, _option("Checking", "Absolute tolerance of your own.")] = None,
    require_own_kernels: Annotated[
        float | None, _option("Checking", "Least share of time in its own kernels.", metavar="FRACTION")
    ] = None,
    sanitize: Annotated[bool, _option("Checking", "Run compute-sanitizer too.", "--sanitize")] = False,
    seed: Annotated[str | None, _option("Checking", "Replays a verdict. Random by default.")] = None,
    baseline: Annotated[Baseline, _option("Timing", "What the speed-up is over.")] = Baseline.eager,
    timeout: Annotated[
        float | None,
        _option("Timing", "For all of the candidate's running, builds aside.", metavar="SECONDS"),
    ] = None,
    time_budget: Annotated[float, _option("Timing", "For narrowing the interval.", metavar="SECONDS")] = 1.0,
    as_json: Json = False,
) -> None:
    """Give one verdict.

    Exits with 0 if accepted, 1 if refused, 2 for wrong usage, 3 if the problem or the machine is at fault.
    """
    from assay.cli import display
    from assay.judging import api

    choices: dict[str, Any] = {"target": target, "rules": rules, "precision": precision, "baseline": baseline}
    allowed: Any = allow or []
    with display.progress() as progress:
        verdict = api.judge(
            problem,
            candidate,
            **{name: choice.value for name, choice in choices.items()},
            constants=dict(map(_parse_constant, constants or [])),
            backward=backward,
            allow=allowed,
            rtol=rtol,
            atol=atol,
            require_own_kernels=require_own_kernels,
            sanitize=sanitize,
            timeout=timeout,
            time_budget=time_budget,
            seed=seed,
            progress=progress,
        )
    if as_json:
        _print_json(verdict.to_json())
    else:
        display.show_verdict(verdict, candidate.name)
    raise typer.Exit(_exit_status(verdict))


@app.command()
def doctor(
    prepare: Annotated[
        bool, typer.Option("--prepare", help="Do the one-off builds now, so that no verdict waits for them.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Say what this machine can do, and how to get the rest."""
    from assay.cli import display
    from assay.judging.diagnosis import diagnose

    with display.progress() as progress:
        diagnosis = diagnose(prepare=prepare, progress=progress)
    if as_json:
        _print_json(diagnosis.model_dump_json())
    else:
        display.show_diagnosis(diagnosis)
    raise typer.Exit(0 if diagnosis.targets else EXIT_NOT_THE_CANDIDATE)


def _parse_constant(setting: str) -> tuple[str, object]:
    name, equals, text = setting.partition("=")
    if not equals:
        raise UsageError(f"--set takes NAME=VALUE, not {setting!r}.")
    try:
        return name.strip(), ast.literal_eval(text.strip())
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise UsageError(
            f"The value of {name} must be a Python literal such as 64 or (8, 8), not {text!r}."
        ) from None


def _print_json(text: str) -> None:
    sys.stdout.buffer.write(text.encode() + b"\n")  # JSON is UTF-8, whatever the locale


def _exit_status(verdict: "Verdict") -> int:
    if verdict.accepted:
        return 0
    return EXIT_NOT_THE_CANDIDATE if verdict.status == "unjudgeable" else EXIT_REFUSED


def main() -> None:
    try:
        app(prog_name="assay")
    except AssayError as error:
        from assay.cli.display import printable

        print(f"assay: {printable(str(error))}", file=sys.stderr)
        sys.exit(EXIT_USAGE if isinstance(error, UsageError) else EXIT_NOT_THE_CANDIDATE)
