"""Inputs with a declared range, with shapes that vary, and with nothing random in them."""

import pytest
from support.judging import expect, kernel, plain_problem, warnings

PACKED = """
    lengths = {}
    return torch.randn(int(lengths.sum()), 8), lengths
"""
MEANS = "torch.stack([part.sum(0) / max(len(part), 1) for part in x.split(lengths.tolist())])"
REMEMBERS = "globals().setdefault('first', lengths.clone())"


@pytest.mark.parametrize(
    "lengths", ["torch.randint(0, 200, (5,))", "torch.tensor([random.randint(1, 200) for _ in range(5)])"]
)
def test_shapes_may_change_from_draw_to_draw(bench, lengths):
    problem = plain_problem(PACKED.format(lengths), MEANS, "x, lengths", top="import random")
    expect(bench.judge(problem, kernel(MEANS, "x, lengths")), "accepted")
    stale = kernel(
        f"lengths = {REMEMBERS}\nx = F.pad(x, (0, 0, 0, 999))[: lengths.sum()]\nreturn {MEANS}", "x, lengths"
    )
    expect(bench.judge(problem, stale), "wrong_answer", "another draw")


def test_the_ends_of_drawn_lengths_are_probed(cpu):
    inputs = PACKED.format("torch.randint(0, 2000, (5,))")
    body = "torch.stack([part.mean(0) for part in x.split(lengths.tolist())])"
    expect(
        cpu.judge(plain_problem(inputs, MEANS, "x, lengths"), kernel(body, "x, lengths")),
        "wrong_answer",
        "nan",
    )


def test_integers_after_the_lengths_stay_fresh(cpu):
    problem = plain_problem("torch.randint(99, (int(torch.randint(50, 99, ())),))", "x * 2")
    expect(cpu.judge(problem, kernel("x + x")), "accepted")
    expect(cpu.judge(problem, kernel("globals().setdefault(len(x), x * 2)")), "wrong_answer")


def test_floats_that_are_not_random_are_perturbed(bench):
    problem = plain_problem(
        "torch.arange(32), 1 / 100 ** torch.linspace(0, 1, 64)", "(n[:, None] * x).cos()", "n, x"
    )
    assert "inputs-perturbed" in warnings(
        expect(bench.judge(problem, kernel("n.outer(x).cos()", "n, x")), "accepted")
    )
    expect(
        bench.judge(problem, kernel("globals().setdefault('y', n.outer(x).cos())", "n, x")), "wrong_answer"
    )


def test_a_lone_scalar_is_perturbed(cpu):
    problem = plain_problem("[1e4]", "x ** -torch.linspace(0, 1, 64)")
    expect(cpu.judge(problem, kernel("1 / x ** torch.linspace(0, 1, 64)")), "accepted")
    expect(cpu.judge(problem, kernel("1e4 ** -torch.linspace(0, 1, 64)")), "wrong_answer")


def test_probes_stay_inside_a_declared_range(bench):
    def judged(body, top):
        return bench.judge(plain_problem("torch.rand(8, 256)", "x.abs().sigmoid()", top=top), kernel(body))

    unguarded, declared = "x.exp() / (1 + x.exp())", "RANGES = {'x': (0, 20)}"
    expect(judged(unguarded, ""), "wrong_answer")
    expect(judged(unguarded, declared), "accepted")
    expect(judged("x.clamp(max=2).sigmoid()", declared), "wrong_answer")


def test_a_range_can_declare_minus_infinity(cpu):
    def judged(top):
        return cpu.judge(
            plain_problem("torch.randn(8, 256)", "x.softmax(-1)", top=top), kernel("(x + 0 * x).softmax(-1)")
        )

    assert "fails-on-special-values" in warnings(expect(judged(""), "accepted"))
    expect(judged("RANGES = {'x': (-torch.inf, None)}"), "wrong_answer", "-inf")


@pytest.mark.parametrize(
    ("declaration", "phrase"),
    [
        ("TOLERANCE = -1", "TOLERANCE must be"),
        ("TOLERANCE = float('nan')", "TOLERANCE must be"),
        ("TOLERANCE = {'abs': 1}", "TOLERANCE must be"),
        ("TOLERANCE = 'loose'", "TOLERANCE must be"),
        ("RANGES = [0, 1]", "RANGES must be a dict"),
        ("RANGES = {'y': (0, 1)}", "RANGES['y']: reference() has no such parameter"),
        ("RANGES = {'x': (1, 0)}", "RANGES['x'] is empty"),
        ("RANGES = {'x': (0, 'one')}", "RANGES['x'] must be (low, high)"),
        ("RANGES = {'x': (0, 0.5)}", "RANGES['x'] does not hold"),
        ("RANGES = {'n': (0, 5)}", "RANGES['n'] is for an argument that is no tensor"),
    ],
)
def test_a_declaration_that_makes_no_sense_names_the_file_and_the_field(cpu, declaration, phrase):
    problem = plain_problem("torch.rand(99), 2", "x * n", "x, n", top=declaration)
    expect(cpu.judge(problem, kernel("x * n", "x, n")), "unjudgeable", f"problem.py: {phrase}")
