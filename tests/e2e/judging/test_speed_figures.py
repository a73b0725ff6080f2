"""What a verdict says beside the speed-up, and what lies inside the timed part of a turn."""

import re

import pytest
from support.judging import ITSELF, MATMUL, RELU, candidate, expect, kernel, plain_problem, problem, warnings

import assay
from assay.formats.kernelbench.results import exec_result_fields
from assay.verdict import Speedup, Times, Timing, WorkloadResult

WORKER = """
    import gc, time
    worker = next(each for each in gc.get_objects() if type(each).__name__ == "Worker")
"""


def test_the_roof_counts_the_references_work(bench):
    verdict = expect(bench.judge(MATMUL, ITSELF), "accepted")
    roof, seconds = verdict.roof, verdict.workloads[0].timing.candidate.scored_ns / 1e9
    assert (roof.flops, roof.bytes, roof.arithmetic, roof.uncounted) == (2 * 256**3, 12 * 256**2, "fp32", ())
    least_s = max(roof.flops / roof.peak_flops_per_s, roof.bytes / roof.peak_bytes_per_s)
    assert roof.share == pytest.approx(least_s / seconds)
    clear = verdict.speedup.model_copy(update={"value": 0.5, "low": 0.49, "high": 0.51})  # on any machine
    assert "% of the device's" in assay.feedback(verdict.model_copy(update={"speedup": clear}))


def test_the_sources_rules_give_a_roof_too(cpu):
    assert expect(cpu.judge(RELU, ITSELF, rules="source"), "accepted").roof.bytes == 2 * 4 * 48 * 257


def test_peak_memory_holds_each_sides_temporaries(bench):
    verdict = expect(bench.judge(RELU, candidate("x.repeat(40, 1)[:48].relu()")), "accepted")
    size = 4 * 48 * 257
    assert [round(each / size) for each in verdict.peak_memory.model_dump().values()] == [41, 1]


def test_a_refused_kernel_has_no_figures(cpu):
    two = plain_problem("[torch.randn(n)]", "x.relu()", top="WORKLOADS = [dict(n=64), dict(n=65)]")
    late = kernel("x.relu() + (len(x) == 65)")
    verdict = expect(cpu.judge(two.replace("inputs()", "inputs(n)"), late), "wrong_answer")
    assert (verdict.workloads[0].status, verdict.workloads[0].roof) == ("accepted", None)
    assert (verdict.speedup_end_to_end, verdict.roof, verdict.peak_memory) == (None, None, None)


def test_a_time_far_below_the_roof_is_flagged_and_checked_again(cpu):
    wasteful = problem("a @ b", "torch.rand(n).diag(), torch.rand(n, n)", top="n = 1536", arguments="a, b")
    verdict = expect(
        cpu.judge(wasteful, candidate("a.diagonal()[:, None] * b", arguments="a, b")), "accepted"
    )
    assert "beyond-the-roof" in warnings(verdict) and verdict.roof.share > 2
    assert ("beyond-the-roof", "passed") in [(each.id, each.result) for each in verdict.workloads[0].checks]


def test_work_put_off_until_the_outputs_are_named_is_charged(cpu):
    top = f"""{WORKER}
    pending, locate = [], worker._locate
    def late(*arguments):
        while pending:
            x, y = pending.pop()
            time.sleep(0.005)
            y.copy_(x.relu())
        return locate(*arguments)
    worker._locate = late
    """
    lazy = candidate("pending.append((x, torch.zeros_like(x)))\nreturn pending[-1][1]", top=top)
    assert min(expect(cpu.judge(RELU, lazy), "accepted").workloads[0].timing.candidate.call_samples_ns) >= 5e6


def test_a_worker_that_does_not_wait_for_its_start_lacks_the_inputs(cpu):
    eager = candidate(
        "x.relu()",
        top=WORKER
        + """
    import assay.timing.gate
    assay.timing.gate.Gate.wait = lambda *arguments: None
    arguments = worker._arguments
    worker._arguments = lambda *given: [each.clone() for each in arguments(*given)]
    """,
    )
    expect(cpu.judge(RELU, eager), "wrong_answer")


def test_the_noise_warning_quotes_the_verdicts_interval(cpu):
    forward = "self.calls += 1\ntime.sleep(0.02 * (1 + self.calls % 3))\nreturn x.relu()"
    verdict = cpu.judge(
        problem("x.relu()", "torch.rand(8)"), candidate(forward, top="import time", init="self.calls = 0")
    )
    (message,) = (each.message for each in verdict.warnings if each.id == "noisy-clock")
    spread = (verdict.speedup.high - verdict.speedup.low) / 2 / verdict.speedup.value
    assert re.search(r"±(\d+)%", message)[1] == f"{100 * spread:.0f}"


def test_a_kernel_that_is_bound_by_its_launcher_is_told_so_and_gains_nothing_at_kernelbench():
    timing = Timing(
        candidate=Times(scored_ns=25e3, device_ns=25e3, call_ns=150e3, gated=True),
        baseline=Times(scored_ns=240e3, device_ns=240e3, call_ns=235e3, gated=True),
        stop="converged",
    )
    verdict = assay.Verdict(
        status="accepted",
        target="cuda",
        rules="strict",
        seed="",
        hashes={},
        speedup=Speedup(value=9.6, low=9, high=10, clock="device"),
        speedup_end_to_end=Speedup(value=1.57, low=1.5, high=1.6, clock="call"),
        workloads=[WorkloadResult(id="forward", timing=timing)],
    )
    assert "1.57x end to end" in assay.feedback(verdict) and "bound by its launcher" in assay.feedback(
        verdict
    )
    fields = exec_result_fields(verdict)
    assert (fields["runtime"], fields["metadata"]["assay"]["runtime_clock"]) == (0.15, "call")
    assert (fields["ref_runtime"], fields["metadata"]["assay"]["ref_runtime_clock"]) == (0.24, "device")
