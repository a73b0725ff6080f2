"""Tries several probes in one call, each on its own part of the batch, where calls are costly.

Such a call only lets probes pass. One that it leaves in doubt gets a call of its own.
"""

import math
from collections.abc import Sequence

from assay.checks import checker as checks
from assay.checks.compared import Decision
from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import VALUE_PROBES, Probe, combined
from assay.checks.reruns import Outputs
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.reference.oracle import Oracle
from assay.judging.referee.validation.answers import agree, thinned
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Status

_LEAST_INPUT_BYTES = 2 << 20  # a part must still hold a probe's rare values


def passing(checker: WorkloadChecker, probes: Sequence[Probe]) -> set[Probe]:
    oracle = checker.oracle
    if not _may_combine(checker):
        return set()
    rows, values = oracle.facts.outputs[0].shape[0], [each for each in probes if each in VALUE_PROBES]
    # Apart, since a kernel may take another route for the whole call if any value is large.
    groups = [[each for each in values if (each.magnitude > 1) is is_large] for is_large in (True, False)]
    calls = [part for group in groups for part in _split(group, rows)]
    return {each for group in calls if len(group) > 1 for each in _passing(checker, group)}


def _split(group: Sequence[Probe], rows: int) -> list[Sequence[Probe]]:
    """So that each probe has a row of the batch."""
    count = math.ceil(len(group) / max(rows, 1))
    return [group[first::count] for first in range(count)]


def _may_combine(checker: WorkloadChecker) -> bool:
    oracle, facts = checker.oracle, checker.oracle.facts
    is_plain = not (facts.is_random or facts.is_constant_on_default_inputs or oracle.runner.updated)
    batches = {layout.shape[:1] for layout in facts.outputs}
    return (
        oracle.has_costly_calls
        and is_plain
        and checker.custom.scope == "none"
        and oracle.runner.input_bytes >= _LEAST_INPUT_BYTES
        and len(batches) == 1
        and batches != {()}
    )


def _passing(checker: WorkloadChecker, group: Sequence[Probe]) -> list[Probe]:
    oracle, middle = checker.oracle, len(group) // 2
    # Outside the sequence of samples, so that a replay draws the same ones whatever its calls cost.
    seed = checker.context.seed("combined", oracle.workload.id, group[0].id)
    if isinstance(expected := oracle.answer(InputSample(combined(group, alone=middle), seed)), str):
        return []
    alone = thinned(_parts(expected.outputs[0], len(group))[middle])
    if isinstance(expected := oracle.answer(InputSample(probe := combined(group), seed)), str):
        return []
    wanted = _parts(expected.outputs[0], len(group))
    if not agree(oracle, alone, thinned(wanted[middle]), group[middle]):
        return []  # the items of the batch affect each other, so large ones would hide small ones
    try:
        actual = checker.call_candidate()
        checker.check_form(expected.outputs[0], actual.outputs[0])
        checker.check_side_effects(expected, actual)
    except WorkerFault as fault:
        if fault.status in (Status.WRONG_ANSWER, Status.RUNTIME_ERROR) and not fault.fatal:
            return []
        fault.add_context(f"On {probe.description}: ")
        raise
    checker.record.calls_checked += 1
    parts = zip(group, wanted, _parts(actual.outputs[0], len(group)), strict=True)
    return [each for each, want, got in parts if _is_right(oracle, each, want, got)]


def _parts(outputs: Outputs, count: int) -> list[Outputs]:
    split = (tensor.tensor_split(count) for tensor in outputs.values())
    return [dict(zip(outputs, each, strict=True)) for each in zip(*split, strict=True)]


def _is_right(oracle: Oracle, probe: Probe, expected: Outputs, actual: Outputs) -> bool:
    found = checks.check(expected, actual, probe, oracle.admitted_tolerances, None, oracle.facts.traits)
    return found is Decision.RIGHT
