"""Assay's own verdict, step by step."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from assay.checks import comparison
from assay.checks.probes import EDGES, OUTLIERS, SIGNED, STOCK, VALUE_PROBES, Probe
from assay.judging import dropout, health, resizing, variations
from assay.judging.court import Court
from assay.judging.examiner import Examiner
from assay.judging.faults import WorkerFault
from assay.judging.measuring import LEAST_CALLS, Measurement, choose_stopwatch, prepare_stopwatch
from assay.judging.table import Played
from assay.memory.layout import Layout
from assay.verdict import Status

_CALLS_IN_DEFAULT_TIMEOUT = 400
_LONGEST_DEFAULT_TIMEOUT_S = 3600.0
_SMALL_PROBLEM_BYTES = 64 << 20


def judge(court: Court) -> None:
    """Returns if the candidate is accepted, and raises otherwise."""
    gradients: Sequence[Layout] = ()
    for workload in court.problem.workloads:
        with court.stage("health", "Checking the problem"):
            examiner = Examiner(court, workload, gradients if workload.backward else ())
            court.findings.workloads.append(examiner.record)
            found = health.survey(examiner)
            _fit_to(court, examiner, found)
        gradients = [layout for layout in found.outputs if layout.element.is_floating_point]
        with court.stage("load", "Loading the candidate"):
            court.await_candidate()
        with court.stage("stock", "Checking the problem's own inputs"), resizing.shrinking_failures(examiner):
            _check_stock(examiner, found)
        with court.stage("probes", "Checking other values"), resizing.shrinking_failures(examiner):
            valid = _check_probes(examiner)
        examiner.go_private()
        with court.stage("warm-up"):
            _warm_up_baseline(examiner)
            prepare_stopwatch(court)
        with court.stage("timing", "Timing"), court.exclusive(), _noting(examiner, "timed-calls"):
            Measurement(examiner, _timed_mix(valid, found), *choose_stopwatch(court)).run()
        with court.stage("variations", "Checking parameters and memory"):
            _check_variations(examiner, found, SIGNED if SIGNED in valid else STOCK)
        if workload is court.problem.workloads[-1]:
            with court.stage("shapes", "Trying other sizes"):
                resizing.try_other_sizes(examiner)  # last, because a crash here is only a warning
        else:
            examiner.table.release()


def _fit_to(court: Court, examiner: Examiner, found: health.Health) -> None:
    court.extend_default_timeout(min(_CALLS_IN_DEFAULT_TIMEOUT * found.call_s, _LONGEST_DEFAULT_TIMEOUT_S))
    tensor_bytes = examiner.table.input_bytes + sum(layout.span_bytes for layout in found.outputs)
    court.make_room(tensor_bytes)
    if tensor_bytes < _SMALL_PROBLEM_BYTES:
        torch.set_num_threads(1)  # idle OpenMP threads spin, and would take a core from a short call
    if found.has_dropout:
        court.warn(
            "dropout-off", "Values are checked and timed with dropout off. Its statistics are checked apart."
        )


@contextmanager
def _noting(examiner: Examiner, check: str) -> Iterator[None]:
    try:
        yield
    except WorkerFault:
        examiner.note(check, "failed")
        raise
    examiner.note(check, "passed")


def _check_stock(examiner: Examiner, found: health.Health) -> None:
    """As many calls as the source benchmark makes, which also shows whether it would accept them."""
    court = examiner.court
    rules = court.program.home_rules()
    refusal: WorkerFault | None = None
    passes = True
    calls_s: list[float] = []
    first_workload = examiner.workload is court.problem.workloads[0]
    with _noting(examiner, STOCK.id):
        for _ in rules.trial_seeds:
            expected = examiner.expected(examiner.next_draw(STOCK))
            try:
                actual = examiner.table.play(court.candidate)
            except WorkerFault as fault:
                if first_workload and fault.status in (Status.MEMORY_FAULT, Status.RULE_VIOLATION):
                    court.findings.passes_source_rules = None  # the source has no guard pages or such rules
                raise
            passes = passes and _passes_at_home(expected, actual, rules.tolerance)
            try:
                if refusal is None:
                    examiner.check(expected, actual)
            except WorkerFault as fault:
                refusal = fault
            if refusal and not passes:
                break
            calls_s.append(actual.wall_ns / 1e9)
            if refusal is None:
                court.give_up_if_too_slow(calls_s, LEAST_CALLS)
        if first_workload:  # there, random numbers differ between the sides
            court.findings.passes_source_rules = None if found.has_dropout or examiner.is_random else passes
        if refusal:
            raise _plainer(examiner, refusal)


def _plainer(examiner: Examiner, refusal: WorkerFault) -> WorkerFault:
    """On inputs that are all alike, a fault of logic can look like a lack of precision."""
    looks_small = refusal.evidence and refusal.evidence.kind == "imprecise"
    for probe in (
        (SIGNED, EDGES) if looks_small and examiner.table.source.can_probe and not examiner.has_state else ()
    ):
        try:
            examiner.examine(probe)
        except WorkerFault as fault:
            if fault.fatal or (fault.evidence and fault.evidence.kind != "imprecise"):
                return fault
    return refusal


def _passes_at_home(expected: Played, actual: Played, tolerance: float) -> bool:
    wanted, given = expected.outputs[0], actual.outputs[0]
    return wanted.keys() == given.keys() and all(
        (want.shape, want.dtype) == (given[name].shape, given[name].dtype)
        and comparison.all_close(want, given[name], tolerance)
        for name, want in wanted.items()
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
        court.progress("Compiling the baseline")
        court.instance(court.baseline)
        for _ in range(2):
            examiner.table.play(court.baseline)
    court.instance(court.baseline)


def _timed_mix(valid: Sequence[Probe], found: health.Health) -> list[Probe]:
    others = [probe for probe in (SIGNED, SIGNED, OUTLIERS) if probe in valid]
    if found.stock_is_constant and valid:  # a remembered answer would pass on stock inputs
        return others or list(valid)
    return [STOCK, STOCK, *others]


def _check_variations(examiner: Examiner, found: health.Health, probe: Probe) -> None:
    court = examiner.court
    variations.check_own_kernels(examiner)
    renewed = variations.check_parameters(examiner, probe)
    if found.has_dropout and not examiner.workload.backward:
        with _noting(examiner, "dropout"):
            dropout.check_statistics(examiner)
        renewed = True
    if renewed:
        examiner.use(court.recipe)
        for side in (court.reference, court.candidate):
            court.construct(side, court.recipe)
    variations.check_memory(examiner, probe)
