"""Inputs that callers pass and the problem's generator cannot draw. A failure is only a warning."""

from contextlib import suppress
from dataclasses import replace

from assay.checks.probes import MINUS_INFINITY, ignored_label
from assay.judging.referee.errors import FatalProbe, WorkerFault, is_candidates
from assay.judging.referee.steps import shapes
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Status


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
    probes = [MINUS_INFINITY, *([] if facts.ignored_label is None else [ignored_label(facts.ignored_label)])]
    for probe in filter(checker.oracle.takes, probes):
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
