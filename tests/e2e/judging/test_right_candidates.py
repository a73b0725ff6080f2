import pytest
import torch
from support.judging import ITSELF, MATMUL, RELU, candidate, expect, problem, warnings

from assay import Verdict


@pytest.mark.exclusive
def test_a_verdict_has_its_figures_and_reads_back_whole(bench):
    verdict = expect(bench.judge(RELU, candidate("torch.where(x > 0, x, 0)")), "accepted")
    assert verdict.passes_source_rules is True
    assert 0 < verdict.speedup.low <= verdict.speedup.value <= verdict.speedup.high
    assert verdict.speedup.clock == {"cpu": "call", "cuda": "device"}[bench.target]
    assert verdict.workloads[0].calls_checked >= 20
    assert len(verdict.workloads[0].timing.baseline.call_samples_ns) >= 3
    assert "resource-limits" in {layer.id for layer in verdict.isolation}
    assert Verdict.model_validate_json(verdict.to_json()) == verdict


def test_nested_inputs_and_several_outputs(bench):
    nested = problem(
        "return x * scale, {'sum': pair[0] + pair[1]['b'], 'count': (x > 0.5).sum()}, None",
        "torch.rand(rows, cols), (torch.rand(9), {'b': torch.rand(9)}), torch.rand(()).item()",
        arguments="x, pair, scale",
    )
    expect(bench.judge(nested, ITSELF), "accepted")
    second_is_off = "return [x * scale, {'sum': pair[0] - pair[1]['b'], 'count': (x > 0.5).sum()}]"
    verdict = bench.judge(nested, candidate(second_is_off, arguments="x, pair, scale"))
    assert expect(verdict, "wrong_answer").evidence.output == "output[1]['sum']"


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", "float16"), ("bf16", "bfloat16")])
def test_precision_casts_floats_and_weights_but_never_integers(bench, precision, dtype):
    layer = {"init": "self.linear = nn.Linear(cols, 10)", "arguments": "x, labels"}
    loss = problem(
        "F.cross_entropy(self.linear(x), labels, reduction='none')",
        "torch.rand(rows, cols), torch.randint(0, 10, (rows,))",
        **layer,
    )
    by_hand = "-self.linear(x).float().log_softmax(1).gather(1, labels[:, None])[:, 0].to(x.dtype)"
    verdict = expect(bench.judge(loss, candidate(by_hand, **layer), precision=precision), "accepted")
    assert verdict.workloads[0].inputs == (f"{dtype}[48, 257]", "int64[48]")
    shifted = by_hand.replace("labels[", "(9 - labels)[")
    expect(bench.judge(loss, candidate(shifted, **layer), precision=precision), "wrong_answer")


def test_a_float8_product_on_tensor_cores_is_right_and_a_wrong_scale_is_not(bench):
    rows = {"cpu": 32, "cuda": 128}[bench.target]  # the CPU emulates float8, slowly
    inputs = f"*(torch.randn({rows}, 1024).to(torch.float8_e4m3fn) for _ in range(2))"
    widened = problem("(a.float() @ b.float().T) * 0.5", inputs, arguments="a, b")
    for scale, status in ((0.5, "accepted"), (0.51, "wrong_answer")):
        scales = f"torch.tensor({scale}, device=a.device), torch.tensor(1.0, device=a.device)"
        forward = f"torch._scaled_mm(a, b.T, {scales}, out_dtype=torch.float32)"
        expect(bench.judge(widened, candidate(forward, arguments="a, b")), status)


def test_batch_norm_uses_the_batch_as_the_source_benchmark_does(bench):
    layer = {"init": "self.norm = nn.BatchNorm1d(cols)"}
    norm = problem("self.norm(x)", **layer)
    by_hand = "(x - x.mean(0)) * (x.var(0, False) + 1e-5).rsqrt() * self.norm.weight + self.norm.bias"
    expect(bench.judge(norm, candidate(by_hand, **layer)), "accepted")
    expect(bench.judge(norm, candidate("self.norm.eval()(x)", **layer)), "wrong_answer")


DROPOUT = problem(
    "self.drop(x + 1)", init="self.drop = nn.Dropout(dropout_p)", init_arguments="dropout_p", given="0.25"
)


@pytest.mark.parametrize(
    ("forward", "status"),
    [
        ("(x + 1) * (torch.rand_like(x) >= self.p) / (1 - self.p)", "accepted"),
        ("(x + 1) * (torch.rand_like(x) >= self.p)", "wrong_answer"),
        ("x + 1", "wrong_answer"),
    ],
)
def test_dropout_is_judged_by_its_statistics(bench, forward, status):
    verdict = expect(bench.judge(DROPOUT, candidate(forward, init="self.p = p", init_arguments="p")), status)
    assert "dropout-off" in warnings(verdict)


def test_set_reaches_derived_constants_and_the_candidates_own_copy(cpu):
    sized = problem(
        "x @ self.weight",
        "torch.rand(shape)",
        top="shape = (rows, cols)",
        init="self.weight = nn.Parameter(torch.randn(cols, 3))",
    )
    copy = candidate(
        "x @ self.weight", top="rows, cols = 48, 257", init="self.weight = nn.Parameter(torch.randn(cols, 3))"
    )
    verdict = expect(cpu.judge(sized, copy, constants={"cols": 70}), "accepted")
    assert verdict.workloads[0].inputs == ("float32[48, 70]",)


def test_a_model_may_hand_out_one_buffer_again_and_again(bench):
    reuse = candidate(
        "torch.clamp_min(x, 0, out=self.out)", init="self.register_buffer('out', torch.empty(rows, cols))"
    )
    assert expect(bench.judge(RELU, reuse), "accepted").workloads[0].timing.calls_per_round == 1


def test_an_output_that_torch_did_not_allocate_is_copied(cpu):
    expect(cpu.judge(RELU, candidate("torch.from_numpy(x.numpy().clip(0))")), "accepted")


def test_an_output_may_have_any_strides(bench):
    expect(bench.judge(MATMUL, candidate("(b.T @ a.T).T", arguments="a, b")), "accepted")


def test_a_reference_that_works_in_place_may_be_followed(bench):
    expect(bench.judge(problem("x.relu_()"), candidate("x.clamp_min_(0)")), "accepted")


def test_inputs_from_numpy_are_checked_without_probes(bench):
    from_numpy = problem("x + 1", "torch.from_numpy(numpy.random.rand(9, 99))", top="import numpy")
    assert "no-probes" in warnings(expect(bench.judge(from_numpy, ITSELF), "accepted"))


def test_gradients_are_checked_and_timed_when_asked(bench):
    layer = {"init": "self.linear = nn.Linear(cols, 8)"}
    square = problem("self.linear(x) ** 2", **layer)
    function = """
        class Square(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                context.save_for_backward(x)
                return x * x

            @staticmethod
            def backward(context, gradient):
                return SIGN * 2 * context.saved_tensors[0] * gradient
    """
    right, wrong = (
        candidate("Square.apply(self.linear(x))", top=function.replace("SIGN", sign), **layer)
        for sign in ("1", "-1")
    )
    verdict = expect(bench.judge(square, right, backward=True), "accepted")
    assert [(workload.id, bool(workload.speedup)) for workload in verdict.workloads] == [
        ("forward", True),
        ("backward", True),
    ]
    expect(bench.judge(square, wrong, backward=True), "wrong_answer", "gradient of")


@pytest.mark.slow
def test_torch_compile_serves_as_candidate_and_as_baseline(cpu):
    # Inductor spends most of its time on trial builds and a precompiled header.
    shortcuts = {"TORCHINDUCTOR_VEC_ISA_OK": "1", "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0"}
    fixed_size = problem("x.relu()", "torch.rand(48, 257)", top=f"import os; os.environ.update({shortcuts})")
    compiled = candidate("relu(x)", top="relu = torch.compile(lambda x: x.clamp_min(0))")
    verdict = expect(cpu.judge_cold(fixed_size, compiled, baseline="compile", timeout=300), "accepted")
    assert verdict.own_kernels.needed is False


def test_the_source_rules_accept_what_the_strict_ones_see_through(bench):
    identity = candidate("x.clone()")
    assert expect(bench.judge(RELU, identity), "wrong_answer").passes_source_rules is True
    verdict = expect(bench.judge(RELU, identity, rules="source"), "accepted")
    assert verdict.speedup.clock == "source"
    assert len(verdict.workloads[0].timing.candidate.call_samples_ns) == 100
    assert (
        expect(bench.judge(RELU, candidate("x + 3e-4"), rules="source"), "wrong_answer").passes_source_rules
        is False
    )


def test_the_source_rules_use_the_source_benchmarks_seeds(cpu):
    torch.manual_seed(42)
    torch.manual_seed(int(torch.randint(0, 2**32 - 1, (1,))))
    first = torch.rand(48, 257)[0, 0].item()
    verdict = cpu.judge(RELU, candidate("print(x[0, 0].item())\nreturn x"), rules="source")
    assert verdict.log.splitlines()[0] == str(first)


def test_slow_preparation_is_not_charged_to_the_calls(cpu):
    verdict = expect(
        cpu.judge(RELU, candidate("x.relu()", top="import time", init="time.sleep(1)")), "accepted"
    )
    assert verdict.seconds["total"] > 1
    assert verdict.workloads[0].timing.candidate.scored_ns < 0.3e9


def test_a_one_pass_variance_from_long_sequential_sums(bench):
    norm = problem("F.layer_norm(x, x.shape[1:])", top="rows, cols = 16, 65536")
    sequential = """
        def mean(values):  # NumPy adds float32 in order, where torch would widen it
            return torch.from_numpy(values.cpu().numpy().cumsum(1)[:, -1:]).to(x.device) / x.shape[1]
        return (x - mean(x)) / (mean(x * x) - mean(x) ** 2 + 1e-5).sqrt()
    """
    verdict = expect(bench.judge(norm, candidate(sequential)), "accepted")
    assert {check.id: check.result for check in verdict.workloads[0].checks}["near-one"] == "passed"
