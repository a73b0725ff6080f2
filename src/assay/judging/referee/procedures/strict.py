"""Assay's own verdict, step by step."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

import torch

from assay.checks.probes import DEFAULT_INPUTS, SIGNED, Probe
from assay.errors import ProblemError
from assay.judging.referee import long_kernels
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import CONSTANT_OUTPUT, WorkerFault
from assay.judging.referee.steps import (
    default_inputs,
    distribution,
    dropout,
    memory,
    own_kernels,
    parameters,
    precision,
    probes,
    shapes,
    special_values,
    suite,
    weights,
)
from assay.judging.referee.timing import step as timing
from assay.judging.referee.validation.facts import open_validated
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.memory.layout import Layout
from assay.problem import Workload

_CALLS_IN_DEFAULT_TIMEOUT = 400
_LONGEST_DEFAULT_TIMEOUT_S = 3600.0
_SMALL_PROBLEM_BYTES = 64 << 20

_Judged = tuple[WorkloadChecker, Sequence[Probe]]
"""A workload that has passed, and the probes that have counted on it."""


def judge(context: EvalContext) -> None:
    gradients: Sequence[Layout] = ()
    has_varying_output = False
    judged: list[_Judged] = []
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
                judged.append((checker, _judge_workload(checker)))
                suite.check(checker, with_sizes=is_last)
                if is_last:
                    _finish(judged)
        except WorkerFault as fault:
            if fault.role == "candidate" and not fault.fatal:
                default_inputs.check_remaining_upstream(context, context.workloads[number:])
            raise
        checker.oracle.release()
        checker.oracle.models.release()


def time_again(context: EvalContext) -> None:
    """On the default inputs alone. Every timed call is still checked."""
    gradients: Sequence[Layout] = ()
    for workload in (each for each in context.workloads if each.timed):
        with context.workload_scope(workload):
            with context.stages.stage("health"):
                checker = _open(context, workload, gradients if workload.backward else ())
            facts = checker.oracle.facts
            gradients = [layout for layout in facts.outputs if layout.element.is_floating_point]
            with context.stages.stage("load"):
                context.await_candidate(workload)
                weights.load_if_different(checker)
            with context.stages.stage("stock"):
                default_inputs.check(checker)
            if not facts.is_constant:
                timing.measure(checker, ())
        checker.oracle.release()
        checker.oracle.models.release()


def _finish(judged: Sequence[_Judged]) -> None:
    """What can refuse comes first, since the candidate may crash in any later step and still be accepted."""
    checker, _ = judged[-1]
    context, stage = checker.context, checker.context.stages.stage
    if shapes.variable_sizes(checker.oracle):
        with stage("shapes", "Trying other sizes"):
            checker.oracle.release()
            shapes.check_variable_sizes(checker)
    with stage("own-kernels", "Checking its own kernels"), closing(_reopened(judged)) as cases:
        own_kernels.check(cases)
    with stage("shapes", "Trying other sizes"):
        with suppress(WorkerFault):
            if context.workers.candidate.is_usable:
                context.construct_models(checker.oracle.models.init)
        for step in (_check_special_values, shapes.check_other_sizes, shapes.check_size_zero):
            if context.workers.candidate.is_usable and context.workers.reference.is_usable:
                step(checker)


def _check_special_values(checker: WorkloadChecker) -> None:
    checker = replace(checker, oracle=checker.oracle.reopened())
    special_values.check(checker)
    checker.oracle.release()


def _reopened(judged: Sequence[_Judged]) -> Generator[_Judged, None, None]:
    """From the last to the first. Only one has its buffers at a time."""
    varying = [each for each in reversed(judged) if not each[0].oracle.facts.is_constant]
    if varying[0] is not judged[-1]:
        judged[-1][0].oracle.release()
    for checker, counted in varying:
        oracle = checker.oracle.reopened()
        checker.context.construct_models(oracle.models.init)
        try:
            yield replace(checker, oracle=oracle), counted
        finally:
            if oracle is not judged[-1][0].oracle or varying[1:]:
                oracle.release()


def _judge_workload(checker: WorkloadChecker) -> Sequence[Probe]:
    context, oracle, stage = checker.context, checker.oracle, checker.context.stages.stage
    with stage("load", "Loading the candidate"):
        context.await_candidate(oracle.workload)
        long_kernels.watch(context)
        weights.load_if_different(checker)
    with (
        stage("stock", "Checking the problem's own inputs"),
        shapes.shrinking_failures(checker),
        weights.explaining_failures(checker),
        precision.naming_the_flag(checker),
        checker.record.noting(DEFAULT_INPUTS.id),
    ):
        default_inputs.check(checker)
    with (
        stage("probes", "Checking other values"),
        shapes.shrinking_failures(checker),
        precision.naming_the_flag(checker),
    ):
        distribution.check(checker)
        fair_probes = probes.check(checker)
    oracle.salt_with_candidate()
    if oracle.facts.is_constant:
        message = f"One fixed answer passes on all inputs of {oracle.workload.id}, so that is not timed."
        context.findings.warn("constant-workload", message)
    elif oracle.workload.timed:
        with precision.naming_the_flag(checker):
            timing.measure(checker, fair_probes)
    with stage("variations", "Checking parameters and memory"):
        probe = SIGNED if SIGNED in fair_probes else DEFAULT_INPUTS
        parameters.check(checker, probe)
        dropout.check(checker)
        context.construct_models(oracle.models.init)
        memory.check(checker, probe)
        special_values.check_declared(checker)
        shapes.check_other_draws(checker)
    return fair_probes


def _open(context: EvalContext, workload: Workload, gradients: Sequence[Layout]) -> WorkloadChecker:
    """Validates the workload, and fits the limits to it."""
    oracle, record = open_validated(context, workload, gradients)
    allowed_s = min(_CALLS_IN_DEFAULT_TIMEOUT * oracle.facts.call_s, _LONGEST_DEFAULT_TIMEOUT_S)
    context.workers.candidate.time.extend_default(allowed_s)
    # Idle OpenMP threads spin, and would take a core from a short call.
    torch.set_num_threads(1 if oracle.tensor_bytes < _SMALL_PROBLEM_BYTES else context.threads)
    if oracle.facts.has_dropout:
        message = "Values are checked and timed with dropout off. Its statistics are checked apart."
        context.findings.warn("dropout-off", message)
    types, allowed = oracle.tolerances.input_types, oracle.tolerances.allowed
    context.findings.accuracy.uses_fp16 |= torch.float16 in types or (
        "fp16" in allowed and "tf32" not in allowed
    )
    return WorkloadChecker.of(oracle, record)
