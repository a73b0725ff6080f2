"""The validation of a problem alone. No candidate is called."""

from assay.errors import ProblemError
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import CONSTANT_OUTPUT
from assay.judging.referee.validation.facts import open_validated
from assay.text import listed


def check(context: EvalContext) -> None:
    constant = []
    for workload in context.workloads:
        with context.workload_scope(workload), context.stages.stage("health", "Checking the problem"):
            oracle, _ = open_validated(context, workload)
        if oracle.facts.is_constant:
            constant.append(workload.id)
        oracle.release()
        oracle.models.release()
    if len(constant) == len(context.workloads):
        raise ProblemError(CONSTANT_OUTPUT)
    if constant:
        context.findings.warn(
            "constant-workload", f"One fixed answer passes on all inputs of {listed(constant)}."
        )
