"""Times the candidate and the baseline in alternation. Every timed call has fresh inputs and is checked."""

import math
import random
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from assay.checks.probes import Probe
from assay.errors import ProblemError
from assay.formats.upstream import UpstreamTiming
from assay.judging.referee.call_runner import Played, TimedCall, differing
from assay.judging.referee.context import Court
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.worker_handle import Side
from assay.judging.referee.workload_checker import Examiner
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
_UPKEEP_EVERY = 6
_ENOUGH_CALL_ROUNDS = 5
_NOISY_MARGIN = 0.05
_CALIBRATIONS = 3
_LEAST_PATIENCE_S, _PATIENCE_WITH_NEIGHBOURS_S = 0.2, 12.0


def prepare_stopwatch(court: Court) -> None:
    """Loads the kernels that calibration needs, while other verdicts can still use the GPU."""
    if court.target.device.type == "cuda":
        from assay.timing.watcher import shared_watcher

        shared_watcher()
        court.target.flush_cache()
        court.reference.run_calibration("kernels", 1)


def choose_stopwatch(court: Court) -> tuple[Timer, "DeviceTimer | None"]:
    """For call time, and for device time where that can be seen."""
    if court.target.device.type != "cuda":
        return WallTimer(court.target), None
    from assay.timing.device_timer import DeviceTimer, fence

    if not court.job.lessons.gpu_is_shared:
        stopwatch = DeviceTimer(court.target, court.reference)
        # A neighbour that was stopped in the middle of a call may have a long kernel yet to finish.
        patience_s = max(_LEAST_PATIENCE_S, _PATIENCE_WITH_NEIGHBOURS_S - court.manners.last_wait_s)
        if court.manners.is_crowded() and not stopwatch.is_quiet_within(patience_s):
            court.doubt_company()
        if any(stopwatch.calibrate() for _ in range(_CALIBRATIONS)):
            return stopwatch, stopwatch
        court.doubt_company()
    court.warn(
        "no-device-clock",
        "Device time cannot be seen on this GPU, which is busy or under MPS. Call time is used.",
    )
    return WallTimer(court.target, fence), None


class Measurement:
    def __init__(
        self,
        examiner: Examiner,
        mix: Sequence[Probe],
        stopwatch: Timer,
        watcher: "DeviceTimer | None",
    ) -> None:
        self._examiner = examiner
        self._court = examiner.court
        self._mix = mix
        self._stopwatch = stopwatch
        self._watcher = watcher
        purpose = examiner.workload.id, self._court.candidate_hash
        self._probe_chooser = random.Random(self._court.seed("mix", *purpose))
        self._round_chooser = random.Random(self._court.seed("rounds", *purpose))
        self._sides = (self._court.candidate, self._court.baseline)
        self._watches: dict[Side, list[GapSample]] = {side: [] for side in self._sides}
        self._calls_ns: dict[Side, list[float]] = {side: [] for side in self._sides}
        self._empty_ns: list[float] = []
        self._calls_per_round = 1

    def run(self) -> None:
        timed = sum(workload.timed for workload in self._court.workloads)
        rule = StoppingRule(self._court.options.time_budget_s / timed)
        start, rounds = time.monotonic(), 0
        self._calls_per_round = self._choose_calls_per_round(self._timed_round(watched=False))
        if self._calls_per_round > 1:
            self._forget_samples()
        score: Score | None = None
        stop: Stop | None = None
        while score is None or stop is None:
            self._timed_round(watched=self._next_is_watched(score))
            if rounds % _UPKEEP_EVERY == 0 or len(self._empty_ns) < LEAST_ROUNDS:
                self._upkeep()
            rounds += 1
            score = self._score() if self._has_enough() else None
            if score:
                elapsed_s = time.monotonic() - start if self._candidate_has_time() else math.inf
                stop = rule.decide(
                    rounds=self._sampled_rounds(),
                    relative_margin=score.relative_margin,
                    lasting_margin=score.lasting_margin,
                    elapsed_s=elapsed_s,
                )
        self._conclude(score, stop)

    def _choose_calls_per_round(self, turns: Sequence[Played]) -> int:
        """Waking a worker takes a few hundred microseconds, which several calls must share."""
        walls = [turn.wall_ns for turn in turns]
        output_bytes = sum(tensor.nbytes for tensor in turns[-1].outputs[0].values())
        wanted = min(
            _LONG_ROUND_NS / min(walls),
            _LONGEST_ROUND_NS / max(walls),
            _MOST_OUTPUT_BYTES / (output_bytes + 1),
        )
        calls = max(1, min(self._examiner.table.most_calls, round(wanted)))
        # A model that reuses its output buffer has overwritten all answers but the last.
        return calls if calls == 1 or not any(turn.reuses_buffers for turn in self._round(calls, {})) else 1

    def _next_is_watched(self, score: Score | None) -> bool:
        if self._watcher is None:
            return False
        watched, unwatched = (
            len(samples[self._court.candidate]) for samples in (self._watches, self._calls_ns)
        )
        if score is None and (watched < LEAST_ROUNDS) != (unwatched < LEAST_ROUNDS):
            return watched < LEAST_ROUNDS
        needs_call_time = unwatched < _ENOUGH_CALL_ROUNDS or (score is not None and score.host_bound)
        return self._round_chooser.random() > (0.4 if needs_call_time else 0.03)

    def _timed_round(self, *, watched: bool) -> list[Played]:
        calls = 1 if watched else self._calls_per_round

        def timer(side: Side) -> TimedCall:
            trusted = side.role != "candidate"
            if watched and (watcher := self._watcher):
                return lambda turn: self._watches[side].append(watcher.watch(turn, trusted=trusted))
            return lambda turn: self._calls_ns[side].append(
                self._stopwatch.call_ns(turn, trusted=trusted) / calls
            )

        return self._round(calls, {side: timer(side) for side in self._sides})

    def _round(self, calls: int, timers: dict[Side, TimedCall]) -> list[Played]:
        """The candidate goes first, so the answer does not exist while it runs."""
        court, examiner = self._court, self._examiner
        examiner.deal([examiner.next_draw(self._probe_chooser.choice(self._mix)) for _ in range(calls)])

        def play(side: Side) -> Played:
            return examiner.table.play(side, timer=timers.get(side, lambda turn: turn()))

        actual = play(court.candidate)
        if self._watcher and not timers:
            self._watcher.await_quiet()
        # Copy engines run unseen, and can also hold back a kernel until the watcher has left.
        finished = actual.fingerprints() if timers and self._watcher else []
        baseline = play(court.baseline)
        expected = baseline if court.baseline is court.reference else play(court.reference)
        if finished and differing(finished, actual.fingerprints()):
            raise WorkerFault(
                "candidate", Status.RULE_VIOLATION, "Its output changes after the call has ended."
            )
        first = calls - 1 if not timers and (actual.reuses_buffers or expected.reuses_buffers) else 0
        if undecided := examiner.check(expected, actual, first=first):
            self._give_up_on(undecided)
        return [actual, baseline, expected]

    def _give_up_on(self, probes: set[Probe]) -> None:
        """A call that could not be checked must not be paid for, so timing starts again without its kind."""
        self._mix = [probe for probe in self._mix if probe not in probes]
        if not self._mix:
            raise ProblemError("The reference's own rounding errors are too large to tell right from wrong.")
        self._forget_samples()

    def _forget_samples(self) -> None:
        for side in self._sides:
            self._watches[side].clear()
            self._calls_ns[side].clear()

    def _upkeep(self) -> None:
        """Measures what is subtracted: on the baseline, and between the timed rounds."""
        court, calls = self._court, self._calls_per_round
        if self._watcher is None or len(self._empty_ns) < LEAST_ROUNDS:
            self._examiner.table.play_empty(
                court.baseline,
                calls,
                lambda turn: self._empty_ns.append(self._stopwatch.call_ns(turn, trusted=True) / calls),
            )
        if self._watcher and not (self._watcher.recalibrate() or self._watcher.recalibrate()):
            court.doubt_company()
            court.warn("gpu-disturbed", "Another process ran kernels on the GPU during timing.")
        for note in court.target.disturbances():
            court.warn(note.id, note.message)

    def _sampled_rounds(self) -> int:
        return len(self._watches[self._court.candidate]) + len(self._calls_ns[self._court.candidate])

    def _has_enough(self) -> bool:
        kinds = (self._calls_ns, self._watches) if self._watcher else (self._calls_ns,)
        sampled = all(len(samples[self._court.candidate]) >= LEAST_ROUNDS for samples in kinds)
        return sampled and self._examiner.record.calls_checked >= LEAST_CALLS

    def _candidate_has_time(self) -> bool:
        """More precision is never worth a timeout."""
        return self._court.candidate.used_s < 0.7 * self._court.candidate.limit_s

    def _score(self) -> Score:
        overhead_ns = trimmed_mean(self._empty_ns).value
        if self._watcher is None:
            candidate, baseline = (Samples(call=self._calls_ns[side]) for side in self._sides)
            return scoring.by_call_time(candidate, baseline, overhead_ns)
        costs = self._watcher.costs
        candidate, baseline = (
            Samples(costs.device_ns(self._watches[s]), self._calls_ns[s]) for s in self._sides
        )
        return scoring.by_device_time(candidate, baseline, overhead_ns, costs.first.margin)

    def _conclude(self, score: Score, stop: Stop) -> None:
        court, record = self._court, self._examiner.record
        record.speedup = score.speedup
        record.timing = Timing(
            candidate=score.candidate,
            baseline=score.baseline,
            stop=stop,
            calls_per_round=self._calls_per_round,
            round_overhead_ns=trimmed_mean(self._empty_ns).value,
            switch_ns=self._watcher.costs.first.value if self._watcher else None,
        )
        sides = (
            UpstreamTiming([times.scored_ns], times.scored_ns) for times in (score.candidate, score.baseline)
        )
        record.figures |= court.home.figures(self._examiner.workload, *sides)
        if score.relative_margin > max(_NOISY_MARGIN, score.lasting_margin):
            spread = f"±{score.relative_margin:.0%}"
            court.warn(
                "noisy-clock", f"The timing is uncertain by {spread}. A larger --time-budget narrows it."
            )
        if (device_ns := score.candidate.device_ns) and score.candidate.scored_ns > device_ns:
            extra_us = (score.candidate.scored_ns - device_ns) / 1000
            court.warn(
                "host-time-charged",
                f"{extra_us:,.1f} µs of host time beyond the baseline's are charged to each call.",
            )
