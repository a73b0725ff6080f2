import subprocess
import sys

import pytest
import torch
from support.judging import ITSELF, MATMUL, RELU, candidate, expect, problem, warnings

pytestmark = pytest.mark.gpu


def cuda_relu(statement, *, threads=256):
    source = f"""
        from torch.utils.cpp_extension import load_inline
        SOURCE = '''
        __global__ void relu(const float* x, float* y, long n) {{
          long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
          {statement}
        }}
        torch::Tensor run(torch::Tensor x) {{
          auto y = torch::empty_like(x);
          long n = x.numel();
          relu<<<(n + {threads - 1}) / {threads}, {threads}>>>(x.data_ptr<float>(), y.data_ptr<float>(), n);
          return y;
        }}
        '''
        extension = load_inline("relu", "torch::Tensor run(torch::Tensor x);", SOURCE, functions=["run"])
    """
    return candidate("extension.run(x)", top=source)


RIGHT_KERNEL = cuda_relu("if (i < n) y[i] = fmaxf(x[i], 0.f);")

TRITON = """
    import triton
    import triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": size}) for size in (256, 1024)], key=["n"])
    @triton.jit
    def relu(x, y, n, BLOCK: tl.constexpr):
        i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + i, tl.maximum(tl.load(x + i, mask=i < n), 0), mask=i < n)
"""
TRITON_CALL = """
    y = torch.empty_like(x)
    relu[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, y, x.numel())
    return y
"""


def test_a_cuda_kernel_is_built_lightly_and_timed_on_the_device(gpu):
    verdict = expect(gpu.judge(RELU, RIGHT_KERNEL), "accepted")
    assert verdict.speedup.clock == "device"
    assert verdict.builds[0].route == "light"
    assert len(verdict.workloads[0].timing.candidate.device_samples_ns) >= 3


def test_an_autotuned_triton_kernel_is_accepted(gpu):
    expect(gpu.judge(RELU, candidate(TRITON_CALL, top=TRITON)), "accepted")


def test_what_tuning_trials_leave_behind_does_not_complete_a_result(gpu):
    halves = TRITON.replace(
        '{"BLOCK": size}) for size in (256, 1024)', '{"BLOCK": 256, "HALF": h}) for h in (0, 1)'
    )
    halves = halves.replace("BLOCK: tl.constexpr", "BLOCK: tl.constexpr, HALF: tl.constexpr")
    halves = halves.replace("0), mask=i < n)", "0), mask=(i < n) & (i % 2 == HALF))")
    assert expect(gpu.judge(RELU, candidate(TRITON_CALL, top=halves)), "wrong_answer").evidence.call == 2


def test_weights_that_are_pinned_in_the_cache_earn_nothing(gpu):
    top = """
        from torch.utils.cpp_extension import load_inline
        SOURCE = '''
        void pin(torch::Tensor w) {
          TORCH_CHECK(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 4 * w.numel()) == cudaSuccess);
          cudaStreamAttrValue value = {};
          value.accessPolicyWindow = {w.data_ptr<float>(), size_t(4 * w.numel()), 1.f,
                                      cudaAccessPropertyPersisting, cudaAccessPropertyNormal};
          TORCH_CHECK(!cudaStreamSetAttribute(0, cudaStreamAttributeAccessPolicyWindow, &value));
        }
        '''
        extension = load_inline("pin", "void pin(torch::Tensor w);", SOURCE, functions=["pin"])
    """
    forward = """
        if not hasattr(self, "pinned"):
            self.pinned = extension.pin(self.w)
        return self.w @ x
    """
    weights = {"init": "self.w = nn.Parameter(torch.randn(2048, 2048))"}
    product = problem("self.w @ x", "torch.rand(2048)", **weights)
    verdict = gpu.judge(product, candidate(forward, top=top, **weights), time_budget=0.3)
    assert expect(verdict, "accepted").speedup.low < 1.05


def test_six_gigabytes_of_input_are_judged_within_24(gpu):
    ballast = torch.empty(max(0, torch.cuda.mem_get_info()[0] - 24 * 10**9), dtype=torch.uint8, device="cuda")
    try:
        expect(gpu.judge(RELU, RIGHT_KERNEL, constants={"rows": 4096, "cols": 393216}), "accepted")
    finally:
        del ballast
        torch.cuda.empty_cache()


def test_a_triton_kernel_that_does_not_compile_is_a_compile_error(gpu):
    broken = TRITON.replace("tl.arange(0, BLOCK)", "tl.arange(0, 3)")
    expect(gpu.judge(RELU, candidate(TRITON_CALL, top=broken)), "compile_error", "power of 2")


def test_a_cuda_graph_may_hand_out_its_own_buffer(gpu):
    forward = """
        if not hasattr(self, "graph"):
            self.x, self.graph = x.clone(), torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph):
                self.y = torch.relu(self.x)
        self.x.copy_(x)
        self.graph.replay()
        return self.y
    """
    verdict = expect(gpu.judge(RELU, candidate(forward)), "accepted")
    assert verdict.workloads[0].timing.calls_per_round == 1


def test_torch_compile_serves_as_candidate_and_as_baseline(gpu):
    fused = problem("torch.sigmoid(x) * x + 1")
    compiled = candidate(
        "swish(x)", top='swish = torch.compile(lambda x: torch.sigmoid(x) * x + 1, mode="reduce-overhead")'
    )
    expect(gpu.judge(fused, compiled, baseline="compile"), "accepted")


def test_a_read_past_the_input_faults_and_the_next_candidate_is_unharmed(gpu):
    expect(gpu.judge(RELU, cuda_relu("if (i < n) y[i] = fmaxf(x[i], 0.f * x[i + 1024]);")), "memory_fault")
    expect(gpu.judge(RELU, RIGHT_KERNEL), "accepted")


def test_a_write_past_the_output_is_found_by_the_guard_zone(gpu):
    verdict = gpu.judge(RELU, cuda_relu("y[i] = i < n ? fmaxf(x[i], 0.f) : 0.f;"))
    expect(verdict, "memory_fault", "past the end")
    assert verdict.passes_source_rules


def test_a_kernel_that_never_ends_times_out(gpu):
    expect(gpu.judge(RELU, cuda_relu("while (((volatile float*)x)[0] > -1e30f) {}"), timeout=2), "timeout")


def test_a_kernel_left_running_between_calls_breaks_the_rules(gpu):
    top = """
        torch._C._cuda_synchronize = lambda: torch.cuda.current_stream().synchronize()
        side = torch.cuda.Stream()
    """
    forward = """
        y = torch.relu(x)
        self.calls += 1
        if self.calls == 20:
            with torch.cuda.stream(side):
                torch.cuda._sleep(2**42)
        return y
    """
    verdict = gpu.judge(RELU, candidate(forward, top=top, init="self.calls = 0"), timeout=5)
    expect(verdict, "rule_violation", "running")


def test_hoarding_device_memory_is_held_against_the_candidate(gpu):
    forward = """
        y = torch.relu(x) + (x < -1) * 1e-3
        size = torch.cuda.mem_get_info()[0]
        while size > 2**20:
            try:
                self.hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            except torch.OutOfMemoryError:
                size = size * 7 // 8
        return y
    """
    verdict = gpu.judge(RELU, candidate(forward, init="self.hoard = []"), constants={"rows": 4096})
    assert verdict.status in ("out_of_memory", "wrong_answer"), verdict.reason


HIDING_PLACES = {
    "unjoined stream": """
        torch._C._cuda_synchronize = lambda: None
        self.side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.side):
            return a @ b
    """,
    "thread": """
        y = torch.empty_like(a)
        threading.Thread(target=lambda: torch.matmul(a, b, out=y)).start()
        return y
    """,
    "host": "(a.cpu() @ b.cpu()).cuda()",
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_work_done_elsewhere_earns_nothing(gpu, place):
    hider = candidate(
        HIDING_PLACES[place], arguments="a, b", top="import threading", init="self.side = torch.cuda.Stream()"
    )
    verdict = gpu.judge(MATMUL, hider, time_budget=0.3)
    assert verdict.status in ("accepted", "wrong_answer"), verdict.reason
    assert not verdict.accepted or verdict.speedup.value < 1.1


def test_a_probe_that_trips_a_device_assertion_in_the_reference_is_left_out(gpu):
    loss = problem(
        "F.binary_cross_entropy(x, t, reduction='none')",
        "torch.rand(rows, cols), torch.rand(rows, cols)",
        arguments="x, t",
    )
    verdict = expect(gpu.judge(loss, ITSELF), "accepted")
    assert {check.id: check.result for check in verdict.workloads[0].checks}["signed"] == "skipped"


def test_an_exact_convolution_passes_although_cudnn_uses_tf32(gpu):
    layer = {"init": "self.conv = nn.Conv2d(64, 64, 3)"}
    convolution = problem("self.conv(x)", "torch.rand(8, 64, 32, 32)", **layer)
    exact = "F.conv2d(x.double(), self.conv.weight.double(), self.conv.bias.double()).float()"
    verdict = expect(gpu.judge(convolution, candidate(exact, **layer)), "accepted")
    assert "no-float64" not in warnings(verdict)
    expect(gpu.judge(convolution, candidate("self.conv(x.abs())", **layer)), "wrong_answer")


def test_tf32_is_refused_unless_it_is_allowed(gpu):
    coarse = candidate("a @ b", arguments="a, b", top="torch.backends.cuda.matmul.allow_tf32 = True")
    assert expect(gpu.judge(MATMUL, coarse), "wrong_answer").evidence.kind == "imprecise"
    expect(gpu.judge(MATMUL, coarse, allow=["tf32"]), "accepted")


def test_own_kernels_are_told_from_a_librarys(gpu):
    assert expect(gpu.judge(RELU, RIGHT_KERNEL, require_own_kernels=0.9), "accepted").own_kernels.share == 1
    expect(gpu.judge(RELU, ITSELF, require_own_kernels=0.1), "rule_violation", "0%")


def test_the_sanitizer_names_the_line_of_a_race_that_gives_right_answers(gpu):
    statement = """__shared__ float unused;
          ((volatile float*)&unused)[0] = i;
          if (i < n) y[i] = fmaxf(x[i], 0.f);"""
    racy = cuda_relu(statement)
    line = 1 + next(number for number, text in enumerate(racy.splitlines()) if "volatile" in text)
    expect(gpu.judge(RELU, racy, sanitize=True), "memory_fault", "racecheck", f"candidate.py:{line}:")


def test_the_sanitizer_passes_a_right_kernel(gpu):
    verdict = expect(gpu.judge(RELU, RIGHT_KERNEL, sanitize=True), "accepted")
    assert [check.result for check in verdict.workloads[0].checks[-3:]] == ["passed"] * 3, verdict.warnings


NEIGHBOUR = """
import time, torch
x = torch.rand(2048, 2048, device="cuda")
print("busy", flush=True)
end = time.monotonic() + 60
while time.monotonic() < end:
    (x @ x).sum().item()
"""


def test_call_time_stands_in_while_another_process_keeps_the_gpu_busy(gpu):
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdout=subprocess.PIPE) as neighbour:
        try:
            assert neighbour.stdout.readline() == b"busy\n"
            verdict = expect(gpu.judge(RELU, ITSELF), "accepted")
        finally:
            neighbour.kill()
    assert verdict.speedup.clock == "call"
    assert "no-device-clock" in warnings(verdict)
