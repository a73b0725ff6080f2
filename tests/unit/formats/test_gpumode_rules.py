from unittest.mock import Mock

import pytest

from assay.formats.gpumode.upstream import GpuModeRules
from assay.problem import Source, Workload

EVENTS = "start = torch.cuda.Event()\n"


@pytest.mark.parametrize(
    ("evaluator", "flushes", "is_reproduced"),
    [
        (EVENTS + "ns = start.elapsed_time(end) * 1e6", False, True),
        (EVENTS + "clear_l2_cache()\ns = start.elapsed_time(end) / 1e3", True, True),
        (EVENTS + "graph = torch.cuda.CUDAGraph()\nbench(graph, clear_l2=True)", True, False),
        (EVENTS + "ns = start.elapsed_time(end) * 1e6 / len(batch)", False, False),
    ],
)
def test_an_evaluators_flush_is_copied_and_a_clock_that_is_not_is_named(evaluator, flushes, is_reproduced):
    rules, harness = GpuModeRules(Mock(), "last", evaluator), Mock(**{"time.return_value": [1.0]})
    rules.time(Workload(id="a"), harness)
    assert bool(harness.time.call_args.args[0].flush_bytes) == flushes
    remarks = [note.id for note in rules.remarks(Source(name="a.py", text=""), {})]
    assert remarks == ([] if is_reproduced else ["clock-not-reproduced"])
