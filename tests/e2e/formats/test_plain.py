import subprocess
import sys
import time

import pytest
import torch
from support.judging import ITSELF, RELU, candidate, expect, problem, run_command

from assay import Speedup, UsageError
from assay.testing import assert_kernel

PROBLEM = """import torch
WORKLOADS = [{"rows": 16}, {"rows": 32}]
def inputs(rows, columns=64):
    return torch.rand(rows, columns)
def reference(x):
    return x.softmax(1)
"""
TILED = "def kernel(x):\n    y = x.softmax(1)\n    y[len(x) // 16 * 16:] = 0\n    return y"


def draw():
    return [torch.rand(40, 50)]


def double(x):
    return x + x


def slow_double(x):
    time.sleep(0.005)
    return 2 * x


def double_of_size(x):
    return 2 * x.abs()


def test_the_starter_passes_its_own_test_and_is_never_overwritten(tmp_path):
    folder = tmp_path / "my kernel"
    assert run_command("init", folder).returncode == 0
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert "1 passed" in tested.stdout
    (folder / "kernel.py").write_text("mine")
    assert (run_command("init", folder).returncode, (folder / "kernel.py").read_text()) == (2, "mine")


def test_only_a_declared_size_must_be_general(bench):
    verdict = expect(bench.judge(PROBLEM, TILED), "accepted")
    assert [each.id for each in verdict.workloads] == ["rows=16", "rows=32"]
    expect(bench.judge(PROBLEM + "VARIABLE = ['rows']", TILED), "wrong_answer", "rows=21")


def test_whole_numbers_in_floats_are_not_taken_for_rounded_ones(bench):
    counts = "torch.bincount(x.long(), minlength=8).float()"
    bins = "import torch\ndef inputs(): return torch.randint(8, (99999,)).float()\n"
    bins += f"def reference(x): return {counts}"
    expect(bench.judge(bins, f"import torch\ndef kernel(x): return {counts}"), "accepted")
    expect(bench.judge(bins, f"import torch\ndef kernel(x): return {counts} * 0.99"), "wrong_answer")


def test_options_reach_the_inputs_and_a_kernel_may_import_the_files_beside_it(cpu):
    (cpu.folder / "helpers").mkdir()
    (cpu.folder / "helpers/maths.py").write_text("def kernel(x):\n    return x.log_softmax(1).exp()")
    verdict = cpu.judge(PROBLEM, "from helpers.maths import kernel", constants={"rows": 3}, backward=True)
    assert [(each.id, each.inputs[0]) for each in expect(verdict, "accepted").workloads] == [
        ("rows=3", "float32[3, 64]"),
        ("backward", "float32[3, 64]"),
    ]
    with pytest.raises(UsageError, match="no parameter named depth"):
        cpu.judge(PROBLEM, TILED, constants={"depth": 3})


def test_assert_kernel_takes_functions():
    options = {"inputs": draw, "target": "cpu", "time_budget": 0}
    timing = assert_kernel(slow_double, double, **options).workloads[0].timing
    assert min(timing.baseline.call_samples_ns) > 5e6  # the first function is the reference
    with pytest.raises(AssertionError, match="wrong_answer: Wrong on inputs of both signs"):
        assert_kernel(double, double_of_size, **options)


@pytest.mark.parametrize("stated", [PROBLEM, RELU])
def test_a_c_file_for_a_python_problem_is_told_how_to_become_a_candidate(cpu, stated):
    (kernel := cpu.folder / "kernel.c").write_text("void kernel(float* x) {}")
    with pytest.raises(UsageError, match=r"takes a Python candidate, and kernel.c .*cpp_extension.load"):
        cpu.judge_files(cpu.write(stated, "")[0], kernel)


def test_a_required_speedup_is_held_against_the_lower_end(cpu, monkeypatch):
    paths = cpu.write(RELU, ITSELF)
    verdict = assert_kernel(*paths, target="cpu", time_budget=0)

    def require(least, measured):
        monkeypatch.setattr(
            "assay.testing.judge_job", lambda _: verdict.model_copy(update={"speedup": measured})
        )
        return assert_kernel(*paths, min_speedup=least)

    measured = Speedup(value=3, low=1.5, high=6, clock="call")
    assert require(1.5, measured).speedup == measured
    with pytest.raises(AssertionError, match=r"3x \(95% interval 1.5 to 6\), and 2x is required"):
        require(2, measured)
    with pytest.raises(AssertionError, match="no workload was timed"):
        require(2, None)


def test_a_kernelbench_problem_that_names_the_gpu_and_fixes_its_seed_runs_on_the_cpu(cpu):
    stated = problem("x.cuda().relu()", "torch.manual_seed(0) and torch.rand(rows, cols, device='cuda:0')")
    expect(cpu.judge(stated, candidate("x.relu()")), "accepted")


def test_a_file_with_one_bad_byte_keeps_its_other_characters(cpu):
    paths = cpu.write(PROBLEM, "def kernel(x):\n    größe = len('µ')\n    return x.softmax(größe)  # @\n")
    paths[1].write_bytes(paths[1].read_bytes().replace(b"@", b"\x93"))
    expect(cpu.judge_files(*paths), "accepted")


def test_namedtuples_reach_a_kernel_that_cannot_see_their_classes(bench):
    stated = """import collections, torch
Pair = collections.namedtuple("Pair", "left right")
def inputs():
    x = torch.rand(8, 16)
    return [Pair(x, {"inner": Pair(torch.rand(8, 16), 2.0)}), torch.rand(8, 16).max(1, keepdim=True)]
def reference(pair, top):
    inner = pair.right["inner"]
    return Pair(pair.left + inner.left * inner.right, top.values)
"""
    kernel = """import torch
def kernel(pair, top):
    assert type(pair).__name__ == "Pair" and type(top) is torch.return_types.max
    inner = pair.right["inner"]
    return inner.right * inner.left + pair.left, top.values.clone()
"""
    expect(bench.judge(stated, kernel), "accepted")
    expect(bench.judge(stated, kernel.replace(".clone()", " + 1")), "wrong_answer", "output[1]")


def test_a_kernelbench_problems_namedtuple_keeps_its_class_at_other_sizes_too(cpu):
    top = """
        from typing import NamedTuple
        class Pair(NamedTuple):
            left: torch.Tensor
            right: torch.Tensor
            def total(self):
                return self.left + self.right
    """
    stated = problem("x.total()", "Pair(torch.rand(rows, cols), torch.rand(rows, cols))", top=top)
    verdict = expect(cpu.judge(stated, candidate("assert type(x) is Pair\nreturn x.total()")), "accepted")
    assert ("other-sizes", "passed") in [(each.id, each.result) for each in verdict.workloads[0].checks]


def test_many_workloads_share_the_probes(cpu):
    rows = [8, 32768, 32769, 32770, 32771, 32772, 9]
    many = PROBLEM.replace('[{"rows": 16}, {"rows": 32}]', str([{"rows": each} for each in rows]))
    many = many.replace("x.softmax(1)", "x.clamp(-50, 50)")
    verdict = expect(cpu.judge(many, "def kernel(x):\n    return x.clamp(-50, 50)"), "accepted")
    small, first, *later, last = (
        {check.id for check in each.checks if check.result == "passed"} for each in verdict.workloads
    )
    assert {"huge", "ties", "tiny"} <= small == first == set.union(*later)
    assert all({"signed", "edges", "outliers"} < each < first for each in later)
    assert {"signed", "edges", "outliers"} < last & first < first
    # Only one probe has no value above -120, and the first large workload does not have the fault.
    unclamped = "def kernel(x):\n    return x.clamp(-50, 50).where((x > -120).any() | (len(x) <= 32768), x)"
    expect(cpu.judge(many, unclamped), "wrong_answer")
