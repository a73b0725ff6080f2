"""`assay audit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assay.cli.options import Json, VerdictOptions, argument, folder, option, with_verdict_options
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, EXIT_REFUSED, EXIT_USAGE, print_json

if TYPE_CHECKING:
    from assay.mutation.summary import Audit


def _file(help_text: str, *names: str) -> Any:
    return option("Audit", help_text, *names, metavar="FILE")


@with_verdict_options("target", "precision", "constants", "workloads", "allow", "include", "env")
def audit(
    problem: Annotated[Path, argument("A problem, or a .jsonl list of them.")],
    candidate: Annotated[Path | None, argument("A right kernel. Default: the reference.")] = None,
    *,
    out: Annotated[Path, folder("The folder for the results.")],
    mutants: Annotated[Path | None, _file("Mutants of your own.")] = None,
    suites: Annotated[
        list[Path] | None,
        option(
            "Audit", "A suite of your own, or another audit's folder. Repeatable.", "--suite", metavar="PATH"
        ),
    ] = None,
    right: Annotated[list[Path] | None, _file("A kernel that the new suite must accept. Repeatable.")] = None,
    limit: Annotated[int, option("Audit", "Most automatic mutants of one kernel.", metavar="N")] = 200,
    keep_sizes: Annotated[
        bool, option("Audit", "Try only the sizes that the problem allows.", "--keep-sizes")
    ] = False,
    seed: Annotated[str, option("Audit", "The seed of the inputs.")] = "audit",
    choices: VerdictOptions,
    workers: Annotated[
        int | None, option("Audit", "Most mutants in progress on each device.", metavar="N")
    ] = None,
    as_json: Json = False,
) -> None:
    """Mutate a right kernel, and count the faults that each test suite catches.

    Run the same command again to resume. Exits with 0 once it is done, and 2 for wrong usage or a bad line.

    If nothing was audited: 1 if the kernel is at fault, 3 if the problem or the machine is.
    """
    from assay.cli.display.audit import show_audit
    from assay.cli.display.terminal import ProgressBar
    from assay.mutation import api

    with ProgressBar("Generating mutants") as bar:
        summary = api.audit(
            problem,
            candidate,
            out=out,
            mutants=mutants,
            suites=suites or [],
            right=right or [],
            limit=limit,
            keep_sizes=keep_sizes,
            workers=workers,
            seed=seed,
            progress=lambda done, total: bar.show(f"{done}/{total} mutants", done, total),
            **choices,
        )
    if as_json:
        print_json(summary.to_json())
    else:
        show_audit(summary)
    raise typer.Exit(_exit_status(summary))


def _exit_status(summary: "Audit") -> int:
    standings = {problem.standing for problem in summary.problems}
    if summary.bad_jobs:
        return EXIT_USAGE
    if standings - {"refused", "unjudgeable"}:
        return 0
    return EXIT_NOT_THE_CANDIDATE if "unjudgeable" in standings else EXIT_REFUSED
