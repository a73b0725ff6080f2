"""Types as written, the arithmetic that a user or a stated tolerance admits, and the verdict's accuracy."""

import re

import pytest
from support.judging import ITSELF, candidate, expect, kernel, plain_problem, problem, warnings

PRODUCT = problem("(a @ b).relu()", "torch.randn(64, 128), torch.randn(128, 64)", arguments="a, b")
IN_TF32 = """
    a, b = ((each.view(torch.int32) + 4096 & -8192).view(torch.float32) for each in (a, b))
    return (a @ b).relu()
"""
IN_FP16, IN_BF16 = (f"(a.{name}() @ b.{name}()).relu().float()" for name in ("half", "bfloat16"))


IN_FP8 = """
    scale = a.abs().amax(1, keepdim=True).clamp(min=1e-30) / 256
    return ((a / scale).to(torch.float8_e4m3fn).float() @ b).relu() * scale
"""


def test_nothing_is_cast_unless_that_is_asked_for(cpu):
    texts = problem("x * 2", "torch.randn(8, 64).bfloat16()"), candidate("x.bfloat16() * 2")
    assert expect(cpu.judge(*texts), "accepted").options["precision"] == "as-written"
    expect(cpu.judge(*texts, precision="fp32"), "wrong_answer", "expected float32")
    assert expect(cpu.judge(*texts, rules="source"), "wrong_answer").options["precision"] == "fp32"


def test_a_problem_that_relies_on_the_cast_says_so(cpu):
    text = problem("self.layer(x)", "torch.randn(8, 64).half()", init="self.layer = nn.Linear(64, 8)")
    expect(cpu.judge(text, ITSELF), "unjudgeable", "--precision fp32")
    expect(cpu.judge(text, ITSELF, precision="fp32"), "accepted")


@pytest.mark.parametrize(("forward", "name"), [(IN_TF32, "tf32"), (IN_FP16, "fp16"), (IN_BF16, "bf16")])
def test_an_imprecise_refusal_names_the_flag_that_accepts_it(bench, forward, name):
    text = candidate(forward, arguments="a, b")
    refusal = expect(bench.judge(PRODUCT, text), "wrong_answer", "Imprecise")
    assert re.findall(r"--allow (\w+)", refusal.reason) == [name]
    accepted = expect(bench.judge(PRODUCT, text, allow=[name]), "accepted")
    for verdict in (refusal, accepted):
        assert verdict.accuracy.precision == name
        assert 0.02 < verdict.accuracy.error_share <= 1


@pytest.mark.parametrize("name", ["tf32", "fp16"])
def test_ten_bits_do_not_admit_seven(bench, name):
    expect(
        bench.judge(PRODUCT, candidate(IN_BF16, arguments="a, b"), allow=[name]),
        "wrong_answer",
        "--allow bf16",
    )


def test_a_finer_candidate_shows_as_such(cpu):
    text = candidate("(a.double() @ b.double()).relu().float()", arguments="a, b")
    accuracy = expect(cpu.judge(PRODUCT, text, allow=["bf16"]), "accepted").accuracy
    assert (accuracy.precision, accuracy.error_share < 0.1) == ("fp32", True)


def test_allowing_half_precision_does_not_allow_a_fault(cpu):
    texts = problem("x.softmax(-1)"), candidate("x.exp() / x.exp().sum(-1, keepdim=True)")
    expect(cpu.judge(*texts, allow=["fp16", "bf16"]), "wrong_answer", "Fragile")


def test_overflow_can_be_allowed(cpu):
    texts = problem("x.sigmoid()"), candidate("x.exp() / (1 + x.exp())")
    expect(cpu.judge(*texts), "wrong_answer", "Fragile", "--allow overflow")
    assert "overflows" in warnings(expect(cpu.judge(*texts, allow=["overflow"]), "accepted"))


@pytest.mark.gpu
def test_tf32_is_on_for_both_sides_only_while_it_is_allowed(gpu):
    says = "x + torch.backends.cuda.matmul.allow_tf32"
    expect(gpu.judge(problem(says), candidate("x + 1"), allow=["tf32"]), "accepted")
    expect(gpu.judge(problem("x + 1"), candidate(says), allow=["tf32"]), "accepted")
    expect(gpu.judge(problem(says), candidate("x + 0")), "accepted")


def stated(tolerance):
    inputs = "torch.randn(64, 128), torch.randn(128, 64) / 11"
    return plain_problem(inputs, "(a @ b).relu()", "a, b", top=f"TOLERANCE = {tolerance}")


@pytest.mark.parametrize(
    ("tolerance", "body", "status"),
    [
        (0.02, IN_BF16, "accepted"),
        ({"atol": 0.003, "rtol": 0.001}, IN_FP16, "accepted"),
        (0.3, IN_FP8, "accepted"),
        (0.003, IN_BF16, "wrong_answer"),
        (0.015, "(a @ b).relu() * 1.028", "wrong_answer"),
        (1e-6, "(a @ b).relu() * 1.00005", "wrong_answer"),
        (100, "a.new_zeros(64, 64)", "wrong_answer"),
    ],
    ids=[
        "bf16",
        "fp16",
        "fp8",
        "too coarse",
        "within bf16's but not the stated",
        "tighter than fp32's",
        "zeros",
    ],
)
def test_a_stated_tolerance_admits_the_arithmetic_that_meets_it(bench, tolerance, body, status):
    expect(bench.judge(stated(tolerance), kernel(body, "a, b")), status)


def test_a_stated_tolerance_keeps_the_catch_of_an_overflow(cpu):
    text = plain_problem(
        "torch.randn(64, 128), torch.randn(128)",
        "F.gelu(x * w, approximate='tanh')",
        "x, w",
        top="TOLERANCE = 0.05",
    )
    body = "y = x * w\ne = (1.5957691 * (y + 0.044715 * y**3)).exp()\nreturn y * e / (1 + e)"
    expect(cpu.judge(text, kernel(body.replace("x * w", "(x * w)"), "x, w")), "wrong_answer", "nan")


def test_a_steep_gate_that_half_precision_flips_is_no_refusal(cpu):
    inputs, gated = "torch.randn(4096, 16), torch.randn(16, 64) / 4", "({}).sigmoid().cumsum(-1) / 32 - 0.5"
    text = plain_problem(inputs, gated.format("x @ w"), "x, w", top="TOLERANCE = 1e-3")
    expect(
        cpu.judge(text, kernel(gated.format("(x * 0.7).half().float() @ (w / 0.7).half().float()"), "x, w")),
        "accepted",
    )


@pytest.mark.parametrize(("offset", "status"), [(1e-6, "accepted"), (1e-2, "wrong_answer")])
def test_a_row_of_zeros_has_the_scale_of_the_others(cpu, offset, status):
    text = plain_problem("torch.randn(8, 256)", "x - x[0]")
    expect(cpu.judge(text, kernel(f"y = x - x[0]\ny[0] += {offset} * y[1]\nreturn y")), status)


def test_probes_do_not_compound_across_factors(cpu):
    text = plain_problem("[torch.randn(8, 256) for _ in range(3)]", "a * b * c", "a, b, c")
    expect(cpu.judge(text, kernel("(a * b * c).clamp(-1e7, 1e7)", "a, b, c")), "accepted")
    expect(cpu.judge(text, kernel("a * b.clamp(-99, 99) * c", "a, b, c")), "wrong_answer", "in input 1 alone")


def test_a_cosine_that_loses_its_last_element_is_refused(cpu):
    cosine = "(1 - torch.cosine_similarity({}, {})).mean()"
    text = plain_problem("torch.randn(128, 4096), torch.randn(128, 4096)", cosine.format("a", "b"), "a, b")
    expect(cpu.judge(text, kernel(cosine.format("b", "a"), "a, b")), "accepted")
    lost = kernel(cosine.format("a[:, :-1]", "b[:, :-1]"), "a, b")
    expect(cpu.judge(text, lost), "wrong_answer", "first and last elements")


def test_inputs_that_only_meet_in_a_maximum_are_probed_together(cpu):
    text = plain_problem("torch.randn(8, 256), torch.randn(8, 256)", "torch.maximum(a, b)", "a, b")
    expect(cpu.judge(text, kernel("torch.maximum(a, b).clamp(min=-1e4)", "a, b")), "wrong_answer")


@pytest.mark.parametrize(("error", "status"), [(5e-8, "accepted"), (1e-5, "wrong_answer")])
def test_an_error_below_the_rounding_of_extreme_inputs_is_no_refusal(cpu, error, status):
    expect(
        cpu.judge(problem("x.relu() + 1e-9"), candidate(f"x.relu() + 1e-9 + {error} * x * (x < -50)")), status
    )
