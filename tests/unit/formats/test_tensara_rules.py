import statistics

import pytest
from support.tensara_files import CUDA

from assay.building.architectures import arch_flags
from assay.formats.tensara.native import build_request
from assay.formats.tensara.upstream import TensaraRules
from assay.problem import Source, Workload


@pytest.mark.parametrize(
    ("gpu", "is_old", "code"),
    [("9.0", False, "sm_90a"), ("9.0", True, "sm_90"), ("8.9", False, "sm_89"), ("10.0", False, "sm_100a")],
)
def test_each_gpu_gets_its_architecture(gpu, is_old, code):
    request = build_request(Source(name="a.cu", text=CUDA, language="cuda"), is_old=is_old)
    assert [flag.rpartition("=")[2] for flag in arch_flags(gpu, request.arch_list, ())] == [code]


class Replay:
    is_candidate = False

    def __init__(self, samples):
        self.samples = iter(samples)

    def time(self, timer):
        return [next(self.samples)]


@pytest.mark.parametrize(
    ("is_old", "samples", "count", "stop"),
    [
        (False, [900] + [100] * 30, 5, "converged"),
        (True, [900] + [100] * 30, 20, "budget"),
        (True, [100] * 30, 5, "converged"),
        (False, [100, 110] * 15, 20, "budget"),
        (False, [2e9] * 30, 12, "fixed_count"),
        (True, [2e9] * 30, 12, "fixed_count"),
    ],
)
def test_the_stopping_rule_of_each_engine(is_old, samples, count, stop):
    rules = TensaraRules(None, lambda _: 1000, is_old=is_old, on_gpu=False, gpus=[])
    timing = rules.time(Workload(id="a"), Replay(samples))
    assert (len(timing.samples_ns), timing.stop) == (count, stop)
    rates = [1000 / each for each in (timing.samples_ns if is_old else [statistics.fmean(timing.samples_ns)])]
    assert rules.figures(Workload(id="a"), timing, timing)["gflops"] == pytest.approx(statistics.fmean(rates))
