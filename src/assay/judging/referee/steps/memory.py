"""A call whose allocations are filled with NaN and have red zones, which show stray reads and writes."""

from dataclasses import replace

from assay.checks.probes import Probe
from assay.judging.referee.call_runner import CallResult
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Status


def check(checker: WorkloadChecker, probe: Probe) -> None:
    checker = replace(checker, circumstance=", with fresh allocations filled with NaN")
    with checker.record.noting("memory") as scope:
        scope.skip_reason, _ = check_guarded_call(checker, probe)


def check_guarded_call(checker: WorkloadChecker, probe: Probe) -> tuple[str, CallResult | None]:
    """As `check_probe`."""
    try:
        skip_reason, result = checker.check_probe(probe, "guarded")
    except WorkerFault as fault:
        is_caught = fault.status in (Status.WRONG_ANSWER, Status.MEMORY_FAULT)
        if is_caught or fault.fatal or fault.role != "candidate":
            raise
        skip_reason, result = f"the candidate fails in the call with guarded allocations ({fault})", None
        checker.context.findings.warn("memory-not-checked", f"Allocations were not checked: {skip_reason}.")
    if result and result.reply.overruns:
        raise WorkerFault(Status.MEMORY_FAULT, f"It writes {result.reply.overruns[0]}.")
    return skip_reason, result
