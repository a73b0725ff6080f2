"""A verdict in Jupyter, in the terminal's words."""

from assay.cli.display.verdict import facts_of, headlines_of, sections_of, workload_table
from assay.templates import template
from assay.text import one_line, shortened
from assay.timing.wording import is_too_noisy
from assay.verdict import Status, Verdict

# White text is legible on each, and the rest takes the page's own colours.
_COLOURS = {Status.ACCEPTED: "#1a7f37", Status.UNJUDGEABLE: "#8a6100"}
_REFUSED = "#cf222e"


def as_line(verdict: Verdict) -> str:
    told = shortened(one_line(verdict.reason), 200)
    if speedup := verdict.speedup:
        value = "too noisy to tell" if is_too_noisy(speedup) else f"{speedup.value:.3g}x"
        told = f"{value} (95% interval {speedup.low:.3g} to {speedup.high:.3g})"
    return f"<Verdict {verdict.status.value}{': ' * bool(told)}{told}>"


def as_html(verdict: Verdict) -> str:
    columns = workload_table(verdict.workloads).columns if verdict.workloads[1:] else []
    return template(__package__, "notebook.html", {}).render(
        status=verdict.status.replace("_", " ").upper(),
        colour=_COLOURS.get(verdict.status, _REFUSED),
        headlines=[each.plain for each in headlines_of(verdict)],
        columns=[(str(column.header), column.justify) for column in columns],
        rows=[[str(cell) for cell in row] for row in zip(*(column.cells for column in columns), strict=True)],
        facts=list(facts_of(verdict)),
        sections=sections_of(verdict),
    )
