"""An audit's scores, for people."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from assay.mutation.folder import PAGE
from assay.mutation.summary import Audit, ProblemAudit
from assay.text import counted, printable


def show_audit(audit: Audit) -> None:
    console = Console(highlight=False, soft_wrap=True)

    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style=style))

    for bad in audit.bad_jobs:
        say(str(bad), "yellow")
    for problem in audit.problems:
        for remark in _remarks(problem):
            say(f"{problem.problem}: " * (len(audit.problems) > 1) + remark, "yellow")
    if audit.suites:
        fates = ", ".join(f"{count} {fate.replace('_', ' ')}" for fate, count in audit.fates.items() if count)
        kept = f", {audit.kept} of them from before" if audit.kept else ""
        say(
            f"{counted(sum(audit.fates.values()), 'mutant')} in {audit.seconds:.0f} s{kept}: {fates}.", "bold"
        )
        console.print(_scores(audit), soft_wrap=False)
    found = [each.strengthened for each in audit.problems if each.strengthened]
    if files := [Path(audit.out, each.file) for each in found if each.file]:
        cases = counted(sum(len(each.cases) for each in found), "case")
        say(f"Strengthened by {cases}: {files[0] if len(audit.problems) == 1 else files[0].parent}")
    if files and audit.held_out.total:
        say(f"On held-out mutants: {audit.held_out}, up from {audit.held_out_before}.")
    say(f"Details: {Path(audit.out, PAGE)}", "dim")


def _remarks(problem: ProblemAudit) -> Iterator[str]:
    yield from filter(None, [problem.reason, *problem.notes])
    if reasons := problem.refused_by:
        first = next(iter(reasons.values()))
        yield f"Not counted, for refusing the unmutated kernel: {', '.join(reasons)}. {first}"


def _scores(audit: Audit) -> Table:
    table = Table("Suite", box=None, pad_edge=False)
    for title in ("Killed", "Of all", "Of killable", "At own sizes"):
        table.add_column(title, justify="right")
    for name, score in audit.suites.items():
        shares = score.share, score.of_killable.share, score.at_own_sizes.share
        style = "bold" if name in ("original", "strict") else ""
        table.add_row(Text(printable(name)), f"{score.killed}/{score.total}", *shares, style=style)
    return table
