"""Compilers and autotuners that run in the candidate's process are building, within bounds."""

import pytest
from support.judging import RELU, candidate, expect

from assay.judging.coordinator import build_service

TIMEOUT_S = 1.0
# A stand-in for Triton, beside the candidate. Its functions have the real ones' names.
STAND_IN = """
import importlib, pathlib, sys, time
files = {
    "compiler/compiler.py": "def compile(work): work()",
    "runtime/autotuner.py": "class Autotuner:\\n    def _bench(self, work): work()",
}
for name, text in {"__init__.py": "", **files}.items():
    path = pathlib.Path("packages/triton", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
sys.path.insert(0, "packages")
from triton.compiler.compiler import compile
from triton.runtime.autotuner import Autotuner
calls = []
"""


def first_call_runs(statement):
    return candidate(f"if not calls:\n    calls.append(1)\n    {statement}\nreturn x.relu()", top=STAND_IN)


@pytest.mark.parametrize(
    "statement",
    [
        "compile(lambda: time.sleep(1.5))",
        "[Autotuner()._bench(lambda: time.sleep(0.3)) for _ in range(5)]",
        "import subprocess; subprocess.run('sleep 1.5 | g++ -xc++ -fsyntax-only -', shell=True, check=True)",
    ],
    ids=["compiler", "autotuner", "subprocess"],
)
def test_building_does_not_use_up_the_running_time(cpu, statement):
    verdict = expect(cpu.judge(RELU, first_call_runs(statement), timeout=TIMEOUT_S), "accepted")
    assert verdict.seconds["build"] > TIMEOUT_S


@pytest.mark.parametrize(
    "statement",
    ["Autotuner()._bench(lambda: time.sleep(1e4))", "import os; os.system('sleep 10000')"],
    ids=["in an autotuner", "in another program"],
)
def test_a_hang_is_not_building(cpu, statement):
    verdict = expect(cpu.judge(RELU, first_call_runs(statement), timeout=TIMEOUT_S), "timeout")
    assert verdict.seconds["build"] < TIMEOUT_S


def test_a_claim_to_be_compiling_is_bounded(cpu, monkeypatch):
    monkeypatch.setattr(build_service, "BUILD_TIMEOUT_S", 1.0)
    verdict = cpu.judge(RELU, first_call_runs("compile(lambda: time.sleep(1e4))"), timeout=TIMEOUT_S)
    assert expect(verdict, "timeout", "used up their").seconds["build"] == pytest.approx(1.0)


def test_compiling_in_a_timed_call_is_charged(cpu):
    verdict = cpu.judge(RELU, candidate("compile(lambda: time.sleep(0.02))\nreturn x.relu()", top=STAND_IN))
    timing = expect(verdict, "accepted").workloads[0].timing
    # The overhead that is subtracted grows to milliseconds on a busy machine.
    assert timing.candidate.scored_ns + timing.round_overhead_ns >= 0.02e9


def test_the_memory_check_leaves_compiled_functions_as_they_are(cpu):
    top = """
        graphs, runs = [], []
        most = 2 if torch.__version__ < "2.11" else 1  # torch 2.9 compiles once more under any dispatch mode
        def backend(graph, inputs):
            graphs.append(graph)
            return lambda *tensors: runs.append(1) or graph(*tensors)
        @torch.compile(backend=backend, dynamic=True)
        def relu(x):
            y = x.relu()
            y.sum().item()  # a graph break, at which operators run eagerly
            return y
    """
    forward = "runs.clear()\ny = relu(x)\nassert len(runs) == 1 <= len(graphs) <= most, graphs\nreturn y"
    verdict = expect(cpu.judge(RELU, candidate(forward, top=top)), "accepted")
    assert {check.id: check.result for check in verdict.workloads[0].checks}["memory"] == "passed"
    assert verdict.seconds["build"] > 0
