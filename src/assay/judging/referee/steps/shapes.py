"""Calls the same instance on other sizes: for a warning, or for a smaller failing case."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from assay.checks.drawing.random_calls import ShapeSource
from assay.checks.probes import DEFAULT_INPUTS, INTEGER_PROBES, SIGNED, STRICT_PROBES, Probe
from assay.formats.program import Size
from assay.judging.referee.errors import SkipCase, WorkerFault
from assay.judging.referee.reference.oracle import Oracle, describe_sizes
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.suite import AWKWARD, changed, unequal
from assay.verdict import Status

_EXTRA_SECONDS = 3.0
_MOST_SHRINKING_STEPS = 12
_OTHER_DRAWS = 3


def check_other_sizes(checker: WorkloadChecker) -> None:
    """Unless the problem says otherwise, candidates may rely on its sizes, and a failure is a warning."""
    record, sizes = checker.record, _free_sizes(checker.oracle)
    if variable_sizes(checker.oracle):
        return None
    awkward = {name: size for name, size in changed(sizes, AWKWARD[0]).items() if size != sizes[name]}
    limit_time(checker)
    attempts = unequal(awkward), awkward, dict(list(awkward.items())[:1])  # some sizes may be tied
    for changes in {str(each): each for each in attempts if each}.values():
        try:
            fault = _fault_at(checker, changes, _usual_probe(checker.oracle))
        except SkipCase:
            continue
        if fault and fault.status is Status.TIMEOUT:  # it may be tuning or compiling itself again
            return record.note("other-sizes", "skipped", "it took too long")
        if fault:
            message = f"It fails with {describe_sizes(changes)}. {fault}"
            checker.context.findings.warn("fails-at-other-sizes", message)
        return record.note("other-sizes", "failed" if fault else "passed", describe_sizes(changes))
    return record.note("other-sizes", "skipped", "no size can vary by itself")


def check_size_zero(checker: WorkloadChecker) -> None:
    """For the first size that can vary, which is usually the batch's. A failure is a warning."""
    sizes = variable_sizes(checker.oracle) or _free_sizes(checker.oracle)
    for name, size in list(sizes.items())[:1]:
        changes: dict[str, Size] = {name: 0 if isinstance(size, int) else (0, *size[1:])}
        limit_time(checker)
        with suppress(SkipCase):
            if (fault := _fault_at(checker, changes, DEFAULT_INPUTS)) and fault.status is not Status.TIMEOUT:
                checker.context.findings.warn(
                    "fails-at-size-zero", f"It fails with {describe_sizes(changes)}. {fault}"
                )


def variable_sizes(oracle: Oracle) -> dict[str, Size]:
    sizes = _free_sizes(oracle)
    return {name: sizes[name] for name in oracle.context.program.variable_sizes() if name in sizes}


def check_variable_sizes(checker: WorkloadChecker) -> None:
    sizes, probe = variable_sizes(checker.oracle), _usual_probe(checker.oracle)
    tried: list[str] = []
    for change in AWKWARD:
        together = changed(sizes, change)
        # Axes may be tied to each other, so that only some can move.
        for changes in (together, *({name: size} for name, size in together.items() if len(together) > 1)):
            try:
                fault = _fault_at(checker, changes, probe)
            except SkipCase:
                continue
            if fault:
                checker.record.note("variable-sizes", "failed", describe_sizes(changes))
                fault.add_context(f"With {describe_sizes(changes)}, which the problem declares variable: ")
                raise fault
            tried.append(describe_sizes(changes))
            if changes is together:
                break
    if not tried:
        return checker.record.note("variable-sizes", "skipped", "the problem runs at no other size")
    return checker.record.note("variable-sizes", "passed", "; ".join(tried))


def check_other_draws(checker: WorkloadChecker) -> None:
    """Where the problem's shapes change from draw to draw, all other steps have held them still."""
    oracle, context = checker.oracle, checker.context
    if oracle.runner.source.shapes is None or oracle.workload.backward:
        return
    probes = [DEFAULT_INPUTS] * _OTHER_DRAWS + [each for each in INTEGER_PROBES if oracle.takes(each)]
    with checker.record.noting("other-draws") as scope:
        counted = 0
        for number, probe in enumerate(probes):
            shapes = ShapeSource(probe, context.seed("shapes", oracle.workload.id, number))
            with suppress(SkipCase):
                if fault := _fault_on(checker, functools.partial(oracle.with_shapes, shapes), DEFAULT_INPUTS):
                    fault.add_context(f"With the shapes of another draw, from {probe.description}: ")
                    raise fault
                counted += 1
        scope.skip_reason = "" if counted else "no other shapes came up"


@contextmanager
def shrinking_failures(checker: WorkloadChecker) -> Iterator[None]:
    try:
        yield
    except WorkerFault as fault:
        evidence = fault.evidence
        if evidence and evidence.index is not None and (smaller := _shrink(checker, evidence.probe)):
            case = {name: repr(size) for name, size in smaller.items()}
            fault.evidence = evidence.model_copy(update={"smaller_case": case})
        raise


def _shrink(checker: WorkloadChecker, probe_id: str) -> dict[str, Size]:
    probe = next(probe for probe in (DEFAULT_INPUTS, *STRICT_PROBES) if probe.id == probe_id)
    sizes = _free_sizes(checker.oracle)
    smallest: dict[str, Size] = {}
    checker.oracle.release()
    limit_time(checker)
    steps = [(name, divisor) for divisor in (64, 8, 2) for name in sizes][:_MOST_SHRINKING_STEPS]
    for name, divisor in steps:
        size = changed(sizes, functools.partial(_divided, divisor))[name]
        if size == sizes[name]:
            continue
        changes = {**smallest, name: size}
        try:
            # A kernel that is built for the published sizes fails here for another reason.
            if probe is not DEFAULT_INPUTS and _fault_at(checker, changes, DEFAULT_INPUTS):
                break
            fault = _fault_at(checker, changes, probe)
        except SkipCase:
            continue
        if fault and not (fault.evidence and fault.evidence.index is not None):
            break
        if fault:
            smallest, sizes[name] = changes, size
    return smallest


def _usual_probe(oracle: Oracle) -> Probe:
    return SIGNED if oracle.can_probe else DEFAULT_INPUTS


def _free_sizes(oracle: Oracle) -> dict[str, Size]:
    if oracle.facts.has_state or oracle.workload.backward:
        return {}
    return oracle.context.program.sizes(oracle.workload)


def limit_time(checker: WorkloadChecker) -> None:
    limit = checker.context.workers.candidate.time
    usual_s = max(limit.used_s, 0.0) / max(checker.record.calls_checked, 1)
    limit.allow(_EXTRA_SECONDS + min(usual_s, _EXTRA_SECONDS))


def _fault_at(original: WorkloadChecker, sizes: Mapping[str, Size], probe: Probe) -> WorkerFault | None:
    return _fault_on(original, functools.partial(original.oracle.with_sizes, sizes), probe)


def _fault_on(
    original: WorkloadChecker, open_oracle: Callable[[], Oracle], probe: Probe
) -> WorkerFault | None:
    try:
        checker = WorkloadChecker.of(open_oracle())
        try:
            if checker.record.inputs == original.record.inputs:
                raise SkipCase
            skip_reason, _ = checker.check_probe(probe)
        finally:
            checker.oracle.release()
    except WorkerFault as fault:
        if fault.role == "candidate" and fault.status is not Status.OUT_OF_MEMORY:
            return fault
        raise SkipCase from fault
    except Exception as error:  # the verdict stands, whatever goes wrong at sizes that nobody asked for
        raise SkipCase from error
    if skip_reason:
        raise SkipCase
    return None


def _divided(divisor: int, part: int) -> int:
    return max(part // divisor, min(part, 2))
