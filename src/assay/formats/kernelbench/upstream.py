"""KernelBench's own checks and clock."""

import statistics

import torch

from assay.formats.kernelbench.reader import SEED
from assay.formats.stated_tolerance import StatedTolerance
from assay.formats.upstream import (
    CheckedCall,
    CheckResult,
    TimingHarness,
    UpstreamRules,
    UpstreamTiming,
    check_all_close,
)
from assay.problem import Precision, Workload
from assay.timing.spec import TimerSpec

_TRIALS = 5
_TIMER = TimerSpec(flush_bytes=256 << 20, with_grad=True, warm_up_calls=4, calls=100)


class KernelBenchRules(UpstreamRules):
    timing_seed = SEED
    least_timed_calls = _TIMER.warm_up_calls + _TIMER.calls

    def __init__(self, precision: Precision, stated: StatedTolerance | None = None) -> None:
        """Assay's own format follows these rules, and may state a tolerance."""
        generator = torch.Generator().manual_seed(SEED)
        self.trial_seeds = [
            int(torch.randint(0, 2**32 - 1, (1,), generator=generator)) for _ in range(_TRIALS)
        ]
        usual = 1e-2 if precision in ("fp16", "bf16") else 1e-4
        self._tolerance = stated or StatedTolerance(atol=usual, rtol=usual)
        self.absolute_tolerance = self._tolerance.atol
        self.binds_tolerance = stated is not None

    def states_tolerance(self, workload: Workload) -> bool:
        return self.binds_tolerance

    def check(self, trial: CheckedCall) -> CheckResult:
        return check_all_close(trial, lambda dtype: self._tolerance)

    def time(self, workload: Workload, harness: TimingHarness) -> UpstreamTiming:
        samples = harness.time(_TIMER)
        return UpstreamTiming(samples, statistics.fmean(samples))
