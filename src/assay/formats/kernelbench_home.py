"""KernelBench's own checks and clock."""

import torch

from assay.formats.home import Clocked, HomeRules, Opinion, Stand, Trial, all_close, by_mean
from assay.formats.kernelbench import SEED
from assay.problem import Precision, Workload
from assay.timing.home_clocks import Clocking

_TRIALS = 5
_CLOCKING = Clocking(flush_bytes=256 << 20, with_grad=True, warm_up_calls=4, calls=100)


class KernelBenchRules(HomeRules):
    timing_seed = SEED
    least_timed_calls = _CLOCKING.warm_up_calls + _CLOCKING.calls

    def __init__(self, precision: Precision) -> None:
        generator = torch.Generator().manual_seed(SEED)
        self.trial_seeds = [
            int(torch.randint(0, 2**32 - 1, (1,), generator=generator)) for _ in range(_TRIALS)
        ]
        self.absolute_tolerance = self._tolerance = 1e-4 if precision == "fp32" else 1e-2

    def opinion(self, trial: Trial) -> Opinion:
        return all_close(trial, self._tolerance)

    def time(self, workload: Workload, stand: Stand) -> Clocked:
        return by_mean(stand.time(_CLOCKING))
