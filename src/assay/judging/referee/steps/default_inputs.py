"""The first calls, on the problem's own inputs. They also show what the upstream benchmark would say."""

from collections.abc import Sequence
from dataclasses import replace

from assay.checks.probes import DEFAULT_INPUTS, EDGES, SIGNED
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.reference.oracle import Oracle
from assay.judging.referee.timing.measurement import LEAST_CALLS
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.problem import Workload
from assay.verdict import Status

_CALLS, _FEWER_CALLS = 5, 3
_STALE_ADDRESS = (
    "It is right only until an input moves to another address, so it keeps a pointer from an earlier call."
)


def check(checker: WorkloadChecker) -> None:
    context, oracle = checker.context, checker.oracle
    refusal: WorkerFault | None = None
    upstream_errors: list[str] = []
    calls_s: list[float] = []
    calls = _CALLS if len(context.workloads) <= 2 else _FEWER_CALLS
    measuring = replace(checker, meter=context.findings.accuracy)
    in_place = replace(checker, circumstance=", written over those of the previous call")
    for each in (measuring, *[checker] * (calls - 2), in_place):
        if each is checker and len(calls_s) >= _FEWER_CALLS - 1 and oracle.has_costly_calls:
            oracle.skip_sample()
            continue
        if each is in_place:  # a candidate may skip work for as long as an address stays the same
            oracle.runner.candidate_turns -= 1
        expected = oracle.expected(oracle.next_sample(DEFAULT_INPUTS))
        try:
            actual = checker.call_candidate()
        except WorkerFault as fault:
            # Upstream has no guard pages or such rules.
            is_unknown = fault.status in (Status.MEMORY_FAULT, Status.RULE_VIOLATION)
            context.findings.note_upstream(oracle.workload, None if is_unknown else False)
            raise
        upstream_errors.append(checker.check_upstream(expected.outputs[0], actual.outputs[0]).error)
        try:
            if refusal is None:
                each.check_alone(expected, actual)
        except WorkerFault as fault:
            refusal = fault
        if refusal and any(upstream_errors):
            break
        calls_s.append(actual.wall_ns / 1e9)
        if refusal is None:
            context.give_up_if_too_slow(calls_s, LEAST_CALLS)
    error = next(filter(None, upstream_errors), "")
    # Upstream gives the two sides different random numbers.
    is_unknown = oracle.facts.has_dropout or oracle.facts.is_random or context.upstream.ignores_order
    context.findings.note_upstream(oracle.workload, None if is_unknown else not error)
    if refusal:
        raise _clearer(checker, _with_stale_address(checker, refusal))
    # What a stated tolerance admits is admitted only as far as it meets that tolerance.
    is_bound = context.upstream.binds_tolerance or oracle.arithmetic.in_force
    if error and (
        checker.custom.scope == "values" or (is_bound and not is_unknown and not _is_overridden(checker))
    ):
        if all(upstream_errors):
            raise checker.refusal(error)
        context.findings.warn("checker-is-marginal", f"On some inputs the answer is right, and yet: {error}")


def _is_overridden(checker: WorkloadChecker) -> bool:
    """By the user's own options, or by outputs that may differ in ways that no tolerance knows of."""
    tolerances, facts = checker.oracle.tolerances, checker.oracle.facts
    is_given = tolerances.allowed or tolerances.rtol is not None or tolerances.atol is not None
    return bool(
        is_given or facts.traits.selects or not all(each.element.is_floating_point for each in facts.outputs)
    )


def check_remaining_upstream(context: EvalContext, workloads: Sequence[Workload]) -> None:
    """After a refusal: would the upstream benchmark have passed the workloads that were not reached?"""
    findings = context.findings
    for workload in (workload for workload in workloads if not workload.backward):
        if findings.passes_source_rules is False or None in findings.passes_upstream.values():
            return
        try:
            context.construct_models(context.model_init(workload))
            oracle = Oracle.open(context, workload)
            checker, expected = (
                WorkloadChecker.of(oracle),
                oracle.expected(oracle.next_sample(DEFAULT_INPUTS)),
            )
            result = checker.check_upstream(expected.outputs[0], checker.call_candidate().outputs[0])
        except Exception:  # noqa: BLE001 - the verdict stands, and this stays unknown
            return
        findings.note_upstream(workload, not result.error)
        oracle.release()


def _with_stale_address(checker: WorkloadChecker, refusal: WorkerFault) -> WorkerFault:
    """Names the cause, if the answer is right exactly while the inputs lie where they first did."""
    if not refusal.evidence or refusal.evidence.call < 2 or checker.oracle.facts.has_state:
        return refusal
    quiet = replace(checker, record=checker.oracle.new_record(), explains=False)

    def passes_at(turn: int) -> bool:
        checker.oracle.runner.candidate_turns = turn
        try:
            quiet.check_probe(DEFAULT_INPUTS)
        except WorkerFault as fault:
            if fault.status is not Status.WRONG_ANSWER:
                raise
            return False
        return True

    try:
        passes_at(0)  # it may be using the previous call's address
        if not (passes_at(0) and passes_at(0)) or all(map(passes_at, range(1, refusal.evidence.call))):
            return refusal
    except WorkerFault:
        return refusal
    evidence = refusal.evidence.model_copy(
        update={"pattern": f"{refusal.evidence.pattern} {_STALE_ADDRESS}".strip()}
    )
    return WorkerFault(refusal.status, f"{refusal} {_STALE_ADDRESS}", evidence=evidence)


def _clearer(checker: WorkloadChecker, refusal: WorkerFault) -> WorkerFault:
    """On inputs that are all alike, a fault of logic can look like a lack of precision."""
    looks_small = refusal.evidence and refusal.evidence.kind == "imprecise"
    can_probe = checker.oracle.can_probe and not checker.oracle.facts.has_state
    for probe in (SIGNED, EDGES) if looks_small and can_probe else ():
        try:
            checker.check_probe(probe)
        except WorkerFault as fault:
            if fault.fatal or (fault.evidence and fault.evidence.kind != "imprecise"):
                return fault
    return refusal
