"""Options that several commands take."""

import ast
import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from assay.cli.output import tell
from assay.errors import UsageError

Command = Callable[..., None]
VerdictOptions = dict[str, Any]
"""Keyword arguments for `Options.of`, which checks them."""


def option(panel: str | None, help_text: str, *names: str, **more: Any) -> Any:
    """Typer does not check that a path is readable, since the command names the cause better."""
    return typer.Option(*names, help=help_text, rich_help_panel=panel, readable=False, **more)


def argument(help_text: str, metavar: str | None = None) -> Any:
    return typer.Argument(help=help_text, metavar=metavar, readable=False)


def folder(help_text: str) -> Any:
    return option(None, help_text, metavar="DIR")


Json = Annotated[bool, option(None, "Print JSON, and nothing else, on stdout.", "--json")]
Server = Annotated[
    str | None, option("Machines", "Judge on this server, with the key in ASSAY_API_KEY.", metavar="URL")
]
Workers = Annotated[int | None, option("Machines", "Most verdicts in progress on each device.", metavar="N")]
Ray = Annotated[
    str | None, option("Machines", "A Ray cluster's address, or `local` to start one.", metavar="ADDRESS")
]
Data = Annotated[Path | None, folder("The server's folder. Default: ~/.local/share/assay.")]
Seed = Annotated[str | None, option("Checking", "An earlier verdict's seed replays it. Default: random.")]
Watch = Annotated[bool, option(None, "Judge again at each save, until Ctrl-C.", "--watch")]
OneWorkload = Annotated[
    str | None, option("Problem", "The workload's id. Default: the largest, or the last.", metavar="ID")
]
Cpu = Annotated[
    str | None, option(None, "The Neoverse core that aarch64 models. Default: v2.", metavar="n1|n2|v1|v2")
]


def _verdict_flags(
    *,
    target: Annotated[
        Literal["auto", "cpu", "cuda", "aarch64"],
        option(None, "auto takes a GPU if there is one, and aarch64 for a C problem."),
    ] = "auto",
    cpu: Cpu = None,
    rules: Annotated[
        Literal["strict", "source"], option(None, "Assay's own checks, or those of the problem's benchmark.")
    ] = "strict",
    precision: Annotated[
        Literal["as-written", "fp32", "fp16", "bf16"] | None,
        option(
            "Problem", "Cast float inputs and weights. Default: as-written, or fp32 under --rules source."
        ),
    ] = None,
    constants: Annotated[
        list[str] | None, option("Problem", "Replace a constant. Repeatable.", "--set", metavar="NAME=VALUE")
    ] = None,
    workloads: Annotated[
        list[str] | None,
        option("Problem", "Only the workloads whose id matches. Repeatable.", "--workload", metavar="GLOB"),
    ] = None,
    backward: Annotated[bool, option("Problem", "Check and time gradients too.", "--backward")] = False,
    allow: Annotated[
        list[str] | None,
        option(
            "Checking", "Accept this arithmetic, or overflow. Repeatable.", metavar="tf32|fp16|bf16|overflow"
        ),
    ] = None,
    rtol: Annotated[float | None, option("Checking", "Relative tolerance of your own.")] = None,
    atol: Annotated[float | None, option("Checking", "Absolute tolerance of your own.")] = None,
    require_own_kernels: Annotated[
        str | None,
        option(
            "Checking",
            "Refuse a candidate that needs no kernel of its own, or spends less time in them.",
            metavar="[FRACTION]",
        ),
    ] = None,
    sanitize: Annotated[bool, option("Checking", "Run compute-sanitizer too.", "--sanitize")] = False,
    suite: Annotated[
        str | None, option("Checking", "More test cases: a file, or an audit's folder.", metavar="PATH")
    ] = None,
    baseline: Annotated[
        str,
        option(
            "Timing",
            "What to compare with: also a candidate, or a sealed folder.",
            metavar="eager|compile|PATH",
        ),
    ] = "eager",
    timeout: Annotated[
        float | None, option("Timing", "Limit on the candidate's run time, builds aside.", metavar="SECONDS")
    ] = None,
    time_budget: Annotated[
        float, option("Timing", "Time to spend on narrowing the speed-up's interval.", metavar="SECONDS")
    ] = 1.0,
    include: Annotated[
        list[str] | None,
        option("Sandbox", "Show this folder or file, read-only. Repeatable.", metavar="PATH"),
    ] = None,
    env: Annotated[
        list[str] | None, option("Sandbox", "Pass this variable on. Repeatable.", metavar="NAME[=VALUE]")
    ] = None,
) -> None:
    """Only its signature is used. The names are those of `Options`, which is too slow to import here."""


def with_verdict_options(*only: str) -> Callable[[Command], Command]:
    """Adds all the flags of a verdict, or the named ones. The command gets them in its argument `choices`."""
    known = inspect.signature(_verdict_flags).parameters
    flags = {name: known[name] for name in only or known}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**arguments: Any) -> None:
            choices = {name: value for name in flags if (value := arguments.pop(name)) is not None}
            for flag, name in (("--set", "constants"), ("--env", "env")):
                warn_of_repeats(f"{flag} {each.partition('=')[0].strip()}" for each in choices.get(name, ()))
            if "constants" in choices:
                choices["constants"] = dict(map(_parse_constant, choices["constants"]))
            if "require_own_kernels" in choices:
                choices["require_own_kernels"] = _parse_share(choices["require_own_kernels"])
            command(choices=choices, **arguments)

        parameters = [
            parameter
            for name, own in inspect.signature(command).parameters.items()
            for parameter in (flags.values() if name == "choices" else [own])
        ]
        vars(wrapper)["__signature__"] = inspect.Signature(parameters)
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def warn_of_repeats(names: Iterable[str]) -> None:
    """It is no error, since scripts override an option by appending it."""
    for name, count in Counter(names).items():
        if count > 1:
            tell(f"{name} is given {count} times, and only the last one counts.")


def with_optional_values(words: list[str]) -> list[str]:
    """Typer has no flag whose value may be left out."""
    return [
        f"{word}="
        if word == "--require-own-kernels" and isinstance(_parse_share(following or "-"), str)
        else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
    ]


def _parse_share(text: str) -> bool | float | str:
    """Other text is left for `Options` to refuse."""
    try:
        return float(text) if text else True
    except ValueError:
        return text


def _parse_constant(assignment: str) -> tuple[str, object]:
    name, equals, text = assignment.partition("=")
    if not equals:
        raise UsageError(f"--set takes NAME=VALUE, not {assignment!r}.")
    try:
        return name.strip(), ast.literal_eval(text.strip())
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise UsageError(
            f"The value of {name} must be a Python literal such as 64 or (8, 8), not {text!r}."
        ) from None
