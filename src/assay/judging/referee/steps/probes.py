"""Calls on input values that the problem's own generator would hardly draw."""

from assay.checks.probes import STRICT_PROBES, Probe
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Status


def check(checker: WorkloadChecker) -> list[Probe]:
    """Returns those that counted."""
    if checker.oracle.facts.has_state:
        return []
    if not checker.oracle.can_probe:
        message = "The inputs hold no random floats from torch, so no other float values are checked."
        checker.context.findings.warn("no-probes", message)
    counted = []
    for probe in filter(checker.oracle.takes, STRICT_PROBES):
        try:
            with checker.record.noting(probe.id) as scope:
                scope.skip_reason, _ = checker.check_probe(probe)
        except WorkerFault as fault:
            if fault.role == "candidate" and fault.status is not Status.WRONG_ANSWER:
                fault.add_context(f"On {probe.description}: ")
            raise
        if not scope.skip_reason:
            counted.append(probe)
    return counted
