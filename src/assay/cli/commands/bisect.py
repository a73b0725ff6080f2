"""`assay bisect`"""

import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.cli.options import Json, argument, folder, option
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, EXIT_REFUSED, print_json
from assay.errors import UsageError
from assay.text import counted, one_line, printable, shortened

if TYPE_CHECKING:
    from assay.bisection.report import Attempt, Bisection

_MOST_LISTED = 6
_EXITS = {"found": 0, "not_reproduced": 0, "control_failed": EXIT_NOT_THE_CANDIDATE}


def bisect(
    source: Annotated[Path, argument("C, C++, CUDA or Python, or any text with --split.")],
    *,
    candidate: Annotated[str, option(None, "The command that fails. {} is the file.", metavar="CMD")],
    out: Annotated[Path, folder("The folder for the report and the reproducer.")],
    accepted: Annotated[str | None, option(None, "A command that succeeds.", metavar="CMD")] = None,
    split: Annotated[
        str | None, option(None, "Matches where each definition starts.", metavar="REGEX")
    ] = None,
    timeout: Annotated[float, option("Limits", "Time for one attempt.", metavar="SECONDS")] = 60.0,
    memory: Annotated[
        str | None, option("Limits", "For one attempt, such as 4G. Default: half the RAM.", metavar="SIZE")
    ] = None,
    budget: Annotated[float, option("Limits", "Time for the whole search.", metavar="SECONDS")] = 3600.0,
    repeats: Annotated[int, option("Limits", "How often the boundary is tried again.", metavar="N")] = 1,
    reduce: Annotated[bool, option("Limits", "Drop the definitions that are not needed.")] = True,
    dependency: Annotated[
        list[str] | None,
        option("Dependencies", "Two files or folders to compare. Repeatable.", metavar="ACCEPTED=CANDIDATE"),
    ] = None,
    pin: Annotated[
        list[str] | None,
        option("Dependencies", "Use the accepted side's copy of these files. Repeatable.", metavar="GLOB"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the definition that stalls or breaks a compiler.

    Run the same command again to resume.

    Exits with 0 if it is found or not reproduced, 1 without a firm result, 3 if the accepted command fails.
    """
    from assay.bisection import api

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    found = api.bisect(
        source,
        candidate=candidate,
        out=out,
        accepted=accepted,
        split=split,
        timeout=timeout,
        memory=memory,
        budget=budget,
        repeats=repeats,
        reduce=reduce,
        dependencies=list(map(_pair, dependency or [])),
        pin=pin or [],
        progress=_show_attempt,
    )
    if as_json:
        print_json(found.to_json())
    else:
        from rich.text import Text

        from assay.cli.display.terminal import stdout_console

        console = stdout_console()
        console.print(Text(f"\n{printable(found.reason)}", style="bold"), soft_wrap=True)
        for label, text in _facts(found, out):
            console.print(Text.assemble((f"  {label:12}", "dim"), one_line(text)), soft_wrap=True)
    raise typer.Exit(_EXITS.get(found.status, EXIT_REFUSED))


def _pair(text: str) -> tuple[str, str]:
    ours, _, theirs = text.partition("=")
    if not (ours and theirs):
        raise UsageError(f"--dependency takes ACCEPTED=CANDIDATE, not {text!r}.")
    return ours, theirs


def _show_attempt(attempt: "Attempt") -> None:
    print(
        f"{attempt.id:3}  {attempt.role:8}  {attempt.side:9}  {attempt.count:5} to "
        f"{shortened(one_line(attempt.last), 30):30}  {attempt.outcome.replace('_', ' '):14}"
        f"{attempt.seconds:7.1f} s{attempt.peak_memory_bytes >> 20:7,} MiB",
        file=sys.stderr,
        flush=True,
    )


def _facts(found: "Bisection", out: Path) -> Iterator[tuple[str, str]]:
    if found.stage:
        yield "stage", found.stage
    if reproducer := found.reproducer:
        yield (
            "reproducer",
            f"{out / reproducer.file}, with {counted(len(reproducer.definitions), 'definition')}",
        )
        yield "for C-Vise", str(out / reproducer.test_script)
    for each in sorted(found.dependencies, key=lambda each: not each.changed)[:_MOST_LISTED]:
        lists = {"changed": each.changed, "added": each.added, "removed": each.removed}
        changes = "; ".join(
            f"{what} {shortened(', '.join(names), 100)}" for what, names in lists.items() if names
        )
        only = "" if each.accepted and each.candidate else "on one side only"
        yield "pinned" if each.pinned else "differs", ": ".join(filter(None, [each.id, changes or only]))
    if more := found.dependencies[_MOST_LISTED:]:
        yield "", f"and {counted(len(more), 'more file')}"
    yield from (("warning", note.message) for note in found.warnings)
    yield "report", str(out / "report.json")
