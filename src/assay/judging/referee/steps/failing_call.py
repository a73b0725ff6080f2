"""Confirms on the device that a kernel does not compile, before anything is spent on the reference."""

from assay.checks.probes import DEFAULT_INPUTS
from assay.judging.protocol.referee import Retry
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import RetryNeeded, WorkerFault
from assay.judging.referee.reference.oracle import Oracle
from assay.verdict import Status


def confirm(context: EvalContext) -> None:
    """For a candidate whose dry run has met a compile error. Any other outcome starts a usual attempt."""
    first = context.workloads[0]
    with context.workload_scope(first), context.stages.stage("stock", "Checking the problem's own inputs"):
        context.reserve_memory(context.program.input_bytes(first))
        oracle = Oracle.open(context, first, buffers="single")
        context.workers.reference.await_model()  # the problem's own faults would show in the candidate too
        context.findings.workloads.append(record := oracle.new_record())
        oracle.set_inputs([oracle.next_sample(DEFAULT_INPUTS)])
        try:
            context.await_candidate(first)
            with record.noting(DEFAULT_INPUTS.id):
                oracle.runner.call(context.workers.candidate)
        except WorkerFault as fault:
            if fault.role != "candidate" or fault.status is Status.COMPILE_ERROR:
                raise
    raise RetryNeeded(Retry(cause="compiles"))
