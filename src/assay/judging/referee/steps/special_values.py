"""Inputs that callers pass and the problem's generator cannot draw. A failure is only a warning,
unless a declared range holds them.
"""

import math
from contextlib import suppress
from dataclasses import replace

from assay.checks.probes import MINUS_INFINITY, Probe, ignored_label
from assay.judging.referee.errors import FatalProbe, WorkerFault, is_candidates
from assay.judging.referee.steps import shapes
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Status


def check_declared(checker: WorkloadChecker) -> None:
    for probe in (probe for probe, value in _probes(checker) if _is_declared(checker, value)):
        with checker.record.noting(probe.id) as scope:
            scope.skip_reason, _ = checker.check_probe(probe)


def check(checker: WorkloadChecker) -> None:
    context, facts, record = checker.context, checker.oracle.facts, checker.record
    # A reference that another probe has killed would hardly survive these.
    if (
        facts.has_state
        or facts.non_finite
        or facts.is_constant_on_default_inputs
        or context.retry.fatal_probes
    ):
        return
    for probe in (probe for probe, value in _probes(checker) if not _is_declared(checker, value)):
        if not context.workers.candidate.is_usable:
            return
        shapes.limit_time(checker)
        try:
            with suppress(FatalProbe):
                if not replace(checker, record=checker.oracle.new_record()).check_probe(probe)[0]:
                    record.note(probe.id, "passed")
        except WorkerFault as fault:
            if is_candidates(fault) and fault.status not in (Status.TIMEOUT, Status.OUT_OF_MEMORY):
                record.note(probe.id, "failed")
                cause = (
                    str(fault)
                    if fault.evidence and fault.evidence.index is not None
                    else f"On {probe.description}: {fault}"
                )
                context.findings.warn("fails-on-special-values", cause)


def _probes(checker: WorkloadChecker) -> list[tuple[Probe, float]]:
    """Each with its special value."""
    label = checker.oracle.facts.ignored_label
    probes = [(MINUS_INFINITY, -math.inf), *([] if label is None else [(ignored_label(label), label)])]
    return [each for each in probes if checker.oracle.takes(each[0]) and not checker.oracle.facts.has_state]


def _is_declared(checker: WorkloadChecker, value: float) -> bool:
    source = checker.oracle.runner.source
    return any(
        each.low == value and source.layouts[at].element.is_floating_point == (value == -math.inf)
        for at, each in source.ranges.items()
    )
