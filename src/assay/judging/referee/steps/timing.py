"""Times the candidate and the baseline in alternation. Every timed call has fresh inputs and is checked."""

import itertools
import math
import random
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from assay.checks.probes import DEFAULT_INPUTS, OUTLIERS, SIGNED, Probe
from assay.errors import ProblemError
from assay.formats.upstream import UpstreamTiming
from assay.judging.referee.call_runner import CallResult, TurnTimer, differing, untimed
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.worker_handle import WorkerHandle
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.timing import scoring
from assay.timing.estimates import trimmed_mean
from assay.timing.scoring import Samples, Score
from assay.timing.stopping import LEAST_ROUNDS, Stop, StoppingRule
from assay.timing.time_slices import GapSample
from assay.timing.timer import Timer, WallTimer
from assay.verdict import Status, Timing

if TYPE_CHECKING:
    from assay.timing.device_timer import DeviceTimer

LEAST_CALLS = 20
_LONG_ROUND_NS = 8e6
_LONGEST_ROUND_NS = 100e6
_MOST_OUTPUT_BYTES = 512 << 20
_RECALIBRATE_EVERY = 6
_ENOUGH_CALL_ROUNDS = 5
_NOISY_MARGIN = 0.05
_CALIBRATIONS = 3
_LEAST_PATIENCE_S, _PATIENCE_WITH_CO_TENANTS_S = 0.2, 12.0


def measure(checker: WorkloadChecker, fair_probes: Sequence[Probe]) -> None:
    context, facts = checker.context, checker.oracle.facts
    mix = [probe for probe in (SIGNED, SIGNED, OUTLIERS) if probe in fair_probes]
    if facts.is_constant_on_default_inputs and fair_probes:  # there, a remembered answer would pass
        mix = mix or list(fair_probes)
    else:
        mix = [DEFAULT_INPUTS, DEFAULT_INPUTS, *mix]
    with context.stages.stage("warm-up"):
        _make_slow_calls_ahead(checker, mix)
        _warm_up(checker)
    with (
        context.stages.stage("timing", "Timing"),
        context.sharing.exclusive(),
        checker.record.noting("timed-calls"),
    ):
        _Measurement(checker, mix, *_choose_timers(context)).run()


def _make_slow_calls_ahead(checker: WorkloadChecker, mix: Sequence[Probe]) -> None:
    """Otherwise timing would make up the number of checked calls, while co-tenants wait."""
    if checker.oracle.facts.call_s * 1e9 > _LONGEST_ROUND_NS and checker.context.sharing.is_contended():
        missing = LEAST_CALLS - 2 * LEAST_ROUNDS - checker.record.calls_checked
        for probe in itertools.islice(itertools.cycle(mix), max(missing, 0)):
            checker.check_probe(probe)


def _warm_up(checker: WorkloadChecker) -> None:
    """Loads the baseline's kernels and those of calibration, while co-tenants can still use the GPU."""
    context, workers = checker.context, checker.context.workers
    if workers.baseline is not workers.reference and not checker.oracle.facts.has_state:
        context.stages.announce("Warming the baseline up")
        workers.baseline.await_model()
        for _ in range(2):
            checker.oracle.runner.call(workers.baseline)
    workers.baseline.await_model()
    if context.target.device.type == "cuda":
        from assay.timing.watcher import shared_watcher

        shared_watcher()
        context.target.flush_cache()
        workers.reference.run_calibration("kernels", 1)


def _choose_timers(context: EvalContext) -> tuple[Timer, "DeviceTimer | None"]:
    """For call time, and for device time where that can be seen."""
    if context.target.device.type != "cuda":
        return WallTimer(context.target), None
    from assay.timing.device_timer import DeviceTimer, fence

    if not context.retry.gpu_is_shared:
        timer, sharing = DeviceTimer(context.target, context.workers.reference), context.sharing
        # A co-tenant that was stopped in the middle of a call may have a long kernel yet to finish.
        patience_s = max(_LEAST_PATIENCE_S, _PATIENCE_WITH_CO_TENANTS_S - sharing.last_wait_s)
        if sharing.is_contended() and not timer.is_quiet_within(patience_s):
            sharing.retry_if_contended()
        if any(timer.calibrate() for _ in range(_CALIBRATIONS)):
            return timer, timer
        sharing.retry_if_contended()
    message = "Device time cannot be seen on this GPU, which is busy or under MPS. Call time is used."
    context.findings.warn("no-device-clock", message)
    return WallTimer(context.target, fence), None


class _Measurement:
    """A round is one turn of each side. It samples device time, if the watcher runs, or else call time."""

    def __init__(
        self, checker: WorkloadChecker, mix: Sequence[Probe], timer: Timer, device_timer: "DeviceTimer | None"
    ) -> None:
        self._checker, self._oracle, self._context = checker, checker.oracle, checker.context
        self._mix = mix
        self._timer = timer
        self._device_timer = device_timer
        purpose = self._oracle.workload.id, self._context.candidate_hash
        self._probe_chooser = random.Random(self._context.seed("mix", *purpose))
        self._round_chooser = random.Random(self._context.seed("rounds", *purpose))
        self._candidate = self._context.workers.candidate
        self._sides = (self._candidate, self._context.workers.baseline)
        self._gaps: dict[WorkerHandle, list[GapSample]] = {side: [] for side in self._sides}
        self._calls_ns: dict[WorkerHandle, list[float]] = {side: [] for side in self._sides}
        self._empty_ns: list[float] = []
        self._calls_per_round = 1

    def run(self) -> None:
        timed = sum(workload.timed for workload in self._context.workloads)
        rule = StoppingRule(self._context.spec.options.time_budget / timed)
        start, rounds = time.monotonic(), 0
        self._calls_per_round = self._choose_calls_per_round(self._timed_round(watched=False))
        if self._calls_per_round > 1:
            self._forget_samples()
        score: Score | None = None
        stop: Stop | None = None
        while score is None or stop is None:
            self._timed_round(watched=self._next_is_watched(score))
            if rounds % _RECALIBRATE_EVERY == 0 or len(self._empty_ns) < LEAST_ROUNDS:
                self._recalibrate()
            rounds += 1
            score = self._score() if self._has_enough() else None
            if score:
                # More precision is never worth a timeout.
                has_time = self._candidate.time.used_s < 0.7 * self._candidate.time.limit_s
                stop = rule.decide(
                    rounds=len(self._gaps[self._candidate]) + len(self._calls_ns[self._candidate]),
                    relative_margin=score.relative_margin,
                    lasting_margin=score.lasting_margin,
                    elapsed_s=time.monotonic() - start if has_time else math.inf,
                )
        self._conclude(score, stop)

    def _choose_calls_per_round(self, turns: Sequence[CallResult]) -> int:
        """Waking a worker takes a few hundred microseconds, which several calls must share."""
        walls = [turn.wall_ns for turn in turns]
        output_bytes = sum(tensor.nbytes for tensor in turns[-1].outputs[0].values())
        wanted = min(
            _LONG_ROUND_NS / min(walls),
            _LONGEST_ROUND_NS / max(walls),
            _MOST_OUTPUT_BYTES / (output_bytes + 1),
        )
        calls = max(1, min(self._oracle.runner.most_calls, round(wanted)))
        # A model that reuses its output buffer has overwritten all answers but the last.
        return calls if calls == 1 or not any(turn.reuses_buffers for turn in self._round(calls, {})) else 1

    def _next_is_watched(self, score: Score | None) -> bool:
        if self._device_timer is None:
            return False
        watched, unwatched = len(self._gaps[self._candidate]), len(self._calls_ns[self._candidate])
        if score is None and (watched < LEAST_ROUNDS) != (unwatched < LEAST_ROUNDS):
            return watched < LEAST_ROUNDS
        needs_call_time = unwatched < _ENOUGH_CALL_ROUNDS or (score is not None and score.host_bound)
        return self._round_chooser.random() > (0.4 if needs_call_time else 0.03)

    def _timed_round(self, *, watched: bool) -> list[CallResult]:
        calls = 1 if watched else self._calls_per_round

        def timer(side: WorkerHandle) -> TurnTimer:
            trusted = side.role != "candidate"
            if watched and (device_timer := self._device_timer):
                return lambda turn: self._gaps[side].append(device_timer.watch(turn, trusted=trusted))
            return lambda turn: self._calls_ns[side].append(
                self._timer.call_ns(turn, trusted=trusted) / calls
            )

        return self._round(calls, {side: timer(side) for side in self._sides})

    def _round(self, calls: int, timers: dict[WorkerHandle, TurnTimer]) -> list[CallResult]:
        """The candidate goes first, so the answer does not exist while it runs."""
        oracle, workers = self._oracle, self._context.workers
        oracle.set_inputs([oracle.next_sample(self._probe_chooser.choice(self._mix)) for _ in range(calls)])

        def call(side: WorkerHandle) -> CallResult:
            return oracle.runner.call(side, timer=timers.get(side, untimed))

        actual = call(workers.candidate)
        if self._device_timer and not timers:
            self._device_timer.await_quiet()
        # Copy engines run unseen, and can also hold back a kernel until the watcher has left.
        finished = actual.fingerprints() if timers and self._device_timer else []
        baseline = call(workers.baseline)
        expected = baseline if workers.baseline is workers.reference else call(workers.reference)
        if finished and differing(finished, actual.fingerprints()):
            raise WorkerFault(Status.RULE_VIOLATION, "Its output changes after the call has ended.")
        first = calls - 1 if not timers and (actual.reuses_buffers or expected.reuses_buffers) else 0
        if undecided := self._checker.check(expected, actual, first=first):
            self._give_up_on(undecided)
        return [actual, baseline, expected]

    def _give_up_on(self, probes: set[Probe]) -> None:
        """A call that could not be checked must not be scored, so timing starts again without its kind."""
        self._mix = [probe for probe in self._mix if probe not in probes]
        if not self._mix:
            raise ProblemError("The reference's own rounding errors are too large to tell right from wrong.")
        self._forget_samples()

    def _forget_samples(self) -> None:
        for side in self._sides:
            self._gaps[side].clear()
            self._calls_ns[side].clear()

    def _recalibrate(self) -> None:
        """Measures what is subtracted: on the baseline, and between the timed rounds."""
        context, calls, device_timer = self._context, self._calls_per_round, self._device_timer
        if device_timer is None or len(self._empty_ns) < LEAST_ROUNDS:
            self._oracle.runner.call_nothing(
                context.workers.baseline,
                calls,
                lambda turn: self._empty_ns.append(self._timer.call_ns(turn, trusted=True) / calls),
            )
        if device_timer and not (device_timer.recalibrate() or device_timer.recalibrate()):
            context.sharing.retry_if_contended()
            context.findings.warn("gpu-disturbed", "Another process ran kernels on the GPU during timing.")
        for note in context.target.disturbances():
            context.findings.warn(note.id, note.message)

    def _has_enough(self) -> bool:
        kinds = (self._calls_ns, self._gaps) if self._device_timer else (self._calls_ns,)
        sampled = all(len(samples[self._candidate]) >= LEAST_ROUNDS for samples in kinds)
        sampled &= not self._checker.random_outputs.is_suspicious
        return sampled and self._checker.record.calls_checked >= LEAST_CALLS

    def _score(self) -> Score:
        overhead_ns = trimmed_mean(self._empty_ns).value
        if self._device_timer is None:
            candidate, baseline = (Samples(call=self._calls_ns[side]) for side in self._sides)
            return scoring.by_call_time(candidate, baseline, overhead_ns)
        costs = self._device_timer.costs
        candidate, baseline = (
            Samples(costs.device_ns(self._gaps[side]), self._calls_ns[side]) for side in self._sides
        )
        return scoring.by_device_time(candidate, baseline, overhead_ns, costs.first.margin)

    def _conclude(self, score: Score, stop: Stop) -> None:
        findings, record = self._context.findings, self._checker.record
        record.speedup = score.speedup
        record.timing = Timing(
            candidate=score.candidate,
            baseline=score.baseline,
            stop=stop,
            calls_per_round=self._calls_per_round,
            round_overhead_ns=trimmed_mean(self._empty_ns).value,
            switch_ns=self._device_timer.costs.first.value if self._device_timer else None,
        )
        sides = (
            UpstreamTiming([each.scored_ns], each.scored_ns) for each in (score.candidate, score.baseline)
        )
        record.figures |= self._context.upstream.figures(self._oracle.workload, *sides)
        if score.relative_margin > max(_NOISY_MARGIN, score.lasting_margin):
            spread = f"±{score.relative_margin:.0%}"
            message = f"The timing is uncertain by {spread}. A larger --time-budget narrows it."
            findings.warn("noisy-clock", message)
        if (device_ns := score.candidate.device_ns) and score.candidate.scored_ns > device_ns:
            extra_us = (score.candidate.scored_ns - device_ns) / 1000
            message = f"{extra_us:,.1f} µs of host time beyond the baseline's are charged to each call."
            findings.warn("host-time-charged", message)
