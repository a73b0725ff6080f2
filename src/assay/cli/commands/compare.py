"""`assay compare`"""

import ast
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from assay.backports import ast_parse
from assay.cli.options import Json, Seed, VerdictOptions, Watch, argument, option, with_verdict_options
from assay.cli.output import exit_status, print_json
from assay.errors import UsageError

if TYPE_CHECKING:
    from assay.comparing.plan import Entrant
    from assay.comparing.record import Comparison


class _AsWritten(str):
    """A value of a sweep goes into the source as it was typed, so it may be any expression."""

    def __repr__(self) -> str:
        return str(self)


@with_verdict_options()
def compare(
    problem: Annotated[Path, argument("The reference and its inputs.")],
    candidates: Annotated[
        list[Path], argument("The kernels. Each is held against the first.", "CANDIDATE...")
    ],
    *,
    sweep: Annotated[
        list[str] | None,
        option(None, "Try each value of a candidate's constant. Repeatable.", metavar="NAME=V1,V2"),
    ] = None,
    choices: VerdictOptions,
    seed: Seed = None,
    plot: Annotated[Path | None, option(None, "Draw the times into this file.", metavar="FILE.svg")] = None,
    watch: Watch = False,
    as_json: Json = False,
) -> None:
    """Tell whether kernels are faster than the first, slower, or the same.

    Exits with 0 if all are accepted, 1 if one is refused, 2 for wrong usage, 3 if one could not be judged.
    """
    from assay.cli import watching
    from assay.cli.display.terminal import spinner
    from assay.comparing import procedure
    from assay.comparing.plan import plan
    from assay.formats import open_candidate, open_problem
    from assay.judging.coordinator.local_scheduler import LocalScheduler
    from assay.judging.options import Options
    from assay.judging.protocol.seeds import new_seed_text
    from assay.judging.scheduler import JobHandle

    if plot and (plot.suffix != ".svg" or not plot.parent.is_dir()):
        raise UsageError(f"--plot takes the name of an .svg file in a folder that exists, not {plot}.")
    values, options = dict(map(_parse_sweep, sweep or ())), Options.of(**choices)
    if len(values) < len(sweep or ()):
        raise UsageError("A name is swept twice. Give all its values at once, as in --sweep BLOCK=128,256.")
    if Path("-") in candidates:
        raise UsageError("A comparison reads no candidate from stdin. Save it in a file.")
    outputs = [*watching.redirected_output(), *filter(None, [plot])]
    chosen_seed = new_seed_text() if seed is None else seed

    def read() -> "list[Entrant]":
        return plan(
            open_problem(problem),
            list(map(open_candidate, candidates)),
            values,
            options,
            chosen_seed,
            outputs=outputs,
        )

    def run(entrants: "list[Entrant]", handle: JobHandle) -> int:
        with spinner() as progress:
            comparison = procedure.run(entrants, scheduler, replace(handle, progress=progress))
        _show(comparison, plot, as_json=as_json)
        return max(exit_status(each.status) for each in comparison.candidates)

    with closing(LocalScheduler((first := read())[0].job.target)) as scheduler:
        if not watch:
            raise typer.Exit(run(first, JobHandle()))
        watching.watch(first, read, run)


def _show(comparison: "Comparison", plot: Path | None, *, as_json: bool) -> None:
    from assay.cli.display.comparison import show_comparison
    from assay.comparing.plot import svg

    if as_json:
        print_json(comparison.to_json())
    else:
        show_comparison(comparison)
    try:
        if plot:
            plot.write_text(svg(comparison), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write {plot}: {error.strerror}.") from None


def _parse_sweep(assignment: str) -> tuple[str, list[_AsWritten]]:
    name, _, text = assignment.partition("=")
    values = text.split(",")
    with suppress(SyntaxError, ValueError, MemoryError, RecursionError):  # such as 1.5f
        if isinstance(parsed := ast_parse(whole := f"[{text}]").body[0], ast.Expr):
            values = [ast.get_source_segment(whole, each) or "" for each in getattr(parsed.value, "elts", ())]
    if not (name.strip().isidentifier() and values and all(map(str.strip, values))):
        raise UsageError(f"--sweep takes NAME=V1,V2, such as BLOCK=128,256, not {assignment!r}.")
    return name.strip(), [_AsWritten(each.strip()) for each in values]
