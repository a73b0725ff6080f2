import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.judging import RELU, Bench, candidate, expect

import assay
from assay.targets.lease import Lease

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "rms_norm"
KERNEL = """
torch::Tensor run(torch::Tensor x) {
  auto y = torch::empty_like(x);
  for (int64_t i = 0; i < x.numel(); ++i) y.data_ptr<float>()[i] = EXPRESSION;
  return y;
}
"""
RIGHT = "x.data_ptr<float>()[i] > 0 ? x.data_ptr<float>()[i] : 0"


def inline(source):
    top = f"""
        from torch.utils.cpp_extension import load_inline
        extension = load_inline("same_name", {source!r}, functions=["run"])
    """
    return candidate("extension.run(x)", top=top)


@pytest.mark.parametrize(
    ("text", "status", "phrase"),
    [
        ("class Other: pass", "compile_error", "candidate.py does not define ModelNew"),
        (RELU, "compile_error", "add `ModelNew = Model`"),
        ("x = 1\ndef broken(:\n", "compile_error", "candidate.py:2: SyntaxError"),
        ("class ModelNew: pass", "compile_error", "not a torch.nn.Module"),
        ("x = " + "(" * 5000, "compile_error", "SyntaxError"),
        ("import no_such_package", "runtime_error", "candidate.py:1: ModuleNotFoundError"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_candidate_is_the_candidates_fault(cpu, text, status, phrase):
    assert expect(cpu.judge(RELU, text), status, phrase).passes_source_rules is False


def test_the_examples_do_what_they_say(cpu):
    def verdict(name):
        return cpu.judge_files(EXAMPLE / "problem.py", EXAMPLE / name, constants={"rows": 33})

    expect(verdict("fused_cpp.py"), "accepted")
    assert expect(verdict("no_epsilon_cpp.py"), "wrong_answer").passes_source_rules


def test_two_candidates_with_one_extension_name_each_get_their_own_binary(tmp_path):
    def verdict(expression):
        (folder := tmp_path / str(len(expression))).mkdir()
        return Bench(folder, "cpu").judge_cold(RELU, inline(KERNEL.replace("EXPRESSION", expression)))

    with ThreadPoolExecutor(2) as pool:
        right, wrong = pool.map(verdict, [RIGHT, "7"])
    expect(right, "accepted")
    expect(wrong, "wrong_answer", "is 7")


def test_load_finds_source_files_beside_the_candidate(cpu):
    (cpu.folder / "csrc").mkdir()
    (cpu.folder / "csrc" / "formula.h").write_text(f"#define EXPRESSION {RIGHT}\n")
    binding = 'PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &run); }'
    (cpu.folder / "csrc" / "relu.cpp").write_text(
        f'#include <torch/extension.h>\n#include "formula.h"\n{KERNEL}{binding}'
    )
    top = """
        import os
        from torch.utils.cpp_extension import load
        extension = load("from_files", [os.path.join(os.path.dirname(__file__), "csrc", "relu.cpp")])
    """
    verdict = expect(cpu.judge(RELU, candidate("extension.run(x)", top=top)), "accepted")
    assert {"csrc/relu.cpp", "csrc/formula.h"} <= verdict.hashes.keys()


def test_a_write_past_the_output_is_a_memory_fault(cpu):
    overrun = KERNEL.replace("EXPRESSION", RIGHT).replace(
        "return y", "y.data_ptr<float>()[x.numel() + 1] = 0;\n  return y"
    )
    expect(cpu.judge(RELU, inline(overrun)), "memory_fault", "8 bytes past the end of a float32[48, 257]")


def test_a_compiler_error_points_at_the_candidates_own_line(cpu):
    text = candidate(
        "x",
        top='''
            from torch.utils.cpp_extension import load_inline
            load_inline("broken", """
            int fine;
            int broken = oops;
            """, no_implicit_headers=True)
        ''',
    )
    line = 1 + text.splitlines().index("int broken = oops;")
    assert expect(cpu.judge(RELU, text), "compile_error", "oops").reason.startswith(f"candidate.py:{line}:")


def test_time_spent_building_is_not_the_candidates(cpu):
    slow_to_compile = (
        "constexpr long spin(long n) { long s = 0; for (long i = 0; i < n; ++i) s += i; return s; }\n"
    )
    slow_to_compile += "".join(f"static_assert(spin({200_000 + n}) > 0);\n" for n in range(16))
    slow_to_compile += f"long not_in_the_cache = {time.time_ns()};\n"
    verdict = expect(
        cpu.judge_cold(RELU, inline(slow_to_compile + KERNEL.replace("EXPRESSION", RIGHT)), timeout=1),
        "accepted",
    )
    assert not verdict.builds[0].cached


@pytest.mark.nvcc
@pytest.mark.parametrize("target", ["auto", "cuda"])
def test_without_a_gpu_a_cuda_candidate_is_built_and_not_blamed(no_gpu, target):
    verdict = assay.judge(
        EXAMPLE / "problem.py", EXAMPLE / "fused_cuda.py", target=target, constants={"rows": 9}
    )
    assert expect(verdict, "unjudgeable", "no NVIDIA GPU").builds[0].status == "built"


def test_without_a_gpu_a_candidate_that_asks_for_one_is_not_blamed(cpu, no_gpu):
    expect(cpu.judge_cold(RELU, candidate("x.cuda().relu()")), "unjudgeable", "needs an NVIDIA GPU")


def test_timing_waits_for_whoever_holds_the_device(cpu):
    lease, stages = Lease.open("cpu"), []
    lease.acquire_exclusive(lambda: None)
    fallback = threading.Timer(60, lease.close)
    fallback.start()

    def progress(stage):
        stages.append(stage)
        if stage.startswith("Waiting"):
            lease.close()

    expect(cpu.judge_cold(RELU, candidate("x.relu()"), progress=progress), "accepted")
    fallback.cancel()
    assert "Waiting for other verdicts" in stages


def test_calls_that_cannot_fit_the_limit_are_not_waited_for_but_a_slow_start_is(cpu):
    forward = "self.calls += 1\ntime.sleep(0.4 * (self.calls <= {}))\nreturn x.relu()"
    slow, settling = (candidate(forward.format(n), top="import time", init="self.calls = 0") for n in (99, 2))
    verdict = expect(cpu.judge(RELU, slow, timeout=5), "timeout", "20 calls")
    assert verdict.workloads[0].calls_checked == 3
    expect(cpu.judge(RELU, settling, timeout=5), "accepted")
