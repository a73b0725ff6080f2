"""Takes rounds on the exclusive device until the speed-up is known well enough."""

import functools
import math
import random
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

from assay.judging.options import Procedure
from assay.judging.protocol.worker import Call
from assay.judging.referee.call_runner import Method
from assay.judging.referee.timing.methods import GatedTurn, NotGated, PreparedTurns, WholeTurn
from assay.judging.referee.timing.rounds import Round, Rounds
from assay.judging.referee.worker_handle import WorkerHandle
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.timing import scoring
from assay.timing.gate import timed_launches
from assay.timing.scoring import Samples, Score
from assay.timing.stopping import LEAST_ROUNDS, Stop, StoppingRule
from assay.timing.time_slices import GapSample
from assay.timing.timer import QueuedCall, Timer, WallTimer
from assay.verdict import PeakMemory, Timing

if TYPE_CHECKING:
    from assay.timing.device_timer import DeviceTimer

LEAST_CALLS, _FEWER_CALLS = 20, 10
_LONG_ROUND_NS, _LONGEST_ROUND_NS = 8e6, 100e6
_MOST_OUTPUT_BYTES = 512 << 20
_RECALIBRATE_EVERY = 6
_ENOUGH_CALL_ROUNDS = 5
_GATE_PATIENCE_S = 1.0
_SHORT_NS = 40e3
_HOST_BOUND_FACTOR = 1.1
_MOST_WARM_BYTES = 1 << 20
_LEAST_IN_SERIES = 4
_MOST_REHEARSED_SERIES = 12  # the host's speed changes by half from one round to the next
_LONGEST_SERIES_NS = 2e6  # more launches may not fit into the queue
_MOST_GAPS_WATCHED_AGAIN = 256  # each costs a time slice of the watcher, while all co-tenants wait

_Kind = Literal["watched", "series", "call", "elapsed"]
"""A round samples the watcher's gaps for one call or several, call time, or the wall time behind the gate."""


@dataclass
class _Side:
    worker: WorkerHandle
    prepared: PreparedTurns
    is_gated: bool
    gaps: list[GapSample] = field(default_factory=list)
    series_gaps: list[GapSample] = field(default_factory=list)
    elapsed_ns: list[float] = field(default_factory=list)
    launches_ns: list[float] = field(default_factory=list)
    """The host's time to queue a call, in each gated round."""
    rehearsals: Counter[_Kind] = field(default_factory=Counter)

    @property
    def calls_ns(self) -> list[float]:
        return self.prepared.samples_ns

    def samples(self, kind: _Kind) -> list[Any]:
        kinds: dict[_Kind, list[Any]] = {
            "watched": self.gaps,
            "series": self.series_gaps,
            "elapsed": self.elapsed_ns,
        }
        return kinds.get(kind, self.calls_ns)


class Measurement:
    def __init__(
        self,
        checker: WorkloadChecker,
        rounds: Rounds,
        gated: set[WorkerHandle],
        timer: Timer,
        device_timer: "DeviceTimer | None",
    ) -> None:
        self._checker, self._runner, self._context = checker, checker.oracle.runner, checker.context
        self._rounds = rounds
        self._timer = timer
        self._device_timer = device_timer
        context, purpose = self._context, (checker.oracle.workload.id, checker.context.candidate_hash)
        self._chooser = random.Random(context.seed("rounds", *purpose))
        has_gate = bool(gated and device_timer and device_timer.calibrate_gate())
        prepared = functools.partial(
            PreparedTurns, self._runner, context.target, timer, stays_awake=not isinstance(timer, WallTimer)
        )
        self._sides = [
            _Side(worker, prepared(), has_gate and worker in gated)
            for worker in (context.workers.candidate, context.workers.baseline)
        ]
        self._empty = prepared()
        timed = sum(workload.timed for workload in context.workloads)
        self._rule = StoppingRule.for_one_of(timed, context.spec.options.time_budget)
        self._calls_per_round = 1
        self._output_bytes = 0
        self._knows_memory = False
        self._counts: dict[_Kind, int] = dict.fromkeys(get_args(_Kind), 0)
        self._calls_per_series: int | None = None
        # Weights stay in the cache during a series, and a candidate can pin them where the baseline does not.
        self._is_series_cold = context.workers.reference.await_model().weight_bytes <= _MOST_WARM_BYTES

    def run(self, least_ns: float) -> Timing:
        """No side's device time is scored below `least_ns`."""
        if not self._are_gated:
            self._plan_call_rounds()
        limit, start, rounds = self._sides[0].worker.time, time.monotonic(), 0
        score: Score | None = None
        stop: Stop | None = None
        while score is None or stop is None:
            self._take_round(self._missing_kind() or self._next_kind(score))
            if rounds % _RECALIBRATE_EVERY == 0 or self._lacks_overhead:
                self._recalibrate()
            rounds += 1
            score = self._score(least_ns) if self._has_enough() else None
            if score:
                has_time = limit.used_s < 0.7 * limit.limit_s  # more precision is never worth a timeout
                stop = self._rule.decide(
                    rounds=self._counts["watched" if self._device_timer else "call"] + self._counts["series"],
                    relative_margin=score.relative_margin,
                    lasting_margin=score.lasting_margin,
                    speedup=score.speedup.high,
                    elapsed_s=time.monotonic() - start if has_time else math.inf,
                    times_the_host=bool(self._calls_per_series) and _is_host_bound(score),
                )
        return self._conclude(score, stop)

    @property
    def _are_gated(self) -> bool:
        return all(side.is_gated for side in self._sides)

    @property
    def _times_launches(self) -> bool:
        """A candidate that is not gated is charged by call times, which must then be taken alike."""
        return all(side.is_gated for side in self._sides if not side.worker.is_trusted)

    @property
    def _lacks_overhead(self) -> bool:
        return not self._are_gated and len(self._empty.samples_ns) < LEAST_ROUNDS

    def _plan_call_rounds(self) -> None:
        """Waking a worker takes as long as several calls, which must share that."""
        self._expect_outputs_as_last_time()
        self._calls_per_round = 1
        first = self._take_round("call")
        assert first
        self._recalibrate()
        walls = [
            min(result.wall_ns, self._runner.least_wall_ns[side.worker.role])
            for side, result in zip(self._sides, (first.candidate, first.baseline), strict=True)
        ]
        self._try_several_calls(self._calls_that_fit(_LONG_ROUND_NS / min(walls), max(walls)))

    def _expect_outputs_as_last_time(self) -> None:
        for side in self._sides:
            if reply := self._runner.latest_replies.get(side.worker.role):
                side.prepared.expect_outputs_as_in(reply)

    def _calls_that_fit(self, wanted: float, call_ns: float) -> int:
        most = min(_LONGEST_ROUND_NS / call_ns, _MOST_OUTPUT_BYTES / (self._output_bytes + 1))
        return min(self._runner.most_calls, round(min(wanted, most)))

    def _try_several_calls(self, calls: int) -> None:
        if calls > 1:
            several = self._rounds.run(calls, {})
            self._expect_outputs_as_last_time()
            if not several.reuses_buffers:
                self._calls_per_round = calls
                self._forget("call")

    def _missing_kind(self) -> _Kind | None:
        needed: dict[_Kind, object] = {"watched": self._device_timer, "call": not self._are_gated}
        if missing := [kind for kind in needed if needed[kind] and self._counts[kind] < LEAST_ROUNDS]:
            return self._chooser.choice(missing)
        may_copy = any(side.is_gated and self._samples(side).may_have_copies for side in self._sides)
        return "elapsed" if may_copy and self._counts["elapsed"] < LEAST_ROUNDS else None

    def _next_kind(self, score: Score | None) -> _Kind:
        if self._device_timer is None:
            return "call"
        chance = self._chooser.random()
        needs_call_time = self._counts["call"] < _ENOUGH_CALL_ROUNDS or (score and score.host_bound)
        if not self._are_gated and chance < (0.4 if needs_call_time else 0.1):
            return "call"
        if score and score.counts_copies:
            return "elapsed" if chance > 0.6 else "watched"
        if score and self._calls_per_series is None:
            self._calls_per_series = self._choose_calls_per_series(score)
        is_due = self._calls_per_series and self._counts["series"] < 2 * self._counts["watched"]
        return "series" if is_due else "watched"

    def _choose_calls_per_series(self, score: Score) -> int:
        """Short calls share one context switch, and the host launches as quickly as in a loop. Else 0."""
        sides = score.candidate, score.baseline
        shortest_ns, longest_ns = sorted(each.scored_ns for each in sides)
        wanted = min(self._rule.most_in_series, _LONGEST_SERIES_NS // longest_ns)
        calls = self._calls_that_fit(wanted, max(each.call_ns or longest_ns for each in sides))
        resolves_better = self._is_series_cold and shortest_ns < _SHORT_NS and calls >= _LEAST_IN_SERIES
        if not (self._are_gated and (resolves_better or _is_host_bound(score))):
            return 0
        self._try_several_calls(calls)
        return self._calls_per_round if self._calls_per_round > 1 else 0

    def _take_round(self, kind: _Kind) -> Round | None:
        methods = {side.worker: method for side in self._sides if (method := self._method(side, kind))}
        try:
            calls = {"call": self._calls_per_round, "series": self._calls_per_series}.get(kind) or 1
            taken = self._rounds.run(calls, methods, "plain" if self._knows_memory else "measured")
        except NotGated as failure:
            self._calls_per_series = 0
            self._forget("series")
            if kind != "series":
                self._leave_the_gate(failure.worker)
            return None
        self._counts[kind] += 1
        if not self._knows_memory:
            self._note_memory(taken)
        if kind == "elapsed" and self._device_timer:
            self._device_timer.recalibrate_elapsed()
        if not taken.is_decided:
            self._forget(*self._counts)
        return taken

    def _leave_the_gate(self, worker: WorkerHandle) -> None:
        were_gated = self._are_gated
        next(side for side in self._sides if side.worker is worker).is_gated = False
        self._forget("watched", "elapsed")
        if were_gated:
            self._plan_call_rounds()

    def _note_memory(self, first: Round) -> None:
        own, theirs = first.candidate.reply.peak_bytes, first.baseline.reply.peak_bytes
        self._checker.record.peak_memory = PeakMemory(candidate=own, baseline=theirs)
        self._output_bytes = sum(tensor.nbytes for tensor in first.baseline.outputs[0].values())
        self._knows_memory = True

    def _method(self, side: _Side, kind: _Kind) -> Method | None:
        trusted, timer = side.worker.is_trusted, self._device_timer
        if kind == "call" or timer is None:
            if self._runner.has_private_inputs:
                return side.prepared
            return WholeTurn(lambda turn: side.calls_ns.append(self._timer.call_ns(turn, trusted=trusted)))
        if not side.is_gated:
            watched = WholeTurn(lambda turn: side.gaps.append(timer.watch(turn, trusted=trusted)))
            is_too_costly = trusted and side.gaps and side.gaps[0].gaps > _MOST_GAPS_WATCHED_AGAIN
            return watched if kind == "watched" and not is_too_costly else None

        def run(call: QueuedCall) -> bool:
            sample = timer.elapsed_ns(call) if kind == "elapsed" else timer.watch_gated(call)
            if sample:
                side.samples(kind).append(sample)
                side.launches_ns.append(call.launch_ns / timed_launches(len(self._runner.samples)))
            return bool(sample)

        target, rehearses = self._context.target, self._needs_rehearsal(side, kind)
        side.rehearsals[kind] += rehearses
        return GatedTurn(self._runner, target, run, _GATE_PATIENCE_S, self._times_launches, rehearses)

    def _needs_rehearsal(self, side: _Side, kind: _Kind) -> bool:
        """It takes long, and matters only while the host seems slower than the device."""
        if not (self._times_launches and self._runner.may_repeat_calls and side.gaps and self._device_timer):
            return False
        device_ns = min(self._device_timer.costs.device_ns(side.gaps, gated=True))
        most = _MOST_REHEARSED_SERIES if kind == "series" else LEAST_ROUNDS
        quickest_ns = sorted(side.launches_ns)[:LEAST_ROUNDS]
        is_brief = max(quickest_ns[0], device_ns) < _LONG_ROUND_NS
        return is_brief and side.rehearsals[kind] < most and quickest_ns[-1] > device_ns

    def _forget(self, *kinds: _Kind) -> None:
        for kind in kinds:
            self._counts[kind] = 0
            for side in self._sides:
                side.samples(kind).clear()

    def _recalibrate(self) -> None:
        """Measures what is subtracted: on the reference's worker, and between the timed rounds."""
        context, timer = self._context, self._device_timer
        if not self._are_gated:
            self._empty(context.workers.reference, Call(count=0), lambda: None)
        for gated in {side.is_gated for side in self._sides}:
            if timer and not (timer.recalibrate(gated=gated) or timer.recalibrate(gated=gated)):
                context.sharing.retry_if_contended()
                context.findings.warn(
                    "gpu-disturbed", "Another process ran kernels on the GPU during timing."
                )
        for note in context.target.disturbances():
            context.findings.warn(note.id, note.message)

    def _has_enough(self) -> bool:
        is_sampled = not (self._lacks_overhead or self._missing_kind())
        oracle = self._checker.oracle
        is_costly = oracle.has_costly_calls or oracle.facts.call_s * 1e9 > _LONGEST_ROUND_NS
        least = _FEWER_CALLS if is_costly or self._context.has_many_workloads else LEAST_CALLS
        has_had_verdict = self._context.spec.procedure is Procedure.TIMING
        is_checked = has_had_verdict or self._checker.record.calls_checked >= least
        return is_sampled and is_checked and not self._checker.random_outputs.is_suspicious

    def _overhead_ns(self) -> float:
        """What both sides' samples of call time still hold."""
        return 0.0 if self._times_launches else self._round_overhead_ns()

    def _round_overhead_ns(self) -> float:
        return scoring.overhead(self._empty.samples_ns) / self._calls_per_round

    def _samples(self, side: _Side) -> Samples:
        if self._device_timer is None:
            return Samples(call=side.calls_ns)
        costs, gated = self._device_timer.costs, side.is_gated
        samples = Samples(
            costs.device_ns(side.gaps, gated=gated),
            side.calls_ns,
            gated,
            costs.net_elapsed_ns(side.elapsed_ns),
            costs.first(gated=gated).margin,
            costs.device_ns(side.series_gaps, gated=gated),
            side.worker.is_trusted,
        )
        if self._times_launches and gated:
            samples.call = samples.back_to_back(side.launches_ns, self._calls_per_series or 1)
        elif self._times_launches:
            samples.call = samples.calls_less(self._round_overhead_ns())
        if not self._is_series_cold:
            samples.series = []
        return samples

    def _score(self, least_ns: float) -> Score:
        candidate, baseline = map(self._samples, self._sides)
        if self._device_timer is None:
            return scoring.by_call_time(candidate, baseline, self._overhead_ns(), self._timer.slowdown)
        return scoring.by_device_time(
            candidate,
            baseline,
            self._overhead_ns(),
            least_ns,
            self._calls_per_series or 1,
            self._output_bytes,
        )

    def _conclude(self, score: Score, stop: Stop) -> Timing:
        record, timer = self._checker.record, self._device_timer
        candidate, baseline = map(self._samples, self._sides)
        record.speedup = score.speedup
        overhead_ns = self._overhead_ns()
        record.speedup_end_to_end = (
            scoring.end_to_end(candidate, baseline, overhead_ns, score) if timer else score.speedup
        )
        record.timing = Timing(
            candidate=score.candidate,
            baseline=score.baseline,
            stop=stop,
            calls_per_round=self._calls_per_round,
            round_overhead_ns=scoring.subtracted(candidate, baseline, overhead_ns),
            switch_ns=timer.costs.first(gated=candidate.gated).value if timer else None,
            calls_per_series=score.calls_per_series,
            noise=score.relative_margin,
        )
        return record.timing


def _is_host_bound(score: Score) -> bool:
    sides = score.candidate, score.baseline
    return any((each.call_ns or 0) > _HOST_BOUND_FACTOR * each.scored_ns for each in sides)
