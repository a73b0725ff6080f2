"""KernelBench's own checks and clock."""

import torch

from assay.formats.kernelbench.reader import SEED
from assay.formats.upstream import (
    CheckedCall,
    CheckResult,
    TimingHarness,
    UpstreamRules,
    UpstreamTiming,
    all_close,
    by_mean,
)
from assay.problem import Precision, Workload
from assay.timing.spec import TimerSpec

_TRIALS = 5
_CLOCKING = TimerSpec(flush_bytes=256 << 20, with_grad=True, warm_up_calls=4, calls=100)


class KernelBenchRules(UpstreamRules):
    timing_seed = SEED
    least_timed_calls = _CLOCKING.warm_up_calls + _CLOCKING.calls

    def __init__(self, precision: Precision) -> None:
        generator = torch.Generator().manual_seed(SEED)
        self.trial_seeds = [
            int(torch.randint(0, 2**32 - 1, (1,), generator=generator)) for _ in range(_TRIALS)
        ]
        self.absolute_tolerance = self._tolerance = 1e-4 if precision == "fp32" else 1e-2

    def check(self, trial: CheckedCall) -> CheckResult:
        return all_close(trial, self._tolerance)

    def time(self, workload: Workload, stand: TimingHarness) -> UpstreamTiming:
        return by_mean(stand.time(_CLOCKING))
