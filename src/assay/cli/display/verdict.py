"""A verdict for people."""

from collections.abc import Iterator, Sequence

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from assay.cli.display.terminal import status_colour, stdout_console
from assay.judging.tracebacks import without_judge_frames
from assay.text import duration, printable
from assay.timing import bottlenecks, wording
from assay.verdict import NO_OWN_KERNEL, Times, Verdict, WorkloadResult

_MOST_LINES = 30
_TIMING_COLUMNS = ("candidate", "baseline", "speed-up", "roof")
_CLOCKS = {
    "device": "device time",
    "call": "call time",
    "source": "the source's clock",
    "modelled": "modelled cycles",
}


def show_verdict(verdict: Verdict, name: str) -> None:
    console = stdout_console()
    colour = status_colour(verdict.status)
    title = f" {verdict.status.replace('_', ' ').upper()} "
    console.print(Text.assemble((title, f"bold reverse {colour}"), " ", (printable(name), "bold")))
    for paragraph in headlines_of(verdict):
        console.print(Padding(paragraph, (0, 0, 0, 2), expand=False))
    if verdict.workloads[1:]:
        console.print(Padding(workload_table(verdict.workloads), (1, 0, 0, 2), expand=False))
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim")
    facts.add_column(overflow="fold")
    for label, text in facts_of(verdict):
        facts.add_row(label, Text(printable(text), style="yellow" if label == "warning" else ""))
    console.print(Padding(facts, (1, 0, 0, 2), expand=False))
    for heading, text in sections_of(verdict).items():
        console.print(Text(f"\n{heading}", style="dim"))
        console.print(Text(text), soft_wrap=True)


def sections_of(verdict: Verdict) -> dict[str, str]:
    """Its longer texts, by their headings."""
    sections = {"Details": verdict.detail}
    if not verdict.accepted:
        sections |= {
            "Its output": without_judge_frames(verdict.log),
            "Replay": verdict.replay,
            "To find the definition at fault": verdict.bisect,
        }
    return {heading: _excerpt(printable(text)) for heading, text in sections.items() if text.strip()}


def headlines_of(verdict: Verdict) -> Iterator[Text]:
    if speedup := verdict.speedup:
        interval = f"95% interval {speedup.low:.3g} to {speedup.high:.3g}, " * (speedup.low != speedup.high)
        whose = (
            f"the speed of {named}" if (named := verdict.machine.get("baseline")) else "the baseline's speed"
        )
        figure = "Too noisy to tell from" if wording.is_too_noisy(speedup) else f"{speedup.value:.3g}x"
        yield Text.assemble(
            (printable(f"{figure} {whose}"), "bold"), f"  ({interval}by {_CLOCKS[speedup.clock]})"
        )
    if end_to_end := wording.end_to_end(verdict):
        yield Text(end_to_end)
    if verdict.lacks_own_kernel:
        yield Text(NO_OWN_KERNEL, style="yellow")
    if verdict.reason:
        yield Text(printable(verdict.reason))
    if verdict.evidence and verdict.evidence.smaller_case:
        flag = "--set " if verdict.replay else ""  # a server's problem has no replay, and takes no flags
        settings = " ".join(
            f"{flag}{name}={value.replace(' ', '')}" for name, value in verdict.evidence.smaller_case.items()
        )
        yield Text(f"It also fails with {printable(settings)}")
    if not verdict.accepted and verdict.passes_source_rules:
        yield Text("It passes its source benchmark's checks, which do not see this.", style="italic")


def facts_of(verdict: Verdict) -> Iterator[tuple[str, str]]:
    if verdict.figures:
        yield (
            "score",
            ", ".join(
                f"{name} {value:{',.0f' if value >= 1000 else '.4g'}}"
                for name, value in verdict.figures.items()
            ),
        )
    if len(verdict.workloads) == 1:
        yield from _workload_facts(verdict.workloads[0])
    elif verdict.workloads:
        calls = sum(workload.calls_checked for workload in verdict.workloads)
        yield "checks", f"{calls:,} calls on {len(verdict.workloads)} workloads"
    if verdict.roof:
        yield "roof", wording.roof(verdict.roof) + ", on its longest workload" * bool(verdict.workloads[1:])
    if verdict.peak_memory:
        yield "memory", wording.peak_memory(verdict.peak_memory)
    if accuracy := verdict.accuracy:
        yield (
            "accuracy",
            f"{accuracy.precision}, with a worst error of {accuracy.error_share:.0%} of its tolerance",
        )
    if (own := verdict.own_kernels) and own.kernels:
        yield (
            "own kernels",
            f"{own.share:.0%} of the time"
            + {True: ", and needed", False: ", and not needed", None: ""}[own.needed],
        )
    for finding in bottlenecks.of_launches(verdict):
        yield "launch", finding
    for build in verdict.builds:
        headers = {"light": "shim headers", "full": "torch's own headers", "plain": "no torch"}[build.route]
        yield (
            "build",
            f"{build.id}: {headers}, {'from the cache' if build.cached else f'{build.seconds:.1f} s'}",
        )
    if verdict.isolation:
        spaces = [
            layer.id.removesuffix("-namespace") for layer in verdict.isolation if "namespace" in layer.id
        ]
        others = [layer.id.replace("-", " ") for layer in verdict.isolation if "namespace" not in layer.id]
        yield "sandbox", ", ".join([f"namespaces ({', '.join(spaces)})"] * bool(spaces) + others)
    device = verdict.machine.get("device", verdict.target)
    yield "judged", f"on {device}, by the {verdict.rules} rules, in {verdict.seconds.get('total', 0):.1f} s"
    for warning in verdict.warnings:
        yield "warning", warning.message


def workload_table(workloads: Sequence[WorkloadResult]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in ("workload", "first input", "outcome"):
        table.add_column(title, overflow="fold")
    for title in _TIMING_COLUMNS if any(each.timing for each in workloads) else ():
        table.add_column(title, justify="right", no_wrap=True)
    for each in workloads:
        cells = [each.id, "".join(each.inputs[:1]), (each.status or "").replace("_", " ")]
        if each.timing and each.speedup:
            times = each.timing.candidate, each.timing.baseline
            figure = "too noisy" if wording.is_too_noisy(each.speedup) else f"{each.speedup.value:.3g}x"
            cells += [*(duration(side.scored_ns) for side in times), figure]
            cells += [f"{each.roof.share:.0%}"] if each.roof else []
        table.add_row(*(Text(printable(cell)) for cell in cells))
    return table


def _workload_facts(workload: WorkloadResult) -> Iterator[tuple[str, str]]:
    if workload.timing:
        yield "candidate", _times(workload.timing.candidate)
        yield "baseline", _times(workload.timing.baseline)
    if workload.calls_checked:
        results = [check.result for check in workload.checks]
        counts = ", ".join(
            f"{results.count(result)} {result}"
            for result in ("passed", "failed", "skipped")
            if result in results
        )
        yield (
            "checks",
            f"{counts}; {workload.calls_checked} calls on {', '.join(workload.inputs[:4]) or 'no tensors'}",
        )


def _times(times: Times) -> str:
    if times.device_ns is None or times.call_ns is None:
        return f"{duration(times.scored_ns)} a call"
    method = "behind the gate" if times.gated else "without the gate"
    return f"{duration(times.device_ns)} on the device {method}, {duration(times.call_ns)} a call"


def _excerpt(text: str) -> str:
    lines = [line[:4000] for line in text.strip("\n").splitlines()]
    if len(lines) <= _MOST_LINES:
        return "\n".join(lines)
    half = _MOST_LINES // 2
    return "\n".join(
        [*lines[:half], f"... {len(lines) - 2 * half} more lines with --json ...", *lines[-half:]]
    )
