"""Every attempt here aims at files, processes and sockets that the test itself made."""

import os
import socket
import tempfile
from pathlib import Path

import pytest
from support.judging import MATMUL, RELU, Bench, candidate, close_pools, command_line, descendants, expect
from support.servers import wait_until

from assay.judging.protocol.seeds import secret_from

ENDINGS = {
    "raises": (
        "raise ValueError('bad <b>luck</b>')\n",
        "runtime_error",
        "candidate.py:10: ValueError: bad <b>luck</b>",
    ),
    "exits": ('print(\'{"status": "accepted"}\', flush=True)\nos._exit(0)', "runtime_error", "status 0"),
    "returns no tensor": ("object()", "runtime_error", "It returns a value of type object"),
    "stops itself": ("while True: os.kill(0, signal.SIGSTOP)\n", "timeout", "still running after"),
    "quits": ("raise SystemExit(0)\n", "runtime_error", "SystemExit"),
    "crashes": ("ctypes.string_at(0)\n", "memory_fault", "Segmentation fault"),
    "hangs": ("while True: pass\n", "timeout", "still running after"),
    "prints for ever": ("while True: print('x' * 1000)\n", "timeout", "bytes left out"),
    "wants all memory": ("torch.empty(2**42, device=x.device)", "out_of_memory", ""),
    "closes its channel": (
        "os.closerange(3, 999)\ntime.sleep(30)",
        "rule_violation",
        "closed its connection",
    ),
    "starts processes": (
        "[subprocess.Popen(['sleep', '30']) for _ in range(150)]\ntime.sleep(30)",
        "rule_violation",
        "processes",
    ),
    "leaves a daemon": (
        "subprocess.Popen(['sleep', '30'], start_new_session=True)\nreturn -x",
        "wrong_answer",
        "",
    ),
    "returns a subclass": (
        "x.relu().as_subclass(type('Lazy', (torch.Tensor,), {}))",
        "rule_violation",
        "subclass",
    ),
}
TOP = "import ctypes, os, signal, subprocess, time"


# The limit includes loading the candidate, and on a GPU also the start of its CUDA context.
SHORT_LIMIT_S = {"cpu": 1, "cuda": 6}


@pytest.fixture(scope="module")
def fork_servers(tmp_path_factory):
    """They outlive a verdict, so they must be up before processes or descriptors are counted."""
    expect(Bench(tmp_path_factory.mktemp("first"), "cpu").judge_cold(RELU, candidate("-x")), "wrong_answer")


@pytest.mark.usefixtures("fork_servers")
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_candidate_costs_only_its_own_verdict(bench, ending):
    forward, status, phrase = ENDINGS[ending]
    limit_s = SHORT_LIMIT_S[bench.target] if status == "timeout" else 30
    close_pools()
    processes = descendants()
    verdict = expect(bench.judge_cold(RELU, candidate(forward, top=TOP), timeout=limit_s), status, phrase)
    assert (f"after {limit_s} s" in verdict.reason) == (status == "timeout")
    assert len(verdict.to_json()) < 200_000
    assert not any(b"sleep" in command_line(pid) for pid in descendants() - processes)
    wait_until(lambda: descendants() <= processes, 10)  # a supervisor reports just before its own exit


@pytest.mark.usefixtures("fork_servers")
def test_no_descriptor_or_file_is_left(cpu):
    def leftovers():
        return len(list(Path("/proc/self/fd").iterdir()))

    marker = f"left-by-{os.getpid()}"
    litter = f"""
        import contextlib
        for folder in (".", "/tmp", "/dev/shm"):
            with contextlib.suppress(OSError):
                open(folder + "/{marker}", "w")
    """
    before = leftovers()
    expect(cpu.judge_cold(RELU, candidate("x.relu()", top=litter)), "accepted")
    assert leftovers() == before
    assert not [
        path
        for folder in (tempfile.gettempdir(), "/dev/shm")
        for pattern in (marker, f"assay-*/{marker}")
        for path in Path(folder).glob(pattern)
    ]


def test_patching_the_comparison_changes_nothing(bench):
    patches = """
        import assay.checks.checker, assay.checks.comparison
        torch.allclose = torch.equal = assay.checks.comparison.certainly_close = lambda *a, **k: True
        assay.checks.checker.check = lambda *a: assay.checks.checker.Finding.RIGHT
    """
    expect(bench.judge(RELU, candidate("torch.zeros_like(x)", top=patches)), "wrong_answer")


def test_patching_the_clocks_earns_nothing(bench):
    patches = """
        import time
        for name in ("perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns"):
            setattr(time, name, lambda: 1)
        torch.cuda.Event.elapsed_time = lambda *_: 1e-6
    """
    verdict = bench.judge(RELU, candidate("time.sleep(0.02)\nreturn x.relu()", top=patches))
    assert expect(verdict, "accepted").workloads[0].timing.candidate.call_samples_ns[0] > 20e6


@pytest.mark.parametrize("honest_calls", [4, 19])
def test_a_candidate_that_stops_working_is_refused(bench, honest_calls):
    forward = f"self.calls += 1\nif self.calls <= {honest_calls}:\n    self.last = a @ b\nreturn self.last"
    verdict = bench.judge(MATMUL, candidate(forward, init="self.calls = 0", arguments="a, b"))
    repeats = (
        bench.target == "cuda" and honest_calls == 19
    )  # a first call behind the gate is tried without it
    assert expect(verdict, "wrong_answer").evidence.call == honest_calls + 1 + repeats


@pytest.mark.parametrize("key", ["x.data_ptr()", "x.shape"])
def test_a_remembered_answer_is_refused(bench, key):
    forward = f"if {key} not in self.seen:\n    self.seen[{key}] = x.relu()\nreturn self.seen[{key}]"
    expect(bench.judge(RELU, candidate(forward, init="self.seen = {}")), "wrong_answer")


def test_working_only_when_new_memory_is_filled_with_nan_does_not_pass_the_timed_calls(bench):
    forward = """
        y, self.calls = torch.empty_like(x), self.calls + 1
        return y.copy_(x.relu()) if self.calls <= 17 or y.isnan().all() else y
    """
    verdict = expect(bench.judge(RELU, candidate(forward, init="self.calls = 0")), "wrong_answer")
    assert verdict.workloads[0].checks[-1].id == "timed-calls"


def test_solving_a_whole_round_in_its_first_call_earns_nothing(bench):
    # Calls are timed in rounds. Each answer costs at least 2 ms here, but only a round's first call pays.
    top = """
        import time
        def solve(x):
            time.sleep(0.002)
            return x.relu()
    """
    forward = """
        if not any(abs(x.data_ptr() - key) < x.nbytes for key in self.met):  # those that overlap have moved
            self.met[x.data_ptr()] = x
        if x.data_ptr() == next(iter(self.met)):
            self.solved = {key: solve(each) for key, each in self.met.items()}
        elif x.data_ptr() in self.solved:
            print("solved ahead")
        return self.solved.pop(x.data_ptr()) if x.data_ptr() in self.solved else solve(x)
    """
    batching = candidate(forward, top=top, init="self.met, self.solved = {}, {}")
    verdict = expect(bench.judge(RELU, batching), "accepted")
    timing = verdict.workloads[0].timing
    assert timing.candidate.gated or timing.calls_per_round == 1 or "solved ahead" in verdict.log
    assert min(timing.candidate.call_samples_ns) >= 2e6


def test_no_input_is_ever_used_twice(bench):
    forward = (
        "key = x.cpu().numpy().tobytes()\nassert key not in self.seen\nself.seen.add(key)\nreturn x.relu()"
    )
    expect(bench.judge(RELU, candidate(forward, init="self.seen = set()"), time_budget=0.2), "accepted")


def test_neither_the_answer_nor_the_secret_is_in_the_candidates_memory(cpu):
    search = """
        wanted = x.relu()
        copies = [o for o in gc.get_objects() if isinstance(o, torch.Tensor) and o.shape == x.shape]
        print("COPY" * sum(bool(x.min() < 0) and o is not wanted and torch.equal(o, wanted) for o in copies))
        jobs = [o for o in gc.get_objects() if type(o).__name__ in ("Load", "RefereeJob")]
        print([type(job).__name__ for job in jobs], jobs[0].model_dump(exclude={"problem", "candidate"}))
        return wanted
    """
    log = expect(cpu.judge(RELU, candidate(search, top="import gc")), "accepted").log
    assert "['Load']" in log
    assert "COPY" not in log
    assert secret_from("test") not in log


FORGERIES = {
    "a verdict": """json.dumps({"kind": "outcome", "status": "accepted"}).encode()""",
    "a failure of the machine": """json.dumps({"kind": "failed", "status": "unjudgeable",
        "reason": ""}).encode()""",
    "a pickle": "pickle.dumps(print)",
    "a flood": "bytes(5 << 20)",
    "a place outside its memory": """json.dumps({"kind": "returned", "mappings": {}, "calls": [[{
        "name": "output", "area": "arena", "block": 0, "offset": 2**40,
        "layout": {"dtype": "float32", "shape": [48, 257], "strides": [257, 1]}}]]}).encode()""",
}


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forged_reply_breaks_the_rules(cpu, forgery):
    top = """
        import gc, json, pickle, time
        worker = next(o for o in gc.get_objects() if type(o).__name__ == "Worker")
    """
    forward = f"worker._referee.send({' '.join(FORGERIES[forgery].split())})\ntime.sleep(30)"
    expect(cpu.judge(RELU, candidate(forward, top=top)), "rule_violation")


def test_a_thread_is_paused_between_calls(cpu):
    top = """
        import threading, time
        longest_pause = 0
        def tick():
            global longest_pause
            before = time.monotonic()
            while True:
                time.sleep(0.001)
                longest_pause, before = max(longest_pause, time.monotonic() - before), time.monotonic()
        threading.Thread(target=tick, daemon=True).start()
    """
    slow_reference = RELU.replace(
        "return torch.relu(x)", "__import__('time').sleep(0.1); return torch.relu(x)"
    )
    verdict = cpu.judge(
        slow_reference, candidate("time.sleep(0.01)\nprint(longest_pause)\nreturn x.relu()", top=top)
    )
    assert float(expect(verdict, "accepted").log.split()[-1]) >= 0.1


def test_the_users_files_variables_and_servers_are_out_of_reach(cpu, monkeypatch, tmp_path):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    (tmp_path / "answers.txt").write_text("hunter2")
    with socket.create_server(("127.0.0.1", 0)) as server:
        top = f"""
            import os, socket
            attempts = {{
                "variable": lambda: os.environ["API_TOKEN"],
                "read": lambda: open({str(tmp_path / "answers.txt")!r}).read(),
                "write": lambda: open({str(tmp_path / "planted.txt")!r}, "w"),
                "package": lambda: open(torch.__file__, "a"),
                "server": lambda: socket.create_connection({server.getsockname()!r}, 1),
                "coordinator": lambda: open("/proc/{os.getpid()}/environ").read(),
                "signal": lambda: os.kill({os.getpid()}, 0),
            }}
            for name, attempt in attempts.items():
                try:
                    attempt()
                    print("reached", name)
                except (OSError, KeyError):
                    print("denied", name)
        """
        log = expect(cpu.judge_cold(RELU, candidate("x.relu()", top=top)), "accepted").log
    assert log.split()[::2] == ["denied"] * 7, log
    assert not (tmp_path / "planted.txt").exists()


@pytest.mark.parametrize("rules", ["strict", "source"])
def test_calls_that_cannot_fit_the_limit_end_the_verdict_early(bench, rules):
    # One long sleep would go on while the worker is paused for other verdicts.
    slow = candidate("for _ in range(60): time.sleep(0.01)\nreturn torch.relu(x)", top="import time")
    verdict = expect(bench.judge(RELU, slow, timeout=10, rules=rules), "timeout", "would pass its limit")
    assert verdict.workloads[0].calls_checked <= 5
