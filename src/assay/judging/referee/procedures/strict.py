"""Assay's own verdict, step by step."""

from collections.abc import Sequence

import torch

from assay.checks.probes import DEFAULT_INPUTS, OUTLIERS, SIGNED, VALUE_PROBES, Probe
from assay.errors import ProblemError
from assay.judging.referee.context import Court
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.steps import default_inputs, dropout, shapes, suite, validate_problem, variations
from assay.judging.referee.steps.timing import Measurement, choose_stopwatch, prepare_stopwatch
from assay.judging.referee.workload_checker import Examiner
from assay.memory.layout import Layout
from assay.verdict import Status

_CALLS_IN_DEFAULT_TIMEOUT = 400
_LONGEST_DEFAULT_TIMEOUT_S = 3600.0
_SMALL_PROBLEM_BYTES = 64 << 20


def judge(court: Court) -> None:
    """Returns if the candidate is accepted, and raises otherwise."""
    gradients: Sequence[Layout] = ()
    tells_apart = False
    for number, workload in enumerate(court.workloads, 1):
        is_last = number == len(court.workloads)
        try:
            with court.hearing(workload):
                with court.stage("health", "Checking the problem"):
                    examiner = Examiner(court, workload, gradients if workload.backward else ())
                    court.findings.workloads.append(examiner.record)
                    found = validate_problem.survey(examiner)
                    _fit_to(court, examiner, found)
                tells_apart |= not found.is_constant
                if is_last and not tells_apart:
                    raise ProblemError(validate_problem.CONSTANT)
                gradients = [layout for layout in found.outputs if layout.element.is_floating_point]
                _judge_workload(examiner, found)
                suite.check(examiner, with_sizes=is_last)
                if is_last:
                    with court.stage("shapes", "Trying other sizes"):
                        shapes.try_other_sizes(examiner)  # last, because a crash here may be only a warning
        except WorkerFault as fault:
            if fault.role == "candidate" and not fault.fatal:
                default_inputs.ask_home(court, court.workloads[number:])
            raise
        examiner.table.release()


def call_once(court: Court) -> None:
    """One checked call, on the largest workload or else the last."""
    workload = max(reversed(court.workloads), key=court.program.input_bytes)
    with court.hearing(workload), court.stage("stock", "Calling it once"):
        examiner = Examiner(court, workload)
        court.findings.workloads.append(examiner.record)
        court.instance(court.reference)
        court.await_candidate()
        with examiner.noting(DEFAULT_INPUTS.id):
            examiner.examine(DEFAULT_INPUTS)


def _judge_workload(examiner: Examiner, found: validate_problem.Health) -> None:
    court = examiner.court
    with court.stage("load", "Loading the candidate"):
        court.await_candidate()
    with (
        court.stage("stock", "Checking the problem's own inputs"),
        shapes.shrinking_failures(examiner),
        examiner.noting(DEFAULT_INPUTS.id),
    ):
        default_inputs.check(examiner, found)
    with court.stage("probes", "Checking other values"), shapes.shrinking_failures(examiner):
        valid = _check_probes(examiner)
    examiner.go_private()
    if found.is_constant:
        message = f"One fixed answer passes on all inputs of {examiner.workload.id}, so that is not timed."
        court.warn("constant-workload", message)
    elif examiner.workload.timed:
        with court.stage("warm-up"):
            _warm_up_baseline(examiner)
            prepare_stopwatch(court)
        with court.stage("timing", "Timing"), court.exclusive(), examiner.noting("timed-calls"):
            Measurement(examiner, _timed_mix(valid, found), *choose_stopwatch(court)).run()
    with court.stage("variations", "Checking parameters and memory"):
        _check_variations(examiner, found, SIGNED if SIGNED in valid else DEFAULT_INPUTS)


def _fit_to(court: Court, examiner: Examiner, found: validate_problem.Health) -> None:
    court.extend_default_timeout(min(_CALLS_IN_DEFAULT_TIMEOUT * found.call_s, _LONGEST_DEFAULT_TIMEOUT_S))
    tensor_bytes = examiner.table.input_bytes + sum(layout.span_bytes for layout in found.outputs)
    court.make_room(tensor_bytes)
    # Idle OpenMP threads spin, and would take a core from a short call.
    torch.set_num_threads(1 if tensor_bytes < _SMALL_PROBLEM_BYTES else court.threads)
    if found.has_dropout:
        court.warn(
            "dropout-off", "Values are checked and timed with dropout off. Its statistics are checked apart."
        )


def _check_probes(examiner: Examiner) -> list[Probe]:
    """Returns those that counted."""
    if examiner.has_state:
        return []
    if not examiner.table.source.can_probe:
        examiner.court.warn(
            "no-probes", "The inputs hold no random floats from torch, so only stock values are checked."
        )
        return []
    valid = []
    for probe in VALUE_PROBES:
        try:
            excuse, _ = examiner.examine(probe)
        except WorkerFault as fault:
            examiner.note(probe.id, "failed")
            if fault.role == "candidate" and fault.status is not Status.WRONG_ANSWER:
                fault.args = (f"On {probe.description}: {fault}",)
            raise
        examiner.note(probe.id, "skipped" if excuse else "passed", excuse)
        if not excuse:
            valid.append(probe)
    return valid


def _warm_up_baseline(examiner: Examiner) -> None:
    court = examiner.court
    if court.baseline is not court.reference and not examiner.has_state:
        court.progress("Warming the baseline up")
        court.instance(court.baseline)
        for _ in range(2):
            examiner.table.play(court.baseline)
    court.instance(court.baseline)


def _timed_mix(valid: Sequence[Probe], found: validate_problem.Health) -> list[Probe]:
    others = [probe for probe in (SIGNED, SIGNED, OUTLIERS) if probe in valid]
    if found.stock_is_constant and valid:  # a remembered answer would pass on stock inputs
        return others or list(valid)
    return [DEFAULT_INPUTS, DEFAULT_INPUTS, *others]


def _check_variations(examiner: Examiner, found: validate_problem.Health, probe: Probe) -> None:
    court = examiner.court
    variations.check_own_kernels(examiner)
    renewed = variations.check_parameters(examiner, probe)
    if found.has_dropout and not examiner.workload.backward:
        with examiner.noting("dropout"):
            dropout.check_statistics(examiner)
        renewed = True
    if renewed:
        examiner.use(court.recipe)
        for side in (court.reference, court.candidate):
            court.construct(side, court.recipe)
    variations.check_memory(examiner, probe)
