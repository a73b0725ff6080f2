"""A verdict as a row of the page, and the evidence that opens below it."""

from collections.abc import Iterator

from assay.batch.results import Result
from assay.judging.tracebacks import without_judge_frames
from assay.reporting.figure import Figure
from assay.reporting.samples import MISSING, MissingSample, kind_of
from assay.reporting.summary import value_text
from assay.text import counted, duration, shortened
from assay.timing import wording
from assay.verdict import Speedup

_MOST_CHARACTERS = 3000
_MOST_VALUE_CHARACTERS = 200


def row(result: Result) -> dict[str, object]:
    reason = shortened(result.reason, _MOST_CHARACTERS) or "Passed every check"
    return {
        "problem": result.problem,
        "candidate": result.candidate,
        "status": result.status,
        "kind": kind_of(result),
        "speedup": interval(result.speedup),
        "reason": reason + ", but needs no kernel of its own" * result.lacks_own_kernel,
        "passesSource": result.passes_source_rules,
        "lacksKernel": result.lacks_own_kernel,
    }


def missing_row(sample: MissingSample) -> dict[str, object]:
    reason = "It has no verdict, and counts as a failure." if sample.candidate else "It has no candidate."
    return {
        "problem": sample.problem,
        "candidate": sample.candidate or "",
        "status": MISSING,
        "reason": reason,
    }


def interval(found: Speedup | Figure | None) -> list[float] | None:
    return [rounded(each) for each in (found.value, found.low, found.high)] if found else None


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def evidence(result: Result) -> dict[str, object]:
    texts = {
        "Details": result.detail,
        "Its output": result.log and without_judge_frames(result.log),
        "Replay": result.replay,
    }
    return {
        "facts": list(_facts(result)),
        "warnings": [note.message for note in result.warnings],
        "texts": {
            title: shortened(text.strip("\n"), _MOST_CHARACTERS)
            for title, text in texts.items()
            if text.strip()
        },
    }


def _facts(result: Result) -> Iterator[str]:
    if result.passes_source_rules and not result.accepted:
        yield "It passes the upstream benchmark's checks."
    if found := result.evidence:
        yield f"Call {found.call}, on the probe {found.probe}."
        if found.smaller_case:
            yield f"It also fails with {', '.join(map(' = '.join, found.smaller_case.items()))}."
    if end_to_end := wording.end_to_end(result):
        yield end_to_end
    if result.roof:
        yield f"It reaches {wording.roof(result.roof)}."
    if result.peak_memory:
        yield f"It allocates {wording.peak_memory(result.peak_memory)}."
    for workload in result.workloads:
        inputs = ", ".join(workload.inputs[:4]) or "no tensors"
        fact = f"{workload.id}: {counted(workload.calls_checked, 'call')} checked on {inputs}."
        if timing := workload.timing:
            fact += f" {duration(timing.candidate.scored_ns)} against {duration(timing.baseline.scored_ns)}."
        yield fact
    for pair in result.extra.items():
        yield ": ".join(shortened(value_text(each), _MOST_VALUE_CHARACTERS) for each in pair)
