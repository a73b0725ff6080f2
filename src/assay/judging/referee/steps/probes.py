"""Calls on input values that the problem's own generator would hardly draw."""

import functools

from assay.checks.probes import EDGES, OUTLIERS, SIGNED, STRICT_PROBES, Probe
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.steps import combined_probes
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Status

_LARGE_BYTES = 16 << 20
_TURNS = 4
_LEFT_OUT = "left to other workloads"
_ON_EVERY_WORKLOAD = (SIGNED, EDGES, OUTLIERS)  # the faults that these find depend on the sizes


def check(checker: WorkloadChecker) -> list[Probe]:
    """Returns those that counted."""
    if checker.oracle.facts.has_state:
        return []
    if not checker.oracle.can_probe:
        message = "The inputs hold no random floats from torch, so no other float values are checked."
        checker.context.findings.warn("no-probes", message)
    probes = list(filter(checker.oracle.takes, STRICT_PROBES))
    left_out = _left_to_other_workloads(checker, probes)
    others = [each for each in probes if each not in (*_ON_EVERY_WORKLOAD, *left_out)]
    passing = functools.cache(lambda: combined_probes.passing(checker, others))
    counted = []
    for probe in probes:
        if probe in others and probe in passing():
            checker.oracle.skip_sample()
            checker.record.note(probe.id, "passed", "on a part of the batch")
            counted.append(probe)
            continue
        try:
            with checker.record.noting(probe.id) as scope:
                scope.skip_reason = _LEFT_OUT if probe in left_out else checker.check_probe(probe)[0]
        except WorkerFault as fault:
            if fault.role == "candidate" and fault.status is not Status.WRONG_ANSWER:
                fault.add_context(f"On {probe.description}: ")
            raise
        if not scope.skip_reason:
            counted.append(probe)
    return counted


def _left_to_other_workloads(checker: WorkloadChecker, probes: list[Probe]) -> list[Probe]:
    """Among many workloads the first small and the first large one get every probe. Others take turns."""
    context, oracle = checker.context, checker.oracle
    needs_all = oracle.workload.backward or oracle.facts.is_constant_on_default_inputs
    if needs_all or not context.has_many_workloads:
        return []
    is_large = oracle.tensor_bytes >= _LARGE_BYTES
    earlier = context.findings.probed_workloads[is_large]
    context.findings.probed_workloads[is_large] += 1
    shared = [each for each in probes if each not in _ON_EVERY_WORKLOAD] if earlier else []
    turn = earlier + context.seed("probe turns")
    return [each for number, each in enumerate(shared) if (number + turn) % _TURNS]
