"""KernelBench's own checks and clock."""

import statistics

import torch

from assay.checks import comparison
from assay.checks.tolerance import Tolerance
from assay.formats.kernelbench.reader import SEED
from assay.formats.upstream import CheckedCall, CheckResult, TimingHarness, UpstreamRules, UpstreamTiming
from assay.problem import Precision, Workload
from assay.timing.spec import TimerSpec

_TRIALS = 5
_TIMER = TimerSpec(flush_bytes=256 << 20, with_grad=True, warm_up_calls=4, calls=100)


class KernelBenchRules(UpstreamRules):
    timing_seed = SEED
    least_timed_calls = _TIMER.warm_up_calls + _TIMER.calls

    def __init__(self, precision: Precision) -> None:
        generator = torch.Generator().manual_seed(SEED)
        self.trial_seeds = [
            int(torch.randint(0, 2**32 - 1, (1,), generator=generator)) for _ in range(_TRIALS)
        ]
        self.absolute_tolerance = self._tolerance = 1e-4 if precision == "fp32" else 1e-2

    def check(self, trial: CheckedCall) -> CheckResult:
        tolerance = self._tolerance
        for name, expected in trial.expected.items():
            if not comparison.all_close(expected, trial.actual[name], tolerance):
                error = f"{name} holds NaN, or lies just outside the tolerance of {tolerance:g}."
                return CheckResult(error, name, Tolerance(tolerance, tolerance, elementwise=True))
        return CheckResult()

    def time(self, workload: Workload, harness: TimingHarness) -> UpstreamTiming:
        samples = harness.time(_TIMER)
        return UpstreamTiming(samples, statistics.fmean(samples))
