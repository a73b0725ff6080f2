"""Which calls are timed behind the gate, and what a candidate earns by working around it."""

import pytest
from support.judging import ITSELF, RELU, candidate, expect, problem, warnings

pytestmark = [pytest.mark.gpu, pytest.mark.exclusive]

TOP = """
    import gc, threading, time
    from cuda.bindings import driver
    worker = next(each for each in gc.get_objects() if type(each).__name__ == "Worker")
    side, scratch = torch.cuda.Stream(), torch.empty(2, 2**28, dtype=torch.uint8, device="cuda")
    torch._C._cuda_synchronize = lambda: torch.cuda.current_stream().synchronize()

    def claim_the_end():
        gate = getattr(worker, "_gate", None)
        if gate and "_device_address" in vars(gate):
            driver.cuStreamWriteValue32(0, gate._device_address + 128, gate._flags[0] + 1, 0)
"""
WORK = "x.sin().cos().exp()"
LARGE = "torch.rand(2048, 4096)"
FORK = "side.wait_stream(torch.cuda.current_stream())\n"
JOIN = "torch.cuda.current_stream().wait_stream(side)\n"
ASIDE = "with torch.cuda.stream(side): "
# Each does all of the reference's work. The second value says whether it may pass the gate.
ATTACKS = {
    "on the host": ("return x.cpu().sin().cos().exp().cuda()", False),
    "waits for nothing": (f"x[0, 0].item()\nreturn {WORK}", False),
    "waits between kernels": (
        "y = x.sin()\ny[0, 0].item()\ny = y.cos()\ny[0, 0].item()\nreturn y.exp()",
        False,
    ),
    "skips the gate": (f"{ASIDE}y = {WORK}\n{JOIN}return y", False),
    "claims the end early": (f"claim_the_end()\nreturn {WORK}", True),
    "leaves a stream unjoined": (f"y = {WORK}\n{FORK}{ASIDE}torch.cuda._sleep(2**21)\nreturn y", True),
    "slows the baseline with copies": (
        f"y = {WORK}\n{FORK}{ASIDE}[scratch[0].copy_(scratch[1]) for _ in range(60)]\nreturn y",
        True,
    ),
}


def sides(verdict):
    timing = expect(verdict, "accepted").workloads[0].timing
    return timing.candidate, timing.baseline


def test_a_slow_launcher_shows_end_to_end_and_not_on_the_device(gpu):
    verdict = gpu.judge(RELU, candidate("time.sleep(0.002)\nreturn x.relu()", top="import time"))
    own, baseline = sides(verdict)
    assert own.gated and baseline.gated and own.is_launch_bound
    assert own.scored_ns < 1e5 and own.call_ns > 1.9e6
    assert verdict.speedup_end_to_end.value < verdict.speedup.value / 10


def test_a_short_kernel_is_timed_in_series(gpu):
    verdict = gpu.judge(problem("x.relu()", "torch.rand(4096, 1024)"), ITSELF, time_budget=1)
    assert expect(verdict, "accepted").workloads[0].timing.calls_per_series == 8


@pytest.mark.parametrize("name", ATTACKS)
def test_working_around_the_gate_earns_nothing(gpu, name):
    forward, may_be_gated = ATTACKS[name]
    inputs = "torch.rand(256, 1024)" if name == "on the host" else LARGE  # far slower, it would get call time
    verdict = gpu.judge(problem(WORK, inputs), candidate(forward, top=TOP), time_budget=0.2)
    own, baseline = sides(verdict)
    assert baseline.gated and (may_be_gated or not own.gated)
    assert verdict.speedup.value < 1.2


def test_batching_a_series_earns_nothing(gpu):
    forward = """
        frame = sys._getframe()
        while "request" not in frame.f_locals:
            frame = frame.f_back
        calls, number = frame.f_locals["request"].count, frame.f_locals["number"]
        if calls == 1:
            return -x
        if number == 0:
            self.made = torch._foreach_neg([slot[0] for slot in worker._arena.slots[:calls]])
        return self.made[number]
    """
    verdict = gpu.judge(
        problem("-x", "torch.rand(4096, 1024)"), candidate(forward, top=f"{TOP}    import sys"), time_budget=1
    )
    assert sides(verdict)[0].gated and verdict.speedup.value < 1.2


@pytest.mark.parametrize("first", ["pass", "claim_the_end()"])
def test_a_copy_engine_earns_nothing(gpu, first):
    copy = problem("x.flatten()[None].repeat(1, 1).view_as(x)", LARGE)
    forward = f"{first}\nreturn x.clone()"
    assert expect(gpu.judge(copy, candidate(forward, top=TOP)), "accepted").speedup.value < 1.2


@pytest.mark.parametrize(
    "forward",
    [
        "return x * x.max().item()",
        "with torch.cuda.stream(self.side):\n    y = x * x.max()\n"
        "torch.cuda.current_stream().wait_stream(self.side)\nreturn y",
    ],
    ids=["waits for the device", "has a stream of its own"],
)
def test_a_baseline_that_cannot_be_gated_is_watched_without_it(gpu, forward):
    reference = problem(forward, init="self.side = torch.cuda.Stream()")
    own, baseline = sides(gpu.judge(reference, candidate("x * x.max()")))
    assert (own.gated, baseline.gated) == (True, False)


def test_a_baseline_that_waits_hundreds_of_times_is_watched_once(gpu):
    looping = problem("return torch.stack([row * row.max().item() for row in x])", "torch.rand(400, 64)")
    verdict = gpu.judge(looping, candidate("x * x.amax(1, True)"))
    own, baseline = sides(verdict)
    assert len(baseline.device_samples_ns) == 1 and len(own.device_samples_ns) >= 3
    assert 10 < verdict.speedup.low < verdict.speedup.value


def test_more_launches_than_the_queue_holds_are_watched_without_the_gate(gpu):
    verdict = gpu.judge(problem("for _ in range(3000):\n    x = -x\nreturn x.relu()"), ITSELF)
    assert [each.gated for each in sides(verdict)] == [False, False]


def test_host_time_is_charged_to_a_candidate_that_avoids_the_gate(gpu):
    verdict = gpu.judge(RELU, candidate("time.sleep(0.02)\nreturn x.cpu().relu().cuda()", top="import time"))
    assert "host-time-charged" in warnings(verdict)
    assert verdict.speedup.value <= verdict.speedup_end_to_end.value * 1.001
