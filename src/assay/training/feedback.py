"""`assay.feedback`: a verdict in a few lines, for the next prompt."""

from collections.abc import Iterator

from assay.errors import UsageError
from assay.text import duration, printable, shortened
from assay.timing import wording
from assay.verdict import NO_OWN_KERNEL, Status, Verdict

_LEAST_LIMIT = 100
_LEAST_EXCERPT = 60
_OPENINGS = {
    Status.WRONG_ANSWER: "The answer is wrong.",
    Status.COMPILE_ERROR: "It does not compile.",
    Status.RUNTIME_ERROR: "It fails when it runs.",
    Status.MEMORY_FAULT: "It touches memory that is not its own.",
    Status.OUT_OF_MEMORY: "It runs out of memory.",
    Status.TIMEOUT: "It takes too long.",
    Status.RULE_VIOLATION: "It breaks a rule of the judge.",
    Status.UNJUDGEABLE: "It could not be judged, which says nothing about the kernel.",
}
_WARNINGS_FOR_THE_AUTHOR = (
    "host-time-charged",
    "fails-at-other-sizes",
    "fails-on-special-values",
    "overflows",
    "state-not-updated",
    "build-not-used",
)


def feedback(verdict: Verdict, *, limit: int = 1500) -> str:
    """What happened and why, in at most `limit` characters. It never holds the seed."""
    if not isinstance(limit, int) or limit < _LEAST_LIMIT:
        raise UsageError(f"limit must be at least {_LEAST_LIMIT} characters, not {limit!r}.")
    text = printable("\n".join(_accepted_lines(verdict) if verdict.accepted else _rejected_lines(verdict)))
    room = limit - len(text) - 1
    # A failed device-side assertion, for one, shows only in what the candidate printed.
    crashed = verdict.status in (Status.RUNTIME_ERROR, Status.MEMORY_FAULT)
    excerpt = printable(verdict.detail or (verdict.log if crashed else "")).strip("\n")
    if excerpt and room >= _LEAST_EXCERPT and verdict.status is not Status.UNJUDGEABLE:
        text += "\n" + shortened(excerpt, room)
    return shortened(text, limit)


def _accepted_lines(verdict: Verdict) -> Iterator[str]:
    remarks = [NO_OWN_KERNEL] * verdict.lacks_own_kernel
    if not (speedup := verdict.speedup):
        yield from ("Correct.", *remarks)
        return
    pace = "faster than" if speedup.low > 1 else "slower than" if speedup.high < 1 else "about as fast as"
    opening = f"Correct, and {pace} the baseline: {speedup.value:.3g}x its speed"
    if speedup.clock == "modelled":
        figures = verdict.figures
        yield f"{opening}, as modelled."
        yield (
            f"It executes {figures['instructions']:,.0f} instructions in {figures['modelled_cycles']:,.0f} "
            f"cycles. The best compiler build takes {figures['baseline_cycles']:,.0f}."
        )
    else:
        yield f"{opening} (95% interval {speedup.low:.3g} to {speedup.high:.3g})."
    yield from remarks
    if end_to_end := wording.end_to_end(verdict):
        yield end_to_end
    if verdict.roof:
        yield f"It reaches {wording.roof(verdict.roof)}."
    if verdict.peak_memory:
        yield f"It allocates {wording.peak_memory(verdict.peak_memory)}."
    for workload in verdict.workloads:
        if timing := workload.timing:
            own, baseline = duration(timing.candidate.scored_ns), duration(timing.baseline.scored_ns)
            yield f"{workload.id}: {own} a call, against {baseline}."
    yield from (note.message for note in verdict.warnings if note.id in _WARNINGS_FOR_THE_AUTHOR)


def _rejected_lines(verdict: Verdict) -> Iterator[str]:
    yield f"{_OPENINGS[verdict.status]} {verdict.reason}".strip()
    if verdict.evidence and (smaller := verdict.evidence.smaller_case):
        yield f"It also fails with {', '.join(f'{name} = {value}' for name, value in smaller.items())}."
