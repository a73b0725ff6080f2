"""Moves the parameters that start as constants: a scale of 1 and a shift of 0 can be ignored unnoticed."""

from dataclasses import replace

from assay.checks.probes import Probe
from assay.judging.protocol.worker import ModelInit
from assay.judging.referee.context import EvalContext
from assay.judging.referee.workload_checker import WorkloadChecker


def check(checker: WorkloadChecker, probe: Probe) -> None:
    context = checker.context
    if not context.workers.reference.await_model().constants or checker.oracle.facts.has_state:
        return
    if reason := skip_reason(context):
        message = (
            "The candidate makes its constant parameters in another way, so other values were not tried."
        )
        context.findings.warn("parameters-not-probed", message)
        checker.record.note("parameters", "skipped", reason)
        return
    circumstance = ", with the parameters moved off their initial constants"
    checker = replace(checker.with_model(moved(context)), circumstance=circumstance)
    with checker.record.noting("parameters") as scope:
        scope.skip_reason, _ = checker.check_probe(probe)


def skip_reason(context: EvalContext) -> str:
    if not (constants := context.workers.reference.await_model().constants):
        return "no parameter starts as a constant"
    reached = context.workers.candidate.await_model().constants == constants
    return "" if reached else "the change would not reach the candidate"


def moved(context: EvalContext) -> ModelInit:
    return context.spec.model_init.model_copy(update={"parameter_seed": context.seed("parameters")})
