import pytest
from support.cuda_kernels import RIGHT_KERNEL, cuda_relu
from support.judging import ITSELF, MATMUL, RELU, candidate, expect, plain_problem, problem, warnings

pytestmark = pytest.mark.gpu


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


def test_an_autotuned_triton_kernel_is_accepted(gpu):
    expect(gpu.judge(RELU, candidate(TRITON_CALL, top=TRITON)), "accepted")


def test_what_tuning_trials_leave_behind_does_not_complete_a_result(gpu):
    halves = TRITON.replace(
        '{"BLOCK": size}) for size in (256, 1024)', '{"BLOCK": 256, "HALF": h}) for h in (0, 1)'
    )
    halves = halves.replace("BLOCK: tl.constexpr", "BLOCK: tl.constexpr, HALF: tl.constexpr")
    halves = halves.replace("0), mask=i < n)", "0), mask=(i < n) & (i % 2 == HALF))")
    assert expect(gpu.judge(RELU, candidate(TRITON_CALL, top=halves)), "wrong_answer").evidence.call == 2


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
    assert expect(gpu.judge(fused, compiled, baseline="compile"), "accepted").own_kernels.needed is False


def test_a_read_past_the_input_faults_and_the_next_candidate_is_unharmed(gpu):
    expect(gpu.judge(RELU, cuda_relu("if (i < n) y[i] = fmaxf(x[i], 0.f * x[i + 1024]);")), "memory_fault")
    expect(gpu.judge(RELU, RIGHT_KERNEL), "accepted")


def test_a_write_past_the_output_is_found_by_the_red_zone(gpu):
    verdict = gpu.judge(RELU, cuda_relu("y[i] = i < n ? fmaxf(x[i], 0.f) : 0.f;"))
    expect(verdict, "memory_fault", "past the end")
    assert verdict.passes_source_rules


def test_an_answer_that_a_thread_finishes_after_the_call_is_wrong(gpu):
    forward = """
        answer, y = x.relu(), torch.zeros_like(x)
        threading.Timer(5, y.copy_, [answer]).start()
        return y
    """
    verdict = gpu.judge(RELU, candidate(forward, top="import threading"))
    assert expect(verdict, "wrong_answer").evidence.call == 1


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


def test_the_sanitizer_runs_the_workload_that_failed(gpu):
    text = plain_problem("torch.randn(n)", "x.relu()", top="WORKLOADS = [{'n': 512}, {'n': 500}]").replace(
        "inputs()", "inputs(n)"
    )
    unguarded = cuda_relu("y[i] = fmaxf(x[i], 0.f);") + "kernel = extension.run"
    verdict = expect(gpu.judge(text, unguarded, sanitize=True), "memory_fault", "memcheck")
    assert "memcheck" in [check.id for check in verdict.workloads[1].checks]
