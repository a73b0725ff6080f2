"""Options that several commands take."""

import ast
import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.judging.options import Choices

Target = StrEnum("Target", ["auto", "cpu", "cuda", "aarch64"])
Rules = StrEnum("Rules", ["strict", "source"])
Precision = StrEnum("Precision", ["fp32", "fp16", "bf16"])


def option(panel: str, help_text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help_text, rich_help_panel=panel, **settings)


Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Server = Annotated[
    str | None,
    option("Machines", "Let `assay serve` judge. The key comes from ASSAY_API_KEY.", metavar="URL"),
]
Workers = Annotated[int | None, option("Machines", "Most verdicts in progress on each device.", metavar="N")]
Ray = Annotated[
    str | None, option("Machines", "A Ray cluster's address, or `local` to start one.", metavar="ADDRESS")
]
Data = Annotated[
    Path | None,
    typer.Option(help="The server's folder. Default: ~/.local/share/assay.", metavar="DIR", readable=False),
]
Seed = Annotated[str | None, option("Checking", "Replays a verdict. Random by default.")]
Workloads = Annotated[
    list[str] | None,
    option("Problem", "Only those with such an id. Repeatable.", "--workload", metavar="GLOB"),
]
OneWorkload = Annotated[
    str | None, option("Problem", "Its id. Default: the largest, or the last.", metavar="ID")
]
TargetOption = Annotated[Target, typer.Option(help="auto takes a GPU if there is one, and aarch64 for C.")]
Cpu = Annotated[
    str | None,
    typer.Option(help="The Neoverse core that aarch64 models. Default: v2.", metavar="n1|n2|v1|v2"),
]
PrecisionOption = Annotated[Precision, option("Problem", "Of float inputs and weights.")]
Constants = Annotated[
    list[str] | None, option("Problem", "Replace a constant. Repeatable.", "--set", metavar="NAME=VALUE")
]
Allow = Annotated[list[str] | None, option("Checking", "Accept a coarser arithmetic.", metavar="tf32")]
Timeout = Annotated[
    float | None, option("Timing", "For all of the candidate's running, builds aside.", metavar="SECONDS")
]


def _choices(
    *,
    target: TargetOption = Target.auto,
    cpu: Cpu = None,
    rules: Annotated[Rules, typer.Option(help="Assay's own, or the source benchmark's.")] = Rules.strict,
    precision: PrecisionOption = Precision.fp32,
    constants: Constants = None,
    workloads: Workloads = None,
    backward: Annotated[bool, option("Problem", "Check and time gradients too.", "--backward")] = False,
    allow: Allow = None,
    rtol: Annotated[float | None, option("Checking", "Relative tolerance of your own.")] = None,
    atol: Annotated[float | None, option("Checking", "Absolute tolerance of your own.")] = None,
    require_own_kernels: Annotated[
        float | None, option("Checking", "Least share of time in its own kernels.", metavar="FRACTION")
    ] = None,
    sanitize: Annotated[bool, option("Checking", "Run compute-sanitizer too.", "--sanitize")] = False,
    suite: Annotated[
        str | None, option("Checking", "Further inputs, such as an audit has found.", metavar="FILE")
    ] = None,
    baseline: Annotated[
        str, option("Timing", "What the speed-up is over. DIR is a sealed one.", metavar="eager|compile|DIR")
    ] = "eager",
    timeout: Timeout = None,
    time_budget: Annotated[float, option("Timing", "For narrowing the interval.", metavar="SECONDS")] = 1.0,
) -> "Choices":
    checked_later: Any = {
        "target": target.value,
        "cpu": cpu,
        "rules": rules.value,
        "precision": precision.value,
        "constants": parse_constants(constants),
        "workloads": workloads or [],
        "backward": backward,
        "allow": allow or [],
        "rtol": rtol,
        "atol": atol,
        "require_own_kernels": require_own_kernels,
        "sanitize": sanitize,
        "suite": suite,
        "baseline": baseline,
        "timeout": timeout,
        "time_budget": time_budget,
    }
    choices: Choices = checked_later
    return choices


def with_choices(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options of a verdict. They arrive together, as its keyword argument `choices`."""
    shared = inspect.signature(_choices).parameters

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        choices = _choices(**{name: arguments.pop(name) for name in shared})
        command(choices=choices, **arguments)

    parameters = [
        parameter
        for name, own in inspect.signature(command).parameters.items()
        for parameter in (shared.values() if name == "choices" else [own])
    ]
    vars(wrapper)["__signature__"] = inspect.Signature(parameters)
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def parse_constants(settings: list[str] | None) -> dict[str, object]:
    return dict(map(_parse_constant, settings or []))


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
