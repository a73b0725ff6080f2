"""Prepares a workload's timing while the device is still shared, and concludes it."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from assay.checks.probes import DEFAULT_INPUTS, OUTLIERS, SIGNED, Probe
from assay.formats.upstream import UpstreamTiming
from assay.judging.referee.context import EvalContext
from assay.judging.referee.device_sharing import DeviceSharing
from assay.judging.referee.timing import roof
from assay.judging.referee.timing.measurement import Measurement
from assay.judging.referee.timing.methods import GatedTurn, NotGated
from assay.judging.referee.timing.rival import Rival
from assay.judging.referee.timing.rounds import Rounds
from assay.judging.referee.worker_handle import WorkerHandle
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.targets.target import Target
from assay.timing.stopping import FAR_SLOWER
from assay.timing.timer import QueuedCall, Timer, WallTimer
from assay.verdict import Timing

if TYPE_CHECKING:
    from assay.timing.device_timer import DeviceTimer

_CALIBRATIONS = 3
_FAR_SLOWER_FACTOR = 5
_QUICK_CALL_NS = 5e6
_FIRST_PATIENCE_S, _PATIENCE_WITH_CO_TENANTS_S = 1.5, 10.0
_LONGEST_GATED_S = 0.25  # beside that the host's time is nothing, or the launches would fill the queue
_GATE_PATIENCES = ((1.5, 0.03), (4, 0.15))  # in calls, and seconds more


def measure(checker: WorkloadChecker, fair_probes: Sequence[Probe]) -> None:
    context, facts = checker.context, checker.oracle.facts
    mix = [probe for probe in (SIGNED, SIGNED, OUTLIERS) if probe in fair_probes]
    if facts.is_constant_on_default_inputs and fair_probes:  # there, a remembered answer would pass
        mix = mix or list(fair_probes)
    else:
        mix = [DEFAULT_INPUTS, DEFAULT_INPUTS, *mix]
    rival = Rival(checker.oracle) if context.spec.has_rival else None
    rounds = Rounds(checker, mix, rival)
    with checker.record.noting("timed-calls"):
        with context.stages.stage("warm-up"):
            _warm_up(checker, rival)
        by_call_time = _is_far_slower(checker)
        timing, is_implausible = _time(checker, rounds, by_call_time=by_call_time)
        least_ns = max(timing.baseline.scored_ns / FAR_SLOWER, _QUICK_CALL_NS)
        if by_call_time and timing.candidate.scored_ns < least_ns:  # it may have chosen its clock
            timing, is_implausible = _time(checker, rounds, by_call_time=False)
    _conclude(checker, timing)
    if is_implausible:
        with context.stages.stage("probes"):
            roof.check_harder(checker, fair_probes)


def _is_far_slower(checker: WorkloadChecker) -> bool:
    """Device time would then cost three times the calls' own, while all co-tenants wait."""
    oracle, baseline = checker.oracle, checker.context.workers.baseline
    if checker.context.target.device.type != "cuda" or not oracle.has_slow_candidate:
        return False
    walls_ns = oracle.runner.least_wall_ns
    return walls_ns["candidate"] > _FAR_SLOWER_FACTOR * walls_ns.get(baseline.role, oracle.facts.call_s * 1e9)


def _time(checker: WorkloadChecker, rounds: Rounds, *, by_call_time: bool) -> tuple[Timing, bool]:
    """Also returns whether the time is too short to be believed without more checks."""
    context = checker.context
    with context.stages.stage("warm-up"):
        gated = set() if by_call_time else _sides_behind_the_gate(checker, rounds)
    with context.stages.stage("timing", "Timing"), context.sharing.exclusive():
        timer, device_timer = _choose_timers(context)
        rounds.await_quiet = device_timer.await_quiet if device_timer else None
        limit = roof.limit(checker, checker.oracle.facts.work)
        measurement = Measurement(checker, rounds, gated, timer, None if by_call_time else device_timer)
        timing = measurement.run(roof.least_ns(limit))
        rounds.await_quiet = None
        return timing, roof.record(checker, limit, timing)


def _warm_up(checker: WorkloadChecker, rival: Rival | None) -> None:
    """Loads the baseline's kernels and those of calibration, while co-tenants can still use the GPU."""
    context, workers = checker.context, checker.context.workers
    if workers.baseline is not workers.reference:
        context.stages.announce("Warming the baseline up")
    workers.baseline.await_model()
    if rival:
        rival.warm_up()
    elif workers.baseline is not workers.reference and not checker.oracle.facts.has_state:
        for _ in range(2):
            checker.oracle.runner.call(workers.baseline)
    if context.target.device.type == "cuda":
        from assay.timing.watcher import shared_watcher

        shared_watcher()
        context.target.flush_cache()
        workers.reference.run_calibration("kernels", 1)


def _sides_behind_the_gate(checker: WorkloadChecker, rounds: Rounds) -> set[WorkerHandle]:
    """A model with state is left out: a call that fails at the gate would put the sides out of step."""
    context, oracle = checker.context, checker.oracle
    if context.target.device.type != "cuda" or context.retry.gpu_is_shared or oracle.facts.has_state:
        return set()
    if not oracle.runner.make_inputs_private():
        return set()
    sides = context.workers.candidate, context.workers.baseline
    return {side for side in sides if _passes_the_gate(checker, rounds, side)}


def _passes_the_gate(checker: WorkloadChecker, rounds: Rounds, side: WorkerHandle) -> bool:
    context, runner = checker.context, checker.oracle.runner
    if side.role not in runner.least_wall_ns:  # its answers have all come from the cache
        runner.call(side)
    if (call_s := runner.least_wall_ns[side.role] / 1e9) > _LONGEST_GATED_S:
        return False
    waiting, run = context.findings.waits_for_device, functools.partial(_let_through, context.target)
    for calls, seconds in _GATE_PATIENCES[: 1 if side.role in waiting else None]:
        try:
            rounds.try_gate(side, GatedTurn(runner, context.target, run, calls * call_s + seconds))
        except NotGated as failure:
            if not failure.may_be_chance:
                return False
        else:
            return True
    waiting.add(side.role)
    return False


def _let_through(target: Target, call: QueuedCall) -> bool:
    call.write_inputs()
    target.synchronize()
    return call.gate.let_through(call.timeout_s)


def _choose_timers(context: EvalContext) -> tuple[Timer, "DeviceTimer | None"]:
    """For call time, and for device time where that can be seen."""
    if context.target.device.type != "cuda":
        return WallTimer(context.target, context.threads), None
    from assay.timing.device_timer import DeviceTimer, fence

    if not context.retry.gpu_is_shared:
        timer, sharing = DeviceTimer(context.target, context.workers.reference), context.sharing
        # A co-tenant that was stopped in the middle of a call may have a long kernel yet to finish.
        if sharing.is_contended() and not _becomes_quiet(timer, sharing):
            sharing.retry_if_contended()
        if any(timer.calibrate() for _ in range(_CALIBRATIONS)):
            return timer, timer
        sharing.retry_if_contended()
    message = "Device time cannot be seen on this GPU, which is busy or under MPS. Call time is used."
    context.findings.warn("no-device-clock", message)
    return WallTimer(context.target, 1, fence), None


def _becomes_quiet(timer: "DeviceTimer", sharing: DeviceSharing) -> bool:
    if timer.is_quiet_within(_FIRST_PATIENCE_S):
        return True
    sharing.step_aside()
    return timer.is_quiet_within(_PATIENCE_WITH_CO_TENANTS_S)


def _conclude(checker: WorkloadChecker, timing: Timing) -> None:
    context, own = checker.context, timing.candidate
    sides = (UpstreamTiming([each.scored_ns], each.scored_ns) for each in (own, timing.baseline))
    checker.record.figures |= context.upstream.figures(checker.oracle.workload, *sides)
    if own.device_ns and own.scored_ns > own.device_ns and not own.gated:
        message = (
            f"It cannot be timed behind the gate, as when it waits for the GPU, so each call is charged "
            f"{(own.scored_ns - own.device_ns) / 1000:,.1f} µs of host time."
        )
        context.findings.warn("host-time-charged", message)
