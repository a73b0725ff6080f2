"""`assay.feedback`: a verdict in a few lines, for the next prompt."""

import math
import re
from collections.abc import Iterator

from assay.errors import UsageError
from assay.judging.tracebacks import without_judge_frames
from assay.text import duration, printable, shortened
from assay.timing import bottlenecks, wording
from assay.verdict import NO_OWN_KERNEL, Speedup, Status, Verdict

_LEAST_LIMIT = 100
_LEAST_EXCERPT = 60
_MOST_WORKLOADS = 3
_STOPPED = (Status.RUNTIME_ERROR, Status.MEMORY_FAULT, Status.TIMEOUT)
# Where a library is installed, and what torch adds to every CUDA error.
_NOISE = re.compile(
    r'(?<=File ")[^"\n]*-packages/|^(Search for `cuda|CUDA kernel errors might|For debugging consider'
    r"|Compile with `TORCH_USE_CUDA_DSA).*\n?",
    re.MULTILINE,
)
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
    lines = _accepted_lines(verdict) if verdict.accepted else _rejected_lines(verdict)
    text, *further = map(printable, filter(None, lines))
    for line in further:  # the most important come first, and half a sentence could mislead
        if len(text) + 1 + len(line) > limit:
            break
        text += f"\n{line}"
    excerpts = _excerpts(verdict)
    for number, excerpt in enumerate(excerpts):
        free = limit - len(text) - 1
        room = free - min(sum(len(each) + 1 for each in excerpts[number + 1 :]), free // 3)
        if room >= min(_LEAST_EXCERPT, len(excerpt)):
            text += "\n" + shortened(excerpt, room)
    return shortened(text, limit)


def _accepted_lines(verdict: Verdict) -> Iterator[str]:
    remarks = [NO_OWN_KERNEL] * verdict.lacks_own_kernel
    if not (speedup := verdict.speedup):
        yield from ("Correct.", *remarks)
        return
    yield _pace(speedup)
    if speedup.clock == "modelled":
        figures = verdict.figures
        yield (
            f"It executes {figures['instructions']:,.0f} instructions in {figures['modelled_cycles']:,.0f} "
            f"cycles. The best compiler build takes {figures['baseline_cycles']:,.0f}."
        )
    yield from remarks
    is_timed = not wording.is_too_noisy(speedup)  # or what follows from its time would be as noisy
    if is_timed:
        yield from (wording.end_to_end(verdict), bottlenecks.of_roof(verdict))
    yield bottlenecks.of_kernels(verdict)
    yield from bottlenecks.of_launches(verdict)
    yield from (note.message for note in verdict.warnings if note.id in _WARNINGS_FOR_THE_AUTHOR)
    if verdict.peak_memory:
        yield f"It allocates {wording.peak_memory(verdict.peak_memory)}."
    if is_timed:
        yield from _workload_lines(verdict)


def _pace(speedup: Speedup) -> str:
    if speedup.clock != "modelled" and wording.is_too_noisy(speedup):
        return (
            f"Correct, but the timing is too noisy to tell whether it is faster: its 95% interval is "
            f"{speedup.low:.3g}x to {speedup.high:.3g}x the baseline's speed."
        )
    pace = "faster than" if speedup.low > 1 else "slower than" if speedup.high < 1 else "about as fast as"
    opening = f"Correct, and {pace} the baseline: {speedup.value:.3g}x its speed"
    if speedup.clock == "modelled":
        return f"{opening}, as modelled."
    return f"{opening} (95% interval {speedup.low:.3g} to {speedup.high:.3g})."


def _workload_lines(verdict: Verdict) -> Iterator[str]:
    """Of many, those where it does worst. An id may be a UUID, so the first input shows the size."""
    timed = [(each, each.timing) for each in verdict.workloads if each.timing]
    if timed[_MOST_WORKLOADS:]:
        yield f"Of {len(timed)} workloads, it does worst on these:"
        timed.sort(key=lambda pair: pair[0].speedup.value if pair[0].speedup else math.inf)
    for workload, timing in timed[:_MOST_WORKLOADS]:
        size = f" ({workload.inputs[0]})" if workload.inputs and timed[1:] else ""
        own, baseline = duration(timing.candidate.scored_ns), duration(timing.baseline.scored_ns)
        yield f"{workload.id}{size}: {own} a call, against {baseline}."


def _rejected_lines(verdict: Verdict) -> Iterator[str]:
    yield f"{_OPENINGS[verdict.status]} {verdict.reason}".strip()
    if verdict.evidence and (smaller := verdict.evidence.smaller_case):
        yield f"It also fails with {', '.join(f'{name} = {value}' for name, value in smaller.items())}."


def _excerpts(verdict: Verdict) -> list[str]:
    if verdict.status is Status.UNJUDGEABLE:
        return []
    # A signal's stack, and a failed device-side assertion, show only in what the candidate printed.
    texts = (verdict.detail, verdict.log if verdict.status in _STOPPED else "")
    plain = (printable(_NOISE.sub("", without_judge_frames(text))).strip("\n") for text in texts)
    return [text for text in plain if text]
