"""Moves the parameters and buffers that start as constants: a scale of 1 can be ignored unnoticed."""

import math
from dataclasses import replace

from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.judging.protocol.worker import ChangedBuffer, ModelInit
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.steps.constants import Pairing, pair_constants
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.text import listed
from assay.verdict import Status

_CALLS_WITH_STATE = 3
_STATE_TOLERANCE = 0.05


def check(checker: WorkloadChecker, probe: Probe) -> None:
    context, facts = checker.context, checker.oracle.facts
    pairing = pairing_for(checker)
    if pairing.unmatched:
        message = f"It holds {listed(pairing.unmatched)} in another form, so other values were not tried."
        context.findings.warn("parameters-not-probed", message)
    if not pairing.reference:
        if pairing.unmatched:
            checker.record.note("parameters", "skipped", "the change would not reach the candidate")
        if facts.changes_buffers and not facts.has_state:
            context.construct_models(checker.oracle.models.init, anew=True)
            _call(checker, probe)
        return
    checker = replace(
        checker, circumstance=", with the parameters and buffers moved off their initial constants"
    )
    with checker.record.noting("parameters") as scope:
        try:
            scope.skip_reason = _call_moved(checker, pairing, probe)
        except WorkerFault as fault:
            if pairing.missing and fault.status is Status.WRONG_ANSWER:
                reason = f"It lacks {listed(pairing.missing)}, or has fewer elements there. {fault}"
                evidence = fault.evidence and fault.evidence.model_copy(update={"kind": "wrong"})
                raise WorkerFault(fault.status, reason, evidence=evidence) from None
            raise


def pairing_for(checker: WorkloadChecker) -> Pairing:
    """A reference with state keeps it in its buffers, and a candidate may keep it in any form."""
    workers, has_state = checker.context.workers, checker.oracle.facts.has_state
    kinds = ("parameter",) if has_state else ("parameter", "buffer")
    wanted = [each for each in workers.reference.constants if each.name and each.kind in kinds]
    return pair_constants(
        wanted, workers.candidate.constants, lambda key: checker.context.seed("parameters", key)
    )


def inits(checker: WorkloadChecker, pairing: Pairing) -> tuple[ModelInit, ModelInit]:
    """The reference's and the candidate's."""
    context = checker.context
    reference = context.model_init(checker.oracle.workload).model_copy(update={"moves": pairing.reference})
    moves = pairing.with_copies if context.findings.copies_constants else pairing.candidate
    return reference, context.for_candidate(reference).model_copy(update={"moves": moves})


def _call_moved(checker: WorkloadChecker, pairing: Pairing, probe: Probe) -> str:
    """The candidate's further constants are scratch memory, which must stay, or copies, which must move."""
    try:
        return _call(checker.with_model(*inits(checker, pairing)), probe)
    except WorkerFault as fault:
        findings = checker.context.findings
        if (
            fault.status is not Status.WRONG_ANSWER
            or findings.copies_constants
            or pairing.with_copies == pairing.candidate
        ):
            raise
    findings.copies_constants = True
    checker.context.workers.reference.construct(inits(checker, pairing)[0])
    return _call_moved(checker, pairing, probe)


def _call(checker: WorkloadChecker, probe: Probe) -> str:
    """On instances that have seen no call. Returns why it does not count, if so."""
    oracle, workers = checker.oracle, checker.context.workers
    if oracle.facts.has_state:
        for _ in range(_CALLS_WITH_STATE):
            checker.check_probe(DEFAULT_INPUTS)
        return ""
    if not oracle.facts.changes_buffers:
        return checker.check_probe(probe)[0]
    sample = oracle.next_sample(probe)
    oracle.set_inputs([sample])
    expected = oracle.runner.call(workers.reference, mode="with_buffers")
    if reason := oracle.skip_reason(sample, expected.outputs[0]):
        return reason
    undecided = checker.check(expected, actual := checker.call_candidate("with_buffers"))
    theirs = actual.reply.changed_buffers
    if stale := [
        each.name
        for each in expected.reply.changed_buffers
        if not any(_agree(each, other) for other in theirs)
    ]:
        message = f"It does not update {listed(stale)} as the reference does. No output here reads that."
        checker.context.findings.warn("state-not-updated", message)
    return "the reference's own error is too large to tell" if undecided else ""


def _agree(expected: ChangedBuffer, actual: ChangedBuffer) -> bool:
    want, got = ([each or 0.0 for each in buffer.sample] for buffer in (expected, actual))
    return len(want) == len(got) and math.dist(want, got) <= _STATE_TOLERANCE * math.hypot(*want)
