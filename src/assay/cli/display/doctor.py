"""What `assay doctor` has found, for people."""

from rich.table import Table
from rich.text import Text

from assay.cli.display.terminal import stdout_console
from assay.doctor import Diagnosis
from assay.text import printable

_MARKS = {"ok": ("✓", "green"), "limited": ("!", "yellow"), "missing": ("✗", "red")}


def show_diagnosis(diagnosis: Diagnosis) -> None:
    table = Table.grid(padding=(0, 2))
    for _ in range(3):
        table.add_column(overflow="fold")
    for finding in diagnosis.findings:
        advice = (f"\n{finding.advice}", "dim") if finding.advice else ""
        table.add_row(
            Text(*_MARKS[finding.state]), finding.id, Text.assemble(printable(finding.found), advice)
        )
    console = stdout_console()
    console.print(table)
    console.print(Text(f"\nTargets ready: {', '.join(diagnosis.targets) or 'none'}", style="bold"))
