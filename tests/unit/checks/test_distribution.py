import pytest
import torch

from assay.checks.tolerance import Tolerance
from assay.checks.valid_answers.distribution import DRAWS, DistributionTest

SAMPLERS = {
    "independent": lambda: torch.randint(6, (20,)),
    "one number for all": lambda: torch.randint(6, (1,)).expand(20),
    "nearly certain": lambda: (torch.rand(1) < 0.03).long(),
    "floats with an atom": lambda: torch.randn(50).relu(),
}


def calls_until_refused(sampler, reference, false_alarm, most):
    test = DistributionTest(false_alarm, has_fixed_inputs=True)
    while test.calls < most:
        draws = [{"y": reference()} for _ in range(DRAWS)]
        test.add({"y": sampler()}, draws, [], {"y": Tolerance(1e-4, 0)})
        if test.deviation():
            return test.calls
    return None


@pytest.mark.parametrize("sampler", SAMPLERS.values(), ids=SAMPLERS)
def test_false_alarms_are_no_more_common_than_stated(sampler):
    torch.manual_seed(0)
    alarms = [calls_until_refused(sampler, sampler, 0.25, 8) for _ in range(40)]
    assert sum(each is not None for each in alarms) <= 10


def test_a_plain_fault_takes_about_a_dozen_calls():
    torch.manual_seed(0)
    assert 8 <= calls_until_refused(lambda: torch.randint(3, (20,)), SAMPLERS["independent"], 1e-9, 99) <= 14
