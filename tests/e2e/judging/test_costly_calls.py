"""A slow candidate gets fewer calls, which must find the same faults."""

import pytest
from support.judging import ITSELF, RELU, candidate, expect, kernel, plain_problem, problem

import assay

INPUT = "torch.rand(16, 32768)"
SOFTMAX = problem("torch.softmax(x, 1)", INPUT)
SHARED = "on a part of the batch"


def slow(forward, seconds=0.06):
    return candidate(f"time.sleep({seconds})\nreturn {forward}", top="import time")


def shared_probes(verdict):
    return {each.id for each in verdict.workloads[0].checks if each.note == SHARED}


def test_probes_share_calls(bench):
    verdict = expect(bench.judge(SOFTMAX, slow("torch.softmax(x, 1)")), "accepted")
    assert len(shared_probes(verdict)) == 11
    assert not shared_probes(verdict) & {"signed", "edges", "outliers"}
    assert 10 <= verdict.workloads[0].calls_checked < 20
    assert verdict.speedup.clock == "call"
    assert 0.06e9 < verdict.workloads[0].timing.candidate.scored_ns < 0.2e9


def test_a_slow_candidate_is_noticed_though_other_verdicts_pause_it():
    pairs = [(SOFTMAX, slow("torch.softmax(x, 1)")), *[(RELU, ITSELF)] * 3] * 3
    with assay.Judge(target="cpu", time_budget=0, workers=4) as judge:
        assert [len(shared_probes(each)) for each in judge.batch(pairs)[::4]] == [11] * 3


def test_a_small_batch_takes_the_probes_in_more_calls(cpu):
    few_rows = problem("torch.softmax(x, 1)", "torch.rand(4, 131072)")
    assert len(shared_probes(expect(cpu.judge(few_rows, slow("torch.softmax(x, 1)")), "accepted"))) == 11


@pytest.mark.parametrize(
    ("reference", "forward", "probe"),
    [
        ("torch.softmax(x, 1)", "x.exp() / x.exp().sum(1, True)", "huge"),
        ("x / (x.square().mean(1, True) + 1e-5).sqrt()", "x / x.square().mean(1, True).sqrt()", "tiny"),
        ("x * 2", "(x * 2).where(x != 0, 1)", "sparse"),
        # Beside larger items, the small ones would vanish.
        ("x / (x.square().mean() + 1e-5).sqrt()", "x / x.square().mean().sqrt()", "tiny"),
        # Large values in the same call would send all items along the right route.
        ("x.abs()", "x.abs() if x.abs().max() > 20 else x.abs().where(x != 0, 1)", "sparse"),
    ],
)
def test_a_fault_that_needs_certain_values_is_still_found(cpu, reference, forward, probe):
    verdict = expect(cpu.judge(problem(reference, INPUT), slow(forward)), "wrong_answer")
    assert verdict.evidence.probe == probe


def test_a_replay_draws_the_same_inputs_whatever_the_calls_cost(cpu):
    doubled, forward = problem("x * 2", INPUT), "(x * 2).where(x != 0, 1)"
    costly, quick = (cpu.judge(doubled, slow(forward, seconds)).evidence for seconds in (0.06, 0))
    assert costly.call < quick.call
    assert costly.model_copy(update={"call": quick.call}) == quick


def test_a_candidate_that_fails_only_on_a_mixed_batch_gets_each_probe_alone(cpu):
    picky = slow("1 / 0 if x[0].std() < 0.002 < x[-1].std() else x * 2")
    verdict = expect(cpu.judge(problem("x * 2", INPUT), picky), "accepted")
    assert "tiny" not in shared_probes(verdict) and "huge" in shared_probes(verdict)


@pytest.mark.parametrize(
    ("scale", "status"), [(1, "accepted"), (100, "wrong_answer")], ids=["alike", "too large for bfloat16"]
)
def test_a_later_workload_keeps_the_admitted_arithmetic_and_its_own_tolerance(cpu, scale, status):
    top = f"""
        import time
        TOLERANCE = {{"atol": 0.05, "rtol": 0.001}}
        WORKLOADS = [{{"rows": 64, "scale": 1}}, {{"rows": 32, "scale": {scale}}}]
    """
    text = plain_problem(
        "torch.randn(rows, 128) * scale, torch.randn(128, 64) / 11",
        "time.sleep(0.05)\nreturn a @ b",
        "a, b",
        top=top,
    ).replace("inputs()", "inputs(rows, scale)")
    verdict = expect(cpu.judge(text, kernel("(a.bfloat16() @ b.bfloat16()).float()", "a, b")), status)
    assert [each.status for each in verdict.workloads] == ["accepted", status]


@pytest.mark.gpu
@pytest.mark.exclusive
def test_slow_first_calls_do_not_earn_the_hosts_clock(gpu):
    forward = "if next(calls) < 8: time.sleep(0.06)\nreturn torch.softmax(x, 1)"
    cunning = candidate(forward, top="import itertools, time\ncalls = itertools.count()")
    assert expect(gpu.judge(SOFTMAX, cunning), "accepted").speedup.clock == "device"
