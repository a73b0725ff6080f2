"""`assay audit`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assay.cli.options import (
    Allow,
    Constants,
    Json,
    Precision,
    PrecisionOption,
    Target,
    TargetOption,
    Workloads,
    option,
    parse_constants,
)
from assay.cli.output import EXIT_NOT_THE_CANDIDATE, EXIT_REFUSED, EXIT_USAGE, print_json

if TYPE_CHECKING:
    from assay.mutation.summary import Audit


def _file(help_text: str, *names: str) -> Any:
    return option("Audit", help_text, *names, metavar="FILE", readable=False)


def audit(
    problem: Annotated[Path, typer.Argument(help="A problem, or a .jsonl list of them.", readable=False)],
    candidate: Annotated[
        Path | None, typer.Argument(help="A right kernel. Default: the reference.", readable=False)
    ] = None,
    *,
    out: Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR", readable=False)],
    mutants: Annotated[Path | None, _file("Mutants of your own.")] = None,
    suites: Annotated[list[Path] | None, _file("A suite of your own. Repeatable.", "--suite")] = None,
    right: Annotated[list[Path] | None, _file("A kernel that the new suite must accept. Repeatable.")] = None,
    limit: Annotated[int, option("Audit", "Most automatic mutants of one kernel.", metavar="N")] = 200,
    keep_sizes: Annotated[
        bool, option("Audit", "Try only the sizes that the problem allows.", "--keep-sizes")
    ] = False,
    seed: Annotated[str, option("Audit", "Chooses the inputs.")] = "audit",
    target: TargetOption = Target.auto,
    precision: PrecisionOption = Precision.fp32,
    constants: Constants = None,
    workloads: Workloads = None,
    allow: Allow = None,
    workers: Annotated[
        int | None, option("Audit", "Most mutants in progress on each device.", metavar="N")
    ] = None,
    as_json: Json = False,
) -> None:
    """Plant faults in a right kernel, and count what each test suite catches. The same command resumes.

    Exits with 0 once it is done, and 2 for wrong usage or a bad line. If nothing could be audited, it exits
    with 1 where the kernel is at fault, and with 3 where the problem or the machine is.
    """
    from assay.cli import audit_display
    from assay.mutation import api

    checked_later: dict[str, Any] = {
        "target": target.value,
        "precision": precision.value,
        "allow": allow or [],
    }
    with audit_display.progress() as progress:
        summary = api.audit(
            problem,
            candidate,
            out=out,
            mutants=mutants,
            suites=suites or [],
            right=right or [],
            limit=limit,
            keep_sizes=keep_sizes,
            constants=parse_constants(constants),
            workloads=workloads or [],
            workers=workers,
            seed=seed,
            progress=progress,
            **checked_later,
        )
    if as_json:
        print_json(summary.to_json())
    else:
        audit_display.show(summary)
    raise typer.Exit(_exit_status(summary))


def _exit_status(summary: "Audit") -> int:
    standings = {problem.standing for problem in summary.problems}
    if summary.bad_jobs:
        return EXIT_USAGE
    if standings - {"refused", "unjudgeable"}:
        return 0
    return EXIT_NOT_THE_CANDIDATE if "unjudgeable" in standings else EXIT_REFUSED
