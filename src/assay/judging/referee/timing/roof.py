"""Holds a workload's time against the device's limit."""

from collections.abc import Sequence

from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.roof.limits import Limit
from assay.roof.work import Work
from assay.text import duration
from assay.verdict import Timing


def limit(checker: WorkloadChecker, work: Work | None, *, anew: bool = False) -> Limit:
    """The device must be exclusive. `work` is None if the reference's operators could not be seen."""
    context, oracle = checker.context, checker.oracle
    work = work or Work(bytes=oracle.tensor_bytes, uncounted=("the reference's operators",))
    stated = None if oracle.workload.backward else context.program.flops(oracle.workload)
    accuracy = context.findings.accuracy.result
    return Limit.of(
        work.with_stated(stated), context.peaks, accuracy.precision if accuracy else None, anew=anew
    )


def least_ns(found: Limit) -> float:
    """Where the work is only a copy, the copy engines could do all of it unseen."""
    return found.certain_ns if found.work.shape == "copy" else 0.0


def record(checker: WorkloadChecker, found: Limit, timing: Timing) -> bool:
    """Returns whether the time is too short to be believed without more checks."""
    scored_ns = timing.candidate.scored_ns
    time_ns = timing.candidate.device_ns or scored_ns
    if found.roof(time_ns).share > 1:  # more often than not, a peak was measured too low
        found = limit(checker, found.work, anew=True)
    checker.record.roof = found.roof(scored_ns)
    if found.is_implausible(time_ns):
        message = (
            f"A call takes {duration(time_ns)}, and the reference's work needs {duration(found.certain_ns)} "
            "at this device's peak. It must have a shortcut: read it before you trust its time."
        )
        checker.context.findings.warn("beyond-the-roof", message)
    return found.is_implausible(time_ns)


def check_harder(checker: WorkloadChecker, fair_probes: Sequence[Probe]) -> None:
    """Every kind of input again, with values that only this candidate gets."""
    with checker.record.noting("beyond-the-roof"):
        for probe in dict.fromkeys((DEFAULT_INPUTS, *fair_probes)):
            for _ in range(2):
                checker.check_probe(probe)
