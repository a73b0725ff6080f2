"""A baseline that is another candidate is trusted as little as the candidate."""

from dataclasses import replace

import pytest
from support.judging import candidate, expect, kernel, plain_problem, problem, warm_pool, warnings

from assay.comparing import procedure
from assay.comparing.plan import plan
from assay.formats import open_candidate, open_problem
from assay.judging.options import Options
from assay.judging.scheduler import JobHandle

DOUBLE = plain_problem("torch.randn(8, 64)", "x * 2")
RIGHT = kernel("x + x")
STOPS_WORKING = kernel("calls.append(0)\nreturn x * 2 if len(calls) < 8 else x * 0", top="calls = []")


def against(bench, stated, own, rival):
    (bench.folder / "rival.py").write_text(rival)
    return expect(bench.judge(stated, own, baseline=bench.folder / "rival.py"), "accepted")


def test_its_timed_calls_are_checked(bench):
    assert "baseline-differs" in warnings(against(bench, DOUBLE, RIGHT, STOPS_WORKING))


def test_it_cannot_reach_the_inputs_of_the_others(bench):
    verdict = against(bench, DOUBLE, RIGHT, kernel("y = x * 2\nx.zero_()\nreturn y"))
    (warning,) = (each for each in verdict.warnings if each.id == "baseline-differs")
    assert "It writes to input 0" in warning.message


def test_its_slow_bookkeeping_is_not_subtracted(cpu):
    top = """
        import time
        from assay.sandbox.channel import Channel
        send = Channel.send
        Channel.send = lambda *given, **named: (time.sleep(0.02), send(*given, **named))[1]
    """
    slow = "time.sleep(0.002)\nreturn x * 2"
    verdict = against(cpu, DOUBLE, kernel(slow, top="import time"), kernel(slow, top=top))
    timing = verdict.workloads[0].timing
    assert timing.candidate.scored_ns > 1.5e6


def test_one_with_state_and_other_weights_is_right(bench):
    forward = "self.total += 1\nreturn self.layer(x) + self.total"
    init = "self.layer = nn.Linear(257, 8)\nself.register_buffer('total', torch.zeros(()))"
    own, rival = candidate(forward, init=init), candidate(forward, init=f"torch.rand(3)\n{init}")
    assert "baseline-differs" not in warnings(against(bench, problem(forward, init=init), own, rival))


def test_a_reference_may_reuse_its_output_buffer(cpu):
    reusing = plain_problem("torch.randn(8, 64)", "torch.mul(x, 2, out=kept)", top="kept = torch.empty(0)")
    assert "baseline-differs" not in warnings(against(cpu, reusing, RIGHT, RIGHT))


def test_a_comparison_with_one_that_is_wrong_only_as_the_baseline_is_unclear(cpu):
    stated, code = cpu.write(DOUBLE, RIGHT)
    options = Options.of(target="cpu", time_budget=0)
    first, second = plan(open_problem(stated), [open_candidate(code)] * 2, {}, options, "test")
    ahead, behind = second.against_first
    cheating = behind.model_copy(
        update={"baseline": behind.baseline.model_copy(update={"text": STOPS_WORKING})}
    )
    entrants = [first, replace(second, against_first=(ahead, cheating))]
    found = procedure.run(entrants, warm_pool("cpu"), JobHandle()).candidates[1]
    assert (found.against_first, found.over_first) == ("unclear", None)
    assert found.note.startswith(f"{second.name} was timed as the baseline. The baseline would be refused.")


@pytest.mark.gpu
@pytest.mark.exclusive
def test_work_on_the_host_is_charged_to_it(gpu):
    stated = plain_problem("torch.rand(256, 1024)", "x.sin().cos().exp()")
    verdict = against(gpu, stated, kernel("x.sin().cos().exp()"), kernel("x.cpu().sin().cos().exp().cuda()"))
    rival = verdict.workloads[0].timing.baseline
    assert not rival.gated
    assert verdict.speedup.value >= 0.99 * verdict.speedup_end_to_end.value > 2
