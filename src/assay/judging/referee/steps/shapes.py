"""Calls the same instance on other sizes: for a warning, or for a smaller failing case."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from assay.checks.probes import DEFAULT_INPUTS, SIGNED, VALUE_PROBES, Probe
from assay.formats.program import Size
from assay.judging.referee.errors import NoFairTest, WorkerFault
from assay.judging.referee.workload_checker import Examiner
from assay.problem import Workload
from assay.suite import AWKWARD, changed, unequal
from assay.verdict import Status

_EXTRA_SECONDS = 3.0
_MOST_SHRINKING_STEPS = 12


def try_other_sizes(examiner: Examiner) -> None:
    """Unless the problem says otherwise, candidates may rely on its sizes, and a failure is a warning."""
    sizes = _free_sizes(examiner)
    if variable := {name: sizes[name] for name in examiner.court.program.variable_sizes() if name in sizes}:
        return _try_variable_sizes(examiner, variable)
    awkward = {name: size for name, size in changed(sizes, AWKWARD[0]).items() if size != sizes[name]}
    examiner.table.release()
    _limit_time(examiner)
    attempts = unequal(awkward), awkward, dict(list(awkward.items())[:1])  # some sizes may be tied
    for changes in {str(each): each for each in attempts if each}.values():
        try:
            fault = _fault_at(
                examiner, changes, SIGNED if examiner.table.source.can_probe else DEFAULT_INPUTS
            )
        except NoFairTest:
            continue
        if fault and fault.status is Status.TIMEOUT:  # it may be tuning or compiling itself again
            return examiner.note("other-sizes", "skipped", "it took too long")
        if fault:
            examiner.court.warn("fails-at-other-sizes", f"It fails with {_settings(changes)}. {fault}")
        return examiner.note("other-sizes", "failed" if fault else "passed", _settings(changes))
    return examiner.note("other-sizes", "skipped", "no size can vary by itself")


def _try_variable_sizes(examiner: Examiner, sizes: Mapping[str, Size]) -> None:
    examiner.table.release()
    probe = SIGNED if examiner.table.source.can_probe else DEFAULT_INPUTS
    tried: list[str] = []
    for change in AWKWARD:
        together = changed(sizes, change)
        # Axes may be tied to each other, so that only some can move.
        for changes in (together, *({name: size} for name, size in together.items() if len(together) > 1)):
            try:
                fault = _fault_at(examiner, changes, probe)
            except NoFairTest:
                continue
            if fault:
                examiner.note("variable-sizes", "failed", _settings(changes))
                fault.args = (f"With {_settings(changes)}, which the problem declares variable: {fault}",)
                raise fault
            tried.append(_settings(changes))
            if changes is together:
                break
    if not tried:
        return examiner.note("variable-sizes", "skipped", "the problem runs at no other size")
    return examiner.note("variable-sizes", "passed", "; ".join(tried))


@contextmanager
def shrinking_failures(examiner: Examiner) -> Iterator[None]:
    try:
        yield
    except WorkerFault as fault:
        if (
            fault.evidence
            and fault.evidence.index is not None
            and (smaller := _shrink(examiner, fault.evidence.probe))
        ):
            case = {name: repr(size) for name, size in smaller.items()}
            fault.evidence = fault.evidence.model_copy(update={"smaller_case": case})
        raise


def _shrink(examiner: Examiner, probe_id: str) -> dict[str, Size]:
    probe = next(probe for probe in (DEFAULT_INPUTS, *VALUE_PROBES) if probe.id == probe_id)
    sizes = _free_sizes(examiner)
    smallest: dict[str, Size] = {}
    examiner.table.release()
    _limit_time(examiner)
    steps = [(name, divisor) for divisor in (64, 8, 2) for name in sizes][:_MOST_SHRINKING_STEPS]
    for name, divisor in steps:
        size = changed(sizes, functools.partial(_divided, divisor))[name]
        if size == sizes[name]:
            continue
        changes = {**smallest, name: size}
        try:
            # A kernel that is built for the published sizes fails here for another reason.
            if probe is not DEFAULT_INPUTS and _fault_at(examiner, changes, DEFAULT_INPUTS):
                break
            fault = _fault_at(examiner, changes, probe)
        except NoFairTest:
            continue
        if fault and not (fault.evidence and fault.evidence.index is not None):
            break
        if fault:
            smallest, sizes[name] = changes, size
    return smallest


def resized(workload: Workload, changes: Mapping[str, Size]) -> Workload:
    constants = {**workload.constants, **{name: repr(size) for name, size in changes.items()}}
    return workload.model_copy(update={"id": _settings(changes), "constants": constants})


def _free_sizes(examiner: Examiner) -> dict[str, Size]:
    if examiner.has_state or examiner.workload.backward:
        return {}
    return examiner.court.program.sizes(examiner.workload)


def _limit_time(examiner: Examiner) -> None:
    candidate = examiner.court.candidate
    usual_s = max(candidate.used_s, 0.0) / max(examiner.record.calls_checked, 1)
    candidate.limit_s = candidate.used_s + _EXTRA_SECONDS + min(usual_s, _EXTRA_SECONDS)


def _fault_at(original: Examiner, changes: Mapping[str, Size], probe: Probe) -> WorkerFault | None:
    try:
        examiner = Examiner(original.court, resized(original.workload, changes), like=original)
        if examiner.record.inputs == original.record.inputs:
            raise NoFairTest
        excuse, _ = examiner.examine(probe)
        examiner.table.release()
    except Exception as error:  # the verdict stands, whatever goes wrong at sizes that nobody asked for
        if (
            isinstance(error, WorkerFault)
            and error.role == "candidate"
            and error.status is not Status.OUT_OF_MEMORY
        ):
            return error
        raise NoFairTest from error
    if excuse:
        raise NoFairTest
    return None


def _divided(divisor: int, part: int) -> int:
    return max(part // divisor, min(part, 2))


def _settings(changes: Mapping[str, Size]) -> str:
    return ", ".join(f"{name}={size}" for name, size in changes.items())
