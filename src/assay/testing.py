"""For pytest: a kernel's verdict as an assertion."""

from assay.backports import Unpack
from assay.formats.callables.files import Code, Inputs
from assay.judging.api import job_for, judge_job
from assay.judging.options import Choices, Options
from assay.text import printable, shortened
from assay.timing.wording import shortfall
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
    if min_speedup is not None and (reason := shortfall(verdict, min_speedup)):
        raise AssertionError(reason)
    return verdict
