"""Gives the candidate the reference's weights by name, where one seed has not made them the same."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from assay.checks.probes import DEFAULT_INPUTS
from assay.judging.protocol.worker import Weight
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.text import listed
from assay.verdict import Status

_ROUNDING = 0.02  # of a copy in a narrow type


def load_if_different(checker: WorkloadChecker) -> None:
    """A candidate that has changed its weights on purpose, as by folding a scale into them, keeps them."""
    context, findings = checker.context, checker.context.findings
    theirs = {each.name: each for each in context.workers.candidate.await_model().weights if each.is_loadable}
    differing = [
        each.name
        for each in context.workers.reference.await_model().weights
        if each.is_loadable
        and (other := theirs.get(each.name))
        and other.shape == each.shape
        and other != each
    ]
    if findings.loads_weights or not differing:
        return
    findings.loads_weights = next((loads for loads in (True, False) if _is_right(checker, loads=loads)), True)
    context.construct_models(checker.oracle.models.init, anew=checker.oracle.facts.has_state)
    context.note_constants()
    if findings.loads_weights:
        checker.record.note("weights", "passed", f"{listed(differing)} loaded from the reference")


@contextmanager
def explaining_failures(checker: WorkloadChecker) -> Iterator[None]:
    try:
        yield
    except WorkerFault as fault:
        evidence = fault.evidence
        is_widespread = evidence and evidence.kind == "wrong" and 2 * evidence.mismatched > evidence.elements
        if not (evidence and is_widespread and evidence.call == 1 and (names := _unmatched(checker))):
            raise
        cause = (
            f"Its weights differ from the reference's, and cannot be matched: it has no tensor with the "
            f"values of {listed(names)}, and none of the same name and shape to load those into."
        )
        reason = f"{cause} {str(fault).removesuffix(evidence.pattern).strip()}"
        raise WorkerFault(
            fault.status, reason, evidence=evidence.model_copy(update={"pattern": cause})
        ) from None


def _is_right(checker: WorkloadChecker, *, loads: bool) -> bool:
    """Or nearly so."""
    context = checker.context
    context.findings.loads_weights = loads
    context.construct_models(checker.oracle.models.init, anew=checker.oracle.facts.has_state)
    try:
        replace(checker, record=checker.oracle.new_record()).check_probe(DEFAULT_INPUTS)
    except WorkerFault as fault:
        if fault.fatal or fault.role != "candidate":
            raise
        return fault.status is Status.WRONG_ANSWER and bool(
            fault.evidence and fault.evidence.kind == "imprecise"
        )
    return True


def _unmatched(checker: WorkloadChecker) -> list[str]:
    workers = checker.context.workers
    constants = {each.name for each in workers.reference.constants}
    wanted = [each for each in workers.reference.await_model().weights if each.name not in constants]
    offered = workers.candidate.await_model().weights
    missing = [each for each in wanted if not any(_holds(other, [each]) for other in offered)]
    is_joined = any(_holds(other, missing) for other in offered)
    return [] if is_joined else [each.name for each in missing if each.is_loadable]


def _holds(offered: Weight, wanted: Sequence[Weight]) -> bool:
    """In any type, and transposed too."""
    if len(wanted) == 1 and not math.isclose(offered.ends[0], wanted[0].ends[0], rel_tol=_ROUNDING):
        return False
    norm, total = math.hypot(*(each.norm for each in wanted)), sum(each.total for each in wanted)
    return max(abs(offered.total - total), abs(offered.norm - norm)) <= _ROUNDING * norm
