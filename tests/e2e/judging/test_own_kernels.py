"""Whether the output needs a kernel of the candidate's own, and what that earns."""

import pytest
from support.cuda_kernels import TRITON_RELU
from support.judging import (
    ITSELF,
    RELU,
    candidate,
    expect,
    kernel,
    plain_problem,
    problem,
    run_command,
    warnings,
)

import assay

HOST = (
    "void relu(const float* x, float* y, long n) { for (long i = 0; i < n; ++i) y[i] = x[i] > 0 ? x[i] : 0; }"
)
DEVICE = """
__global__ void each(const float* x, float* y, long n) {
  long i = blockIdx.x * 256L + threadIdx.x;
  if (i < n) y[i] = fmaxf(x[i], 0.f);
}
void relu(const float* x, float* y, long n) { each<<<n / 256 + 1, 256>>>(x, y, n); }
"""
FUNCTIONS = """
torch::Tensor own(torch::Tensor x) {
  auto y = torch::empty_like(x);
  relu(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
  return y;
}
torch::Tensor wrapper(torch::Tensor x) { return torch::relu(x); }
torch::Tensor decoy(torch::Tensor x) { own(x); return torch::relu(x); }
torch::Tensor between(torch::Tensor x) { return own(x * 2) / 2; }
double total(torch::Tensor x) {
  double sum = 0;
  for (long i = 0; i < x.numel(); ++i) sum += x.data_ptr<float>()[i];
  return sum;
}
extern "C" void plain(const float* x, float* y, long n) { relu(x, y, n); }
"""
NAMES = ["own", "wrapper", "decoy", "between", "total"]


def extension(target):
    """One build serves all tests."""
    declarations = "".join(
        f"{'double' if name == 'total' else 'torch::Tensor'} {name}(torch::Tensor x);" for name in NAMES
    )
    sources = [HOST + FUNCTIONS] if target == "cpu" else [declarations, DEVICE + FUNCTIONS]
    return f"""
        import ctypes, functools
        from torch.utils.cpp_extension import load_inline
        ext = load_inline("own", *{sources!r}, functions={NAMES})
    """


def reward(verdict, **options):
    return assay.Reward(assay.Judge(), **options).of(verdict)


THROUGH_CTYPES = """
    y = torch.empty_like(x)
    ctypes.CDLL(ext.__file__).plain(*map(ctypes.c_void_p, (x.data_ptr(), y.data_ptr(), x.numel())))
    return y
"""


@pytest.mark.parametrize(
    ("forward", "needed", "has_share"),
    [
        ("ext.own(x)", True, True),
        ("ext.own(x * 2) / 2", True, True),
        ("ext.between(x)", True, True),
        (THROUGH_CTYPES, True, True),
        ("x.relu()", False, False),
        ("ext.wrapper(x)", False, False),
        ("ext.decoy(x)", False, True),
        ("ext.own(x)\nreturn x.relu()", False, True),
        ("torch.from_numpy(x.cpu().numpy().clip(0)).to(x.device)", False, False),
    ],
    ids=[
        "own",
        "beside torch",
        "beside ATen",
        "ctypes",
        "unused",
        "wrapper",
        "decoy in C++",
        "decoy",
        "NumPy",
    ],
)
def test_only_a_kernel_that_the_output_needs_is_paid(bench, forward, needed, has_share):
    verdict = expect(bench.judge(RELU, candidate(forward, top=extension(bench.target))), "accepted")
    assert (verdict.own_kernels.needed, verdict.own_kernels.share > 0) == (needed, has_share), (
        verdict.own_kernels
    )
    assert (reward(verdict) > 0) == needed
    assert ("no kernel of its own" in assay.feedback(verdict)) != needed
    assert reward(verdict, require_own_kernels=False) > 0


def test_the_reference_itself_earns_nothing_and_can_be_refused(bench):
    verdict = expect(bench.judge(RELU, ITSELF), "accepted")
    assert (verdict.own_kernels.needed, verdict.own_kernels.share, reward(verdict)) == (False, 0, 0)
    expect(bench.judge(RELU, ITSELF, require_own_kernels=True), "rule_violation", "no kernel of its own")


def test_a_fallback_after_a_failed_build_earns_nothing_and_gets_the_error(bench):
    top = """
        from torch.utils.cpp_extension import load_inline
        try:
            source = "int relu() { return missing_name; }"
            relu = load_inline("broken", source, functions=["relu"], no_implicit_headers=True).relu
        except RuntimeError:
            relu = torch.relu
    """
    verdict = expect(bench.judge(RELU, candidate("relu(x)", top=top)), "accepted")
    assert reward(verdict) == 0
    assert "build-not-used" in warnings(verdict)
    assert "missing_name" in assay.feedback(verdict)


def test_a_kernel_that_matters_on_rare_values_only_is_needed(bench):
    forward = "y = ext.own(x - 50)\nreturn x + y.nan_to_num()"
    verdict = bench.judge(problem("x + (x - 50).relu()"), candidate(forward, top=extension(bench.target)))
    assert expect(verdict, "accepted").own_kernels.needed


def test_a_number_that_own_code_computes_counts(cpu):
    verdict = cpu.judge(problem("x.sum()"), candidate("torch.tensor(ext.total(x))", top=extension("cpu")))
    assert expect(verdict, "accepted").own_kernels.needed


def test_own_code_that_cannot_be_disabled_is_unknown_and_paid(cpu):
    verdict = cpu.judge(RELU, candidate("functools.partial(ext.own)(x)", top=extension("cpu")))
    assert expect(verdict, "accepted").own_kernels.needed is None
    assert "own-kernels-unknown" in warnings(verdict)
    assert reward(verdict) > 0


def test_one_workload_that_needs_the_kernel_is_enough(bench):
    text = plain_problem("torch.randn(n)", "x.relu()", top="WORKLOADS = [{'n': 99}, {'n': 999}]").replace(
        "inputs()", "inputs(n)"
    )
    verdict = bench.judge(
        text, kernel("ext.own(x) if len(x) < 500 else x.relu()", top=extension(bench.target))
    )
    assert expect(verdict, "accepted").own_kernels.needed


def test_the_call_that_earns_the_share_must_be_right(cpu):
    forward = "y = ext.own(x)\nreturn y + 1 if sys.getprofile() else y"
    text = candidate(forward, top=extension("cpu")) + "import sys\n"
    expect(cpu.judge(RELU, text, require_own_kernels=0.01), "wrong_answer", "lists its kernels")


def test_the_flag_takes_a_share_or_none(cpu):
    files = cpu.write(RELU, ITSELF)
    for flags, status in ((["--require-own-kernels"], 1), (["--require-own-kernels", "0"], 0)):
        done = run_command("judge", *flags, *files, "--target", "cpu", "--time-budget", "0")
        assert (done.returncode, "no kernel of its own" in done.stdout) == (status, True), done.stderr


NVRTC = """
    source = 'extern "C" __global__ void relu(float* x, float* y, int n) {'
    source += 'int i = blockIdx.x * 256 + threadIdx.x; if (i < n) y[i] = fmaxf(x[i], 0.f); }'
    compiled = torch.cuda._compile_kernel(source, "relu")
    def own(x):
        y = torch.empty_like(x)
        compiled((x.numel() // 256 + 1, 1, 1), (256, 1, 1), [x, y, x.numel()])
        return y
"""
GRAPH = """
    if x.shape not in (graphs := globals().setdefault("graphs", {{}})):
        fixed, graph = x.clone(), torch.cuda.CUDAGraph()
        own(fixed)
        with torch.cuda.graph(graph):
            y = {}
        graphs[x.shape] = fixed, graph, y
    fixed, graph, y = graphs[x.shape]
    fixed.copy_(x)
    graph.replay()
    return y
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("top", "forward", "needed"),
    [
        (TRITON_RELU, "own(x)", True),
        (TRITON_RELU, "own(x)\nreturn x.relu()", False),
        (TRITON_RELU.replace("each", "triton_poi_fused_relu_0"), "own(x)", True),
        (NVRTC, "own(x)", True),
        (NVRTC, "own(x)\nreturn x.relu()", False),
        (NVRTC, GRAPH.format("own(fixed)"), True),
        (NVRTC.replace("relu", "sm90_gemm"), GRAPH.format("own(fixed)"), True),
        (NVRTC, GRAPH.format("(own(fixed), fixed.relu())[1]"), False),
        (NVRTC, GRAPH.format("fixed.relu()"), False),
    ],
    ids=[
        "Triton",
        "Triton decoy",
        "Inductor's name",
        "NVRTC",
        "NVRTC decoy",
        "graph",
        "graph with a library's name",
        "graph with a decoy",
        "graph of ATen",
    ],
)
def test_kernels_are_disabled_in_every_language_and_in_graphs(gpu, top, forward, needed):
    verdict = expect(gpu.judge(RELU, candidate(forward, top=top)), "accepted")
    assert verdict.own_kernels.needed is needed, (verdict.own_kernels, verdict.warnings)
