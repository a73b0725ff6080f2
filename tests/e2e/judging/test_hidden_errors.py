"""Errors that a wide tolerance, or the generator's usual values, would hide."""

import pytest
from support.judging import RELU, candidate, expect, kernel, plain_problem, problem, warnings

INT8 = "s = y.abs().amax(1, keepdim=True).clamp_min(1e-9) / 127\nreturn ({}).to(torch.int8), s"
SILU = "y = F.silu(x).float()\n"
BF16 = "torch.randn(64, 256).bfloat16()"
SCORES = "({}).masked_fill(torch.ones(80, 80, device=x.device).triu(1) > 0, -1e4)"
BOXES = "torch.cat([x[:, :4].abs() * 400, {}], 1)"
SCATTER = "torch.zeros(1 << 16, device=x.device).index_put_([{}], {})"
LOOKUP = "torch.randn(5000, 8), torch.randint(0, 5000, (16,))"

# The inputs, the reference, a right kernel, a wrong one, and the probe that refuses it.
CASES = {
    "a finite sentinel": (
        "torch.randn(80, 64)",
        *map(SCORES.format, ("x @ x.T", "(x.double() @ x.double().T).float()", "x @ x.T * 1.01")),
        "stock",
    ),
    "an additive mask": (
        "torch.randn(80, 80)",
        "torch.where(x > 0, 0, -1e9)",
        "(x <= 0) * -1e9",
        "torch.where(x > 0, 1, -1e9)",
        "stock",
    ),
    "scores beside coordinates": (
        "torch.randn(300, 5).bfloat16()",
        BOXES.format("x[:, 4:].sigmoid()"),
        BOXES.format("(x[:, 4:] / 2).float().tanh().add(1).div(2).bfloat16()"),
        BOXES.format("(x[:, 4:] / 2).sigmoid()"),
        "stock",
    ),
    "truncated codes": (
        BF16,
        SILU + INT8.format("(y / s).round()"),
        "y = F.silu(x.float())\n" + INT8.format("(y * (1 / s)).round()"),
        SILU + INT8.format("y / s"),
        "stock",
    ),
    "codes that are three off": (
        BF16,
        SILU + INT8.format("(y / s).round()"),
        SILU + INT8.format("(y / s + 0.5).floor()"),
        SILU + INT8.format("(y / s).round() - 3 * (y / s > 100)"),
        "stock",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_fault_is_refused_and_its_twin_accepted(bench, name):
    inputs, reference, right, wrong, probe = CASES[name]
    text = plain_problem(inputs, reference)
    assert expect(bench.judge(text, kernel(wrong)), "wrong_answer").evidence.probe == probe
    expect(bench.judge(text, kernel(right)), "accepted")


@pytest.mark.parametrize(
    ("inputs", "wrong", "probe"),
    [
        (LOOKUP, "x[i.clamp(max=4998)]", "highest"),
        (LOOKUP, "x[i] * (i > 0)[:, None]", "lowest"),
        (LOOKUP, "x[i] * ((i != i.roll(1)) | (i % 4999 == 0))[:, None]", "repeats"),
        ("torch.randn(5000, 8), (torch.rand(16) * 5000).long()", "x[i.clamp(max=4998)]", "highest"),
        ("torch.randn(5000, 8), torch.randperm(5000)[:16]", "x[i.clamp(max=4998)]", "highest"),
    ],
)
def test_integers_are_probed_with_what_could_have_been_drawn(cpu, inputs, wrong, probe):
    verdict = expect(cpu.judge(plain_problem(inputs, "x[i]", "x, i"), kernel(wrong, "x, i")), "wrong_answer")
    assert verdict.evidence.probe == probe


def test_keys_that_have_lost_their_low_bits_are_refused(bench):
    text = plain_problem("torch.randn(4, 64)", "x.argmax(1)")
    coarse = """
        keys = (x.view(torch.int32) & -1024).view(torch.float32)
        return torch.where(x.max() - x.min() < 1e-3, keys, x).argmax(1)  # other values tie only by chance
    """
    assert expect(bench.judge(text, kernel(coarse)), "wrong_answer").evidence.probe == "packed"
    expect(bench.judge(text, kernel("x.topk(1).indices[:, 0]")), "accepted")


def test_either_of_two_writes_to_one_place_may_stay(bench):
    scatter = plain_problem(
        "torch.randn(4), torch.randint(0, 1 << 16, (4,))", SCATTER.format("i", "x"), "x, i"
    )
    expect(bench.judge(scatter, kernel(SCATTER.format("i.flip(0)", "x.flip(0)"), "x, i")), "accepted")


def test_a_generator_that_draws_until_its_values_differ_ends(cpu):
    inputs = (
        "while len((i := torch.randint(0, 999, (3,))).unique()) < 3:\n    pass\nreturn torch.randn(999), i"
    )
    expect(cpu.judge(plain_problem(inputs, "x[i]", "x, i"), kernel("x.take(i)", "x, i")), "accepted")


def test_values_that_the_generator_cannot_draw_give_warnings(bench):
    loss = plain_problem(
        "torch.randn(32, 10), torch.randint(0, 10, (32,))", "F.cross_entropy(x, i, reduction='sum')", "x, i"
    )
    counts_all = kernel("-x.log_softmax(1).gather(1, i.clamp(min=0)[:, None]).sum()", "x, i")
    verdict = expect(bench.judge(loss, counts_all), "accepted")
    assert any(
        "labels of -100" in note.message for note in verdict.warnings if note.id == "fails-on-special-values"
    )

    by_halves = """
        top = x[:, :64].amax(1)
        first = (x[:, :64] - top[:, None]).exp().sum(1).log() + top
        return first.logaddexp(x[:, 64:].logsumexp(1))
    """
    verdict = expect(bench.judge(problem("x.logsumexp(1)"), candidate(by_halves)), "accepted")
    assert "fails-on-special-values" in warnings(verdict)


def test_a_size_of_zero_gives_a_warning(cpu):
    assert "fails-at-size-zero" in warnings(
        expect(cpu.judge(RELU, candidate("x.view(len(x), -1).relu()")), "accepted")
    )
    assert "fails-at-size-zero" not in warnings(expect(cpu.judge(RELU, candidate("x.relu()")), "accepted"))
