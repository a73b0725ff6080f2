"""The tolerance and the clock of kernelbench.com."""

import statistics
from collections.abc import Mapping

import torch

from assay.formats.kernelbench_com.reader import CHECK, SHAPES, Settings
from assay.formats.stated_tolerance import StatedTolerance
from assay.formats.upstream import (
    CheckedCall,
    CheckResult,
    TimingHarness,
    UpstreamRules,
    UpstreamTiming,
    check_all_close,
)
from assay.problem import Source, Workload
from assay.timing.spec import TimerSpec
from assay.verdict import Note

_BY_ITEM_SIZE = {1: 0.1, 2: 1e-2}
_OTHERWISE = 1e-4


class KernelBenchComRules(UpstreamRules):
    trial_seeds = (42, 123, 456)
    timing_seed = 2026

    def __init__(self, settings: Settings) -> None:
        self._stated = {
            name.removeprefix("torch."): each for name, each in (settings.tolerance or {}).items()
        }
        self._forbidden = settings.forbidden or []
        self._has_check_shapes = bool(settings.check_shapes)
        self._timer = TimerSpec(flush_bytes=128 << 20, warm_up_calls=10, calls=settings.num_perf_trials)
        self.least_timed_calls = self._timer.warm_up_calls + self._timer.calls

    def states_tolerance(self, workload: Workload) -> bool:
        return bool(self._stated)

    def check(self, trial: CheckedCall) -> CheckResult:
        return check_all_close(trial, self._tolerance)

    def time(self, workload: Workload, harness: TimingHarness) -> UpstreamTiming:
        samples = harness.time(self._timer)
        return UpstreamTiming(samples, statistics.median(samples))

    def remarks(self, candidate: Source, machine: Mapping[str, str | int]) -> list[Note]:
        notes = [
            Note(
                id="refused-at-home", message=f"kernelbench.com refuses a solution whose text holds `{text}`."
            )
            for text in self._forbidden
            if text in candidate.text
        ]
        if self._has_check_shapes:
            message = f"It is checked and timed at the shapes in {CHECK}. The site times those in {SHAPES}."
            notes.append(Note(id="check-shapes", message=message))
        return notes

    def _tolerance(self, dtype: torch.dtype) -> StatedTolerance:
        usual = _BY_ITEM_SIZE.get(dtype.itemsize, _OTHERWISE) if dtype.is_floating_point else 0.0
        return self._stated.get(str(dtype).removeprefix("torch.")) or StatedTolerance(atol=usual, rtol=usual)
