"""Many calls on the same inputs, which show a sampler's small bias, or its fixed seed."""

from assay.checks.probes import DEFAULT_INPUTS
from assay.judging.referee.workload_checker import WorkloadChecker

_LEAST_CALLS, _MOST_CALLS = 24, 160
_SECONDS = 3.0


def check(checker: WorkloadChecker) -> None:
    oracle, outputs, clock = checker.oracle, checker.random_outputs, checker.context.sharing.clock
    if not outputs.differ:
        return
    oracle.set_inputs([oracle.next_sample(DEFAULT_INPUTS)])
    deadline, calls = clock() + _SECONDS / len(checker.context.workloads), 0
    with checker.record.noting("distribution"), outputs.separate_test(oracle, has_fixed_inputs=True):
        while calls < _LEAST_CALLS or (calls < _MOST_CALLS and clock() < deadline) or outputs.is_suspicious:
            checker.draw_again()
            calls += 1
