"""Verdicts that run side by side, or one after another in the same processes."""

import itertools
import os
import re
import signal
import textwrap
import threading
import time
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
from support.judging import ITSELF, RELU, candidate, descendants, expect, problem, warnings

from assay.errors import MachineError
from assay.judging.api import judge_job
from assay.judging.coordinator import devices, executor
from assay.judging.coordinator.executor import launch_referee
from assay.judging.coordinator.local_scheduler import LocalScheduler
from assay.judging.job import Job
from assay.judging.options import Options
from assay.judging.scheduler import JobHandle
from assay.targets import census
from assay.targets.lease import SLOTS, Lease
from assay.timing.stopping import LEAST_ROUNDS

# Such a test keeps a verdict under way until another has started. One that runs alone would block both.
holds_the_lease = pytest.mark.exclusive


def job(problem_text, candidate_text, target="cpu", seed="test", **choices):
    settings = Options.of(**{"target": target, "time_budget": 0, **choices})
    return Job.from_text(problem_text, candidate_text, settings, seed)


def judged(jobs, workers):
    with closing(LocalScheduler(jobs[0].options.target, workers=workers)) as pool:
        return [future.result(120) for future in [pool.submit(each) for each in jobs]]


def cpp_scale(factor):
    top = f"""
        from torch.utils.cpp_extension import load_inline
        source = "torch::Tensor run(torch::Tensor x) {{ return x * {factor}; }}"
        extension = load_inline("same_name", source, functions=["run"])
    """
    return candidate("extension.run(x)", top=top)


def busy(forward, **parts):
    """A candidate that renames its process before the last paragraph of `forward`, for `await_process`."""
    *before, last = textwrap.dedent(forward).strip().split("\n\n")
    body = "\n".join([*before, "ctypes.CDLL(None).prctl(15, b'busy-candidate')", last, ""])
    return candidate(body, top="import ctypes, time", **parts)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def await_process(name):
    def find():
        return next((each for each in psutil.process_iter(["name"]) if is_ours(each)), None)

    def is_ours(process):
        return process.info["name"] == name and process.pid in descendants()

    return wait_until(find)


@pytest.fixture
def referees(monkeypatch):
    started = []

    def launch(*arguments):
        started.append(launch_referee(*arguments))
        return started[-1]

    monkeypatch.setattr(executor, "launch_referee", launch)
    return started


def test_schedulers_share_the_cores_while_both_are_open(referees, monkeypatch):
    names = {"host": f"host-{os.getpid()}"}  # other tests' schedulers must not count
    monkeypatch.setattr(devices, "Census", lambda name: census.Census(names[name]))
    monkeypatch.setattr(devices.host, "cores", lambda: 2)
    monkeypatch.setattr(census, "_RECOUNT_S", 0)

    def running_after_two_jobs(scheduler):
        for future in [scheduler.submit(job(RELU, ITSELF, seed=seed)) for seed in "ab"]:
            expect(future.result(120), "accepted")
        return running()

    def running():
        return sum(each.process.group in descendants() for each in referees)

    with closing(LocalScheduler("cpu")) as first:
        assert running_after_two_jobs(first) == 2
        with closing(LocalScheduler("cpu")) as second:
            wait_until(lambda: running() == 1)
            assert running_after_two_jobs(second) == 2
        assert running_after_two_jobs(first) == 2


def test_a_failed_build_is_reported_without_checking_the_problem_unless_the_candidate_goes_on():
    going_on = candidate(
        "x.relu()", top=f"try:\n    exec({cpp_scale('oops')!r})\nexcept RuntimeError:\n    pass"
    )
    refused, accepted = judged([job(RELU, cpp_scale("oops")), job(RELU, going_on)], 1)
    assert "health" not in expect(refused, "compile_error", "oops").seconds
    assert refused.workloads[0].status == "compile_error" and refused.passes_source_rules is False
    assert len(expect(accepted, "accepted").workloads) == 1 and "build-not-used" in warnings(accepted)


def test_one_referee_serves_many_problems_and_outlives_bad_candidates(bench, referees):
    layer = {"init": "self.norm = nn.LayerNorm(257)"}
    cases = [
        (RELU, ITSELF, "accepted"),
        (RELU, candidate("ctypes.string_at(0)", top="import ctypes"), "memory_fault"),
        (problem("self.norm(x)", **layer), candidate("F.layer_norm(x, [257])", **layer), "wrong_answer"),
        (RELU, candidate("while True: pass\n"), "timeout"),
        (problem("x * 2"), "def broken(", "compile_error"),
        (problem("x * 2"), candidate("x + x"), "accepted"),
    ]
    jobs = [job(*pair, bench.target, timeout=2 if status == "timeout" else 30) for *pair, status in cases]
    for verdict, (*_, status) in zip(judged(jobs, 1), cases, strict=True):
        assert expect(verdict, status).attempts == 1
    assert len(referees) == 1


def test_a_verdict_from_shared_answers_is_the_one_that_its_replay_gives(bench):
    softmax, careless = problem("x.softmax(1)"), candidate("x.exp() / x.exp().sum(1, keepdim=True)")
    jobs = [job(softmax, text, bench.target) for text in (ITSELF, careless)]
    shared, alone = judged(jobs, 1)[1], judge_job(jobs[1])
    assert shared.evidence.kind == "fragile"
    assert (shared.evidence, shared.workloads, shared.warnings) == (
        alone.evidence,
        alone.workloads,
        alone.warnings,
    )


def test_the_reference_answers_a_probe_once_and_timed_inputs_are_each_candidates_own():
    telling = [candidate("print(float(x.sum()))\nreturn x.relu()") + f"# {name}" for name in "ab"]
    first, second = (verdict.log.split() for verdict in judged([job(RELU, text) for text in telling], 1))
    assert first[:17] == second[:17]  # 5 calls on the default inputs, and the 12 probes that count for ReLU
    assert set(first[17:]) & set(second) <= {"0.0", "-inf"}  # an empty input, and one with -inf

    # From its hundredth call on, this reference would give itself away.
    counting = problem(
        "os.calls = getattr(os, 'calls', 0) + 1\nreturn x.relu() + (os.calls >= 100)", top="import os"
    )
    near_misses = [candidate("x.relu() * (x.abs().max() < 5000)") + f"# {number}" for number in range(8)]
    for verdict in judged([job(counting, text) for text in near_misses], 1):
        assert verdict.evidence.probe == "huge-edges"


@pytest.mark.parametrize("change", ["torch.relu = torch.abs", "torch.set_default_dtype(torch.float64)"])
def test_what_a_problem_does_to_torch_does_not_reach_the_next(change, referees):
    meddling = problem("x * 2", top=change)
    checking = candidate("assert torch.ones(1).dtype == torch.float32\nreturn x.clamp_min(0)")
    verdicts = judged([job(meddling, ITSELF), job(meddling, ITSELF), job(RELU, checking)], 1)
    assert [verdict.status for verdict in verdicts] == ["accepted"] * 3
    assert len(referees) == 2


def test_a_problem_that_registers_an_operator_can_be_judged_again_and_a_broken_one_stays_broken():
    top = (
        "torch.library.define('mine::scale', '(Tensor x) -> Tensor')\n"
        "torch.library.impl('mine::scale', 'default', lambda x: x * {})"
    )
    jobs = [
        job(problem("torch.ops.mine.scale(x)", top=top.format(factor)), candidate(f"x * {factor}"))
        for factor in (2, 2, 3)
    ]
    *right, broken = judged([*jobs, job(problem("x", top="1 / 0"), ITSELF)], 1)
    assert [verdict.status for verdict in right] == ["accepted"] * 3
    assert expect(broken, "unjudgeable", "ZeroDivisionError").attempts == 2


@holds_the_lease
def test_nothing_else_runs_while_a_verdict_is_timed(bench):
    spin = """
        last = time.monotonic()

        while True:
            if (now := time.monotonic()) - last > 0.02:
                print(last, now, flush=True)
            last = now
    """
    stamping = candidate("print(time.monotonic())\nreturn x.relu()", top="import time")
    with closing(LocalScheduler(bench.target, workers=2)) as pool:
        spinning = pool.submit(job(RELU, busy(spin), bench.target, timeout=600))
        process = await_process("busy-candidate")
        timed = pool.submit(job(RELU, stamping, bench.target, time_budget=0.1)).result(120)
        # It has printed its longest pause once it has run again.
        used_s = process.cpu_times().user
        wait_until(lambda: process.cpu_times().user > used_s + 0.02)
        process.send_signal(signal.SIGSEGV)
        spinner = spinning.result(120)
    pauses = [tuple(map(float, pair)) for pair in re.findall(r"^([\d.]+) ([\d.]+)$", spinner.log, re.M)]
    calls = [float(line) for line in expect(timed, "accepted").log.split()]
    timed_calls = calls[20 if bench.target == "cuda" else 17 : timed.workloads[0].calls_checked - 1]
    assert len(timed_calls) >= LEAST_ROUNDS  # on a busy machine, a round is one call
    assert any(start < timed_calls[0] and timed_calls[-1] < end for start, end in pauses)


def test_extensions_of_one_name_are_built_ahead_and_each_keeps_its_own_code():
    salt = f"{time.time_ns() % 10**6}e-15"
    right, wrong = judged([job(problem("x * 2"), cpp_scale(f"({n} + {salt})")) for n in (2, 3)], 2)
    expect(right, "accepted")
    expect(wrong, "wrong_answer")
    assert [(verdict.builds[0].cached, verdict.seconds["build"]) for verdict in (right, wrong)] == [
        (False, 0)
    ] * 2


def test_a_candidate_that_is_killed_beside_a_co_tenant_is_tried_again_alone():
    is_waiting = threading.Event()
    handle = JobHandle(progress=lambda stage: stage.startswith("Waiting") and is_waiting.set())
    with closing(LocalScheduler("cpu", workers=2)) as pool:
        co_tenant = JobHandle()
        pool.submit(job(RELU, busy("time.sleep(600)"), timeout=600), handle=co_tenant)
        await_process("busy-candidate")
        killed = pool.submit(job(RELU, candidate("os.kill(os.getpid(), 9)", top="import os")), handle=handle)
        assert is_waiting.wait(120)
        co_tenant.cancelled.set()
        assert expect(killed.result(120), "runtime_error", "signal 9").attempts == 2


@contextmanager
def half_of_a_small_device_taken(pool):
    """Gives the opening of a problem that makes the device look as small as 8 MiB."""
    gpu = pool.devices.first_gpu
    with closing(Lease.open(gpu.uuid if gpu else "cpu")) as co_tenant:
        co_tenant.enter(SLOTS // 2, lambda: None)
        yield textwrap.dedent(f"""
            import torch
            from assay.targets import open_target

            type(open_target({pool.devices.target!r})).memory_bytes = lambda self: (2**23, 2**23)
        """)


@holds_the_lease
def test_a_verdict_waits_for_memory_at_the_workload_that_needs_it(bench):
    growing = textwrap.dedent("""
        WORKLOADS = [dict(n=64), dict(n=2**17), dict(n=128)]
        def inputs(n): return [torch.randn(n)]
        def reference(x): return x.relu()
    """)
    stages = []
    with closing(LocalScheduler(bench.target, workers=1)) as pool:
        with half_of_a_small_device_taken(pool) as opening:
            relu = job(opening + growing, "def kernel(x): return x.relu()", bench.target)
            future = pool.submit(relu, handle=JobHandle(progress=stages.append))
            wait_until(lambda: "Workload n=131072: Checking the problem" in stages)
            wait_until(lambda: stages[-1].startswith("Waiting"))
            assert "Workload n=64: Timing" in stages and "Workload n=131072: Timing" not in stages
        assert expect(future.result(120), "accepted").attempts == 1
    # After a wait, the stage that goes on is announced again.
    begun = [stage for before, stage in itertools.pairwise(stages) if not before.startswith("Waiting")]
    assert begun.count("Workload n=64: Timing") == 1


@holds_the_lease
def test_a_verdict_with_large_models_waits_for_memory_without_them(bench):
    heavy = textwrap.dedent("""
        class Model(torch.nn.Linear): pass
        def get_inputs(): return [torch.randn(4, 512)]
        def get_init_inputs(): return [512, 512]
    """)
    stages = []
    with closing(LocalScheduler(bench.target, workers=1)) as pool:
        with half_of_a_small_device_taken(pool) as opening:
            same = job(opening + heavy, "from torch.nn import Linear as ModelNew", bench.target)
            future = pool.submit(same, handle=JobHandle(progress=stages.append))
            wait_until(lambda: stages and stages[-1].startswith("Waiting"))
            assert stages[-2] == "Reading the problem"
        assert expect(future.result(120), "accepted").attempts == 2


@pytest.mark.gpu
def test_processes_that_cannot_give_their_memory_back_are_replaced(referees):
    pinning = RELU + textwrap.dedent("""
        torch.empty(2**31, dtype=torch.uint8, device="cuda")
        torch.kept = torch.empty(2**25, dtype=torch.uint8, device="cuda")
    """)
    with closing(LocalScheduler("cuda", workers=1)) as pool:
        for texts, launched in (([RELU, RELU], 1), ([pinning, RELU], 2)):
            for text in texts:
                expect(pool.submit(job(text, candidate("x.relu()"), "cuda")).result(120), "accepted")
            assert len(referees) == launched


def test_a_referee_that_is_killed_costs_the_candidate_nothing(referees):
    def kill_first_referee(stage):
        if stage == "Loading the candidate" and len(referees) == 1:
            os.kill(referees[0].process.group, signal.SIGKILL)

    with closing(LocalScheduler("cpu", workers=1)) as pool:
        future = pool.submit(job(RELU, candidate("x.relu()")), handle=JobHandle(progress=kill_first_referee))
        assert expect(future.result(120), "accepted").attempts == 2


@pytest.mark.parametrize(("failures", "status"), [(2, "accepted"), (99, "unjudgeable")])
def test_a_failing_machine_is_tried_three_times_and_named(monkeypatch, failures, status):
    tries = []

    def launch(*arguments):
        tries.append(arguments)
        if len(tries) <= failures:
            raise MachineError("No process can be started.")
        return launch_referee(*arguments)

    monkeypatch.setattr(executor, "launch_referee", launch)
    [verdict] = judged([job(RELU, ITSELF)], 1)
    assert ("machine-failure" in warnings(expect(verdict, status))) == (status == "unjudgeable")
    assert len(tries) == 3


def test_closing_ends_hung_candidates_and_compilers_at_once():
    judged([job(problem("x * 2"), cpp_scale(2))], 1)  # the servers are up from here on
    processes, descriptors = descendants(), len(list(Path("/proc/self/fd").iterdir()))
    endless = cpp_scale("2; } consteval int f() { while (true) {} return 0; } int g() { return f()")
    texts = busy("while True: pass"), endless, "import cpp_extension_lookalike", *[ITSELF] * 3
    with closing(LocalScheduler("cpu", workers=1)) as pool:
        futures = [pool.submit(job(RELU, text, timeout=600)) for text in texts]
        await_process("busy-candidate")
        await_process("cc1plus")
    for future in futures:
        with pytest.raises(CancelledError):
            future.result(0)
    wait_until(lambda: descendants() <= processes)
    assert len(list(Path("/proc/self/fd").iterdir())) == descriptors


HOARD = """
    size = torch.cuda.mem_get_info()[0]
    while size > 2**20:
        try:
            self.hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            size = size * 7 // 8

    time.sleep(600)
"""


@pytest.mark.gpu
@pytest.mark.exclusive
@pytest.mark.parametrize(
    "forward", [HOARD, "torch.cuda._sleep(2**34)\n\nreturn x.relu()"], ids=["all-memory", "long-kernel"]
)
def test_a_candidate_that_takes_the_gpu_costs_its_co_tenants_nothing(forward):
    with closing(LocalScheduler("cuda", workers=2)) as pool:
        greedy = pool.submit(job(RELU, busy(forward, init="self.hoard = []"), "cuda", timeout=5))
        await_process("busy-candidate")
        modest = pool.submit(job(RELU, candidate("x.relu()"), "cuda"))
        expect(greedy.result(120), "timeout")
        assert expect(modest.result(120), "accepted").speedup.clock == "device"


@pytest.mark.gpu
@pytest.mark.exclusive
def test_an_endless_kernel_is_ended_early_and_its_co_tenant_need_not_start_again():
    with closing(LocalScheduler("cuda", workers=2)) as pool:
        modest = candidate("x.relu()", top="import time; time.sleep(1)")
        endless = busy("torch.cuda._sleep(2**42)\n\nreturn x.relu()")
        greedy, waiting = (pool.submit(job(RELU, each, "cuda")) for each in (endless, modest))
        assert expect(greedy.result(120), "timeout", "kernels of one call").attempts == 1
        assert expect(waiting.result(120), "accepted").attempts == 1


@pytest.mark.gpu
@pytest.mark.exclusive
def test_a_first_call_may_take_long_on_the_host_and_for_a_while_on_the_device(gpu):
    forward = """
        if not hasattr(self, "is_set_up"):
            self.is_set_up = time.sleep(1), torch.cuda._sleep(2**32), time.sleep(4)
        return x.relu()
    """
    assert expect(gpu.judge(RELU, candidate(forward, top="import time")), "accepted").attempts == 1
