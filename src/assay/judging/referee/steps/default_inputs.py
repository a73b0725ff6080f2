"""The strict rules' first calls, on the problem's own inputs. They also show what its benchmark would say."""

from collections.abc import Sequence

from assay.checks.probes import DEFAULT_INPUTS, EDGES, SIGNED
from assay.formats.upstream import CheckResult
from assay.judging.referee.context import Court
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.steps.timing import LEAST_CALLS
from assay.judging.referee.steps.validate_problem import Health
from assay.judging.referee.workload_checker import Examiner
from assay.problem import Workload
from assay.verdict import Status

_CALLS, _CALLS_AMONG_MANY_WORKLOADS = 5, 3


def check(examiner: Examiner, found: Health) -> None:
    court = examiner.court
    refusal: WorkerFault | None = None
    opinions: list[CheckResult] = []
    calls_s: list[float] = []
    for _ in range(_CALLS if len(court.workloads) <= 2 else _CALLS_AMONG_MANY_WORKLOADS):
        expected = examiner.expected(examiner.next_draw(DEFAULT_INPUTS))
        try:
            actual = examiner.table.play(court.candidate)
        except WorkerFault as fault:
            # The source has no guard pages or such rules.
            _tell(examiner, None if fault.status in (Status.MEMORY_FAULT, Status.RULE_VIOLATION) else False)
            raise
        opinions.append(examiner.home_opinion(expected.outputs[0], actual.outputs[0]))
        try:
            if refusal is None:
                examiner.check(expected, actual)
        except WorkerFault as fault:
            refusal = fault
        if refusal and any(opinion.error for opinion in opinions):
            break
        calls_s.append(actual.wall_ns / 1e9)
        if refusal is None:
            court.give_up_if_too_slow(calls_s, LEAST_CALLS)
    objections = [opinion.error for opinion in opinions if opinion.error]
    # There, random numbers differ between the sides.
    _tell(examiner, None if found.has_dropout or examiner.is_random else not objections)
    if refusal:
        raise _plainer(examiner, refusal)
    if objections and court.home.checker_scope == "values":
        if len(objections) == len(opinions):
            raise examiner.refusal(objections[0])
        court.warn("checker-is-marginal", f"On some draws the answer is right, and yet: {objections[0]}")


def ask_home(court: Court, workloads: Sequence[Workload]) -> None:
    """After a refusal: would the home benchmark have passed the workloads that were not reached?"""
    for workload in (workload for workload in workloads if not workload.backward):
        if court.findings.passes_source_rules is False or None in court.findings.passes_at_home.values():
            return
        try:
            examiner = Examiner(court, workload)
            expected = examiner.expected(examiner.next_draw(DEFAULT_INPUTS))
            opinion = examiner.home_opinion(
                expected.outputs[0], examiner.table.play(court.candidate).outputs[0]
            )
        except Exception:  # noqa: BLE001 - the verdict stands, and this stays unknown
            return
        _tell(examiner, not opinion.error)
        examiner.table.release()


def _tell(examiner: Examiner, passes: bool | None) -> None:
    if not examiner.workload.backward:
        examiner.court.note_home_verdict(examiner.workload, passes)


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
