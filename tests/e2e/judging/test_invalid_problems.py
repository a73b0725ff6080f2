import pytest
import torch
from support.judging import ITSELF, RELU, candidate, expect, problem, warnings

from assay.judging.referee.reference.reruns import _fits_in_float64


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (problem("torch.ones_like(x)"), "fixed answer"),
        (problem("x @ self.w", init="self.w = nn.Parameter(torch.zeros(cols, 4))"), "fixed answer"),
        (problem("F.layer_norm(x, x.shape[1:]).mean(1)"), "fixed answer"),
        (problem("(-1 - x.abs()).log()"), "only NaN"),
        (problem("x + random.SystemRandom().random()", top="import random"), "disagrees with itself"),
        (problem("None"), "returns no tensor"),
        (problem("x.missing()"), "problem.py:11: AttributeError"),
        (problem("x", "torch.rand(undefined)"), "NameError"),
        (problem("x", "object()"), "a value of type object"),
        (problem("x", top="import os; os._exit(3)"), "status 3"),
        (RELU + "def broken(:\n", "SyntaxError"),
        (RELU.replace("get_init_inputs", "other"), "does not define get_init_inputs"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_the_problem_is_blamed_and_not_the_candidate(cpu, text, phrase):
    verdict = expect(cpu.judge(text, ITSELF), "unjudgeable", phrase)
    assert (verdict.speedup, verdict.passes_source_rules) == (None, None)


def test_outputs_that_vary_by_less_than_their_rounding_error_count_as_constant(cpu):
    # In float32 the sum loses a constant, which no perturbation of the inputs shows.
    lossy = problem("x.mul(0).add(1e8).add(0.02).sub(1e8) + 1 + 0.005 * x.tanh()")
    constant = candidate("torch.ones_like(x)")
    for text in (ITSELF, constant):
        expect(cpu.judge(lossy, text), "unjudgeable", "A fixed answer passes")


def test_a_reference_with_random_numbers_gets_no_allowance_from_other_samples(cpu):
    faint = problem("1 + 1e-3 * torch.randn_like(x) + 1e-3 * x.tanh()")
    expect(cpu.judge(faint, candidate("torch.ones_like(x)")), "wrong_answer")


def test_a_problem_can_become_invalid_through_set(cpu):
    expect(cpu.judge(problem("x.softmax(1)"), ITSELF, constants={"cols": 1}), "unjudgeable", "fixed answer")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (problem("x + 0 * y.sum()", "torch.rand(99), torch.rand(99)", arguments="x, y"), "ignored-input-1"),
        (problem("(x - 0.5).log()"), "non-finite-output"),
        (problem("x.clamp(-1, 0)"), "constant-on-stock"),
        (problem("torch.bernoulli(x.sigmoid())"), "random-reference"),
        (
            problem("self.total = self.total + x\nreturn self.total", init="self.total = 0"),
            "stateful-reference",
        ),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_lesser_flaw_is_a_warning_and_a_copy_still_passes(bench, text, warning):
    assert warning in warnings(expect(bench.judge(text, ITSELF), "accepted"))


def test_a_narrow_sum_whose_order_changes_is_neither_random_nor_stateful(cpu):
    as_atomics = """
        total = torch.zeros_like(x[0])
        for row in orders.sample(range(len(x)), len(x)):
            total += x[row]
        return total
    """
    top = "import random\norders = random.Random(0)"  # Assay seeds only the global generator
    text = problem(as_atomics, "torch.randn(24, 64, 1024, dtype=torch.bfloat16)", top=top)
    for right in (ITSELF, candidate("x.sum(0)")):
        assert not {"stateful-reference", "random-reference"} & set(
            warnings(expect(cpu.judge(text, right), "accepted"))
        )
    expect(cpu.judge(text, candidate("x[1:].sum(0)")), "wrong_answer")


def test_a_reference_with_state_still_refuses_a_candidate_without(cpu):
    running = problem("self.total = self.total + x\nreturn self.total", init="self.total = 0")
    expect(cpu.judge(running, candidate("x.clone()")), "wrong_answer")


@pytest.mark.parametrize(("memory_bytes", "fits"), [(20 * 110, True), (20 * 110 - 1, False)])
def test_float64_needs_room_beside_three_models(memory_bytes, fits):
    assert _fits_in_float64(torch.nn.Linear(10, 10), memory_bytes) is fits


def test_a_reference_that_cannot_run_in_float64_says_so(cpu):
    narrow = problem("x.view(torch.int32).view(torch.float32) @ torch.ones(cols, 1, dtype=torch.float32)")
    assert "no-float64" in warnings(
        expect(cpu.judge(narrow, candidate("x.sum(1, True) + 1")), "wrong_answer")
    )


def test_inputs_on_which_anything_would_pass_are_not_timed(cpu):
    # For inputs between 0 and 1 the result is rounding noise; negative ones give it a meaning.
    noisy = problem("(x + 1) * (x + 1) - x * x - 2 * x - 1 + (-x).relu()")
    counting = "print(bool(x.min() < 0))\nreturn (-x).relu() + 1e-9 * (x.min() >= 0)"
    signed = expect(cpu.judge(noisy, candidate(counting), time_budget=0.1), "accepted").log.split()
    assert "False" not in signed[-12:]


@pytest.mark.parametrize(
    ("forward", "status"),
    [
        ("x @ x.T", "accepted"),
        ("F.layer_norm(x, x.shape[1:]).mean(1)", "unjudgeable"),
        ("1 + x / 99", "unjudgeable"),
    ],
    ids=["varies", "rounding errors", "within the tolerance"],
)
def test_a_constant_output_is_found_in_half_precision_too(cpu, forward, status):
    expect(cpu.judge(problem(forward, "torch.randn(rows, cols).clamp(-1, 1).bfloat16()"), ITSELF), status)
