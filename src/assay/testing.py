"""For pytest: a kernel's verdict as an assertion."""

from assay.backports import Unpack
from assay.formats.callables.files import Code, Inputs
from assay.judging.api import job_for, judge_job
from assay.judging.options import Choices, Options
from assay.text import printable, shortened
from assay.verdict import Verdict

__all__ = ["assert_kernel"]


def assert_kernel(
    problem: Code,
    candidate: Code,
    *,
    inputs: Inputs = None,
    min_speedup: float | None = None,
    seed: str | None = None,
    **choices: Unpack[Choices],
) -> Verdict:
    """Raise AssertionError unless the candidate is accepted, and its interval lies above `min_speedup`.

    Each side is a path or a callable, and `inputs` is as for `assay.judge`.
    """
    __tracebackhide__ = True
    verdict = judge_job(job_for(problem, candidate, inputs, Options.of(**choices), seed))
    if not verdict.accepted:
        again = f"seed={verdict.seed!r}" if callable(problem) or callable(candidate) else verdict.replay
        story = f"{verdict.status}: {verdict.reason}", verdict.detail, verdict.log, f"Replay with {again}"
        raise AssertionError(printable("\n".join(shortened(part, 4000) for part in story if part.strip())))
    if min_speedup is not None and (speedup := verdict.speedup) is None:
        raise AssertionError("It is right, but no workload was timed.")
    if min_speedup is not None and speedup and speedup.low < min_speedup:
        interval = f"{speedup.value:.3g}x (95% interval {speedup.low:.3g} to {speedup.high:.3g})"
        raise AssertionError(f"It is right, but runs at {interval}, and {min_speedup:g}x is required.")
    return verdict
