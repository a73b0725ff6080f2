"""Compares a candidate that draws its own random numbers with many of the reference's draws."""

from collections.abc import Iterator
from contextlib import contextmanager

from assay.checks.reruns import Outputs, shaped_like
from assay.checks.valid_answers.distribution import DRAWS, DistributionTest
from assay.judging.referee.errors import SkipCase
from assay.judging.referee.reference.oracle import Oracle

_FALSE_ALARM = 1e-6
_MOST_TESTS_IN_A_WORKLOAD = 256


class RandomOutputs:
    """For one workload."""

    def __init__(self) -> None:
        self.differ = False
        """The candidate's answer is not the reference's under the same seed."""
        self._test: DistributionTest | None = None

    @property
    def is_suspicious(self) -> bool:
        """More calls would either refuse it or clear it."""
        return self._test is not None and self._test.is_suspicious

    @contextmanager
    def separate_test(self, oracle: Oracle, *, has_fixed_inputs: bool = False) -> Iterator[None]:
        """A fault on one kind of inputs would be lost among the calls on other kinds."""
        outer, self._test = self._test, _new_test(oracle, has_fixed_inputs=has_fixed_inputs)
        try:
            yield
        finally:
            self._test = outer

    def add(self, oracle: Oracle, actual: Outputs, call: int) -> tuple[str, str] | None:
        """Returns an output and how it differs, once that is certain. Raises SkipCase."""
        test = self._test = self._test or _new_test(oracle, has_fixed_inputs=False)
        reruns, runner = oracle.own_reruns(call), oracle.runner
        seeds = (oracle.context.seed("draw", runner.seeds[call], number) for number in range(DRAWS))
        runs = (reruns.drawn_again(oracle.tolerances.perturbation, seed) for seed in seeds)
        if len(draws := [each for each in runs if each and shaped_like(actual, each)]) < DRAWS:
            raise SkipCase("the reference fails, or gives other shapes, with other random numbers")
        self.differ = True
        rules = {
            name: oracle.tolerances.of(each.dtype, runner.samples[call].probe)
            for name, each in actual.items()
        }
        test.add(actual, draws, runner.inputs(call)[1], rules)
        return test.deviation()


def _new_test(oracle: Oracle, *, has_fixed_inputs: bool) -> DistributionTest:
    return DistributionTest(
        _FALSE_ALARM / _MOST_TESTS_IN_A_WORKLOAD / len(oracle.context.workloads), has_fixed_inputs
    )
