"""Checks that need another instance of the model, or an instrumented call."""

from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.judging.protocol.orders import ModelInit
from assay.judging.referee.call_runner import Played
from assay.judging.referee.context import Court
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.workload_checker import Examiner
from assay.verdict import Kernel, OwnKernels, Status


def check_parameters(examiner: Examiner, probe: Probe) -> bool:
    """A scale of 1 and a shift of 0 can be ignored unnoticed. Returns whether the instances were replaced."""
    court = examiner.court
    if not court.instance(court.reference).constants or examiner.has_state:
        return False
    if excuse := why_parameters_stay(court):
        message = (
            "The candidate makes its constant parameters in another way, so other values were not tried."
        )
        court.warn("parameters-not-probed", message)
        examiner.note("parameters", "skipped", excuse)
        return False
    recipe = with_moved_parameters(court)
    examiner.use(recipe)
    for side in (court.reference, court.candidate):
        court.construct(side, recipe)
    examiner.circumstance = ", with the parameters moved off their initial constants"
    try:
        excuse, _ = examiner.examine(probe)
    except WorkerFault:
        examiner.note("parameters", "failed")
        raise
    examiner.circumstance = ""
    examiner.note("parameters", "skipped" if excuse else "passed", excuse)
    return True


def why_parameters_stay(court: Court) -> str:
    if not (constants := court.instance(court.reference).constants):
        return "no parameter starts as a constant"
    reached = court.instance(court.candidate).constants == constants
    return "" if reached else "the change would not reach the candidate"


def with_moved_parameters(court: Court) -> ModelInit:
    return court.recipe.model_copy(update={"parameter_seed": court.seed("parameters")})


def check_memory(examiner: Examiner, probe: Probe) -> None:
    examiner.circumstance = ", with fresh allocations filled with NaN"
    try:
        excuse, _ = examine_guarded(examiner, probe)
    except WorkerFault:
        examiner.note("memory", "failed")
        raise
    examiner.circumstance = ""
    examiner.note("memory", "skipped" if excuse else "passed", excuse)


def examine_guarded(examiner: Examiner, probe: Probe) -> tuple[str, Played | None]:
    try:
        excuse, turn = examiner.examine(probe, "guarded")
    except WorkerFault as fault:
        if (
            fault.fatal
            or fault.role != "candidate"
            or fault.status in (Status.WRONG_ANSWER, Status.MEMORY_FAULT)
        ):
            raise
        excuse, turn = f"the candidate does not run with guarded allocations ({fault})", None
        examiner.court.warn("memory-not-checked", f"Allocations were not checked: {excuse}.")
    if turn and turn.reply.breaches:
        raise WorkerFault("candidate", Status.MEMORY_FAULT, f"It writes {turn.reply.breaches[0]}.")
    return excuse, turn


def check_own_kernels(examiner: Examiner) -> None:
    court = examiner.court
    required = court.options.require_own_kernels
    if required is None or court.findings.own_kernels:
        return
    _, turn = examiner.examine(DEFAULT_INPUTS, "profiled")
    activities = turn.reply.activities if turn else ()
    total_ns = sum(activity.time_ns for activity in activities)
    share = sum(activity.time_ns for activity in activities if activity.own) / total_ns if activities else 0.0
    kernels = tuple(
        Kernel(id=activity.name, own=activity.own, time_ns=activity.time_ns) for activity in activities
    )
    court.findings.own_kernels = OwnKernels(share=share, kernels=kernels)
    examiner.note("own-kernels", "passed" if share >= required else "failed")
    if share < required:
        reason = f"Its own kernels take {share:.0%} of the time, and {required:.0%} is required."
        raise WorkerFault("candidate", Status.RULE_VIOLATION, reason)
