"""Assay's own verdict, step by step."""

from collections.abc import Sequence

import torch

from assay.checks.probes import DEFAULT_INPUTS, SIGNED
from assay.errors import ProblemError
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import CONSTANT_OUTPUT, WorkerFault
from assay.judging.referee.oracle import Oracle
from assay.judging.referee.steps import (
    default_inputs,
    dropout,
    memory,
    own_kernels,
    parameters,
    probes,
    shapes,
    suite,
    timing,
)
from assay.judging.referee.steps.validate_problem import validate
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.memory.layout import Layout
from assay.problem import Workload

_CALLS_IN_DEFAULT_TIMEOUT = 400
_LONGEST_DEFAULT_TIMEOUT_S = 3600.0
_SMALL_PROBLEM_BYTES = 64 << 20


def judge(context: EvalContext) -> None:
    gradients: Sequence[Layout] = ()
    has_varying_output = False
    for number, workload in enumerate(context.workloads, 1):
        is_last = number == len(context.workloads)
        try:
            with context.workload_scope(workload):
                with context.stages.stage("health", "Checking the problem"):
                    checker = _open(context, workload, gradients if workload.backward else ())
                facts = checker.oracle.facts
                has_varying_output |= not facts.is_constant
                if is_last and not has_varying_output:
                    raise ProblemError(CONSTANT_OUTPUT)
                gradients = [layout for layout in facts.outputs if layout.element.is_floating_point]
                _judge_workload(checker)
                suite.check(checker, with_sizes=is_last)
                if is_last:  # and last of all, because a crash here may be only a warning
                    with context.stages.stage("shapes", "Trying other sizes"):
                        shapes.check(checker)
        except WorkerFault as fault:
            if fault.role == "candidate" and not fault.fatal:
                default_inputs.check_remaining_upstream(context, context.workloads[number:])
            raise
        checker.oracle.release()


def _judge_workload(checker: WorkloadChecker) -> None:
    context, oracle, stage = checker.context, checker.oracle, checker.context.stages.stage
    with stage("load", "Loading the candidate"):
        context.await_candidate()
    with (
        stage("stock", "Checking the problem's own inputs"),
        shapes.shrinking_failures(checker),
        checker.record.noting(DEFAULT_INPUTS.id),
    ):
        default_inputs.check(checker)
    with stage("probes", "Checking other values"), shapes.shrinking_failures(checker):
        fair_probes = probes.check(checker)
    oracle.salt_with_candidate()
    if oracle.facts.is_constant:
        message = f"One fixed answer passes on all inputs of {oracle.workload.id}, so that is not timed."
        context.findings.warn("constant-workload", message)
    elif oracle.workload.timed:
        timing.measure(checker, fair_probes)
    with stage("variations", "Checking parameters and memory"):
        probe = SIGNED if SIGNED in fair_probes else DEFAULT_INPUTS
        own_kernels.check(checker)
        parameters.check(checker, probe)
        dropout.check(checker)
        context.workers.use_model(context.spec.model_init)
        memory.check(checker, probe)


def _open(context: EvalContext, workload: Workload, gradients: Sequence[Layout]) -> WorkloadChecker:
    """Validates the workload, and fits the limits to it."""
    oracle = Oracle.open(context, workload, gradients)
    context.findings.workloads.append(record := oracle.new_record())
    oracle = validate(oracle)
    allowed_s = min(_CALLS_IN_DEFAULT_TIMEOUT * oracle.facts.call_s, _LONGEST_DEFAULT_TIMEOUT_S)
    context.workers.candidate.time.extend_default(allowed_s)
    context.sharing.reserve_memory(oracle.tensor_bytes)
    # Idle OpenMP threads spin, and would take a core from a short call.
    torch.set_num_threads(1 if oracle.tensor_bytes < _SMALL_PROBLEM_BYTES else context.threads)
    if oracle.facts.has_dropout:
        message = "Values are checked and timed with dropout off. Its statistics are checked apart."
        context.findings.warn("dropout-off", message)
    return WorkloadChecker.of(oracle, record)
