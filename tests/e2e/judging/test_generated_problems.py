"""Builds problems from random operators, layouts and updates, and plants one fault in each."""

import random

import pytest
from support.judging import expect, kernel, plain_problem

# Each operator is written in two ways that round differently.
OPERATORS = [
    ("{0}.sigmoid()", "1 / (1 + (-{0}).exp())"),
    ("{0}.softmax(1)", "{0}.log_softmax(1).exp()"),
    ("{0}.cumsum(1)", "{0}.double().cumsum(1).float()"),
    ("F.silu({0})", "{0} * {0}.sigmoid()"),
    ("{0} * b", "(b.T * {0}.T).T"),
    ("{0} + b / 3", "torch.add({0}, b, alpha=1 / 3)"),
    ("F.normalize({0})", "{0} / {0}.norm(dim=1, keepdim=True).clamp_min(1e-12)"),
]
STRIDED = [
    "torch.randn({r}, 3 * {c})[:, {c} : 2 * {c}]",
    "torch.randn({c}, {r}).T",
    "torch.randn({r}, 2 * {c})[:, ::2]",
]
DENSE, EXPANDED = "torch.randn({r}, {c})", "torch.randn({c}).expand({r}, {c})"
# The reference's update, another way to write it, and a wrong one.
UPDATES = [
    ("state.add_(y)", "state.copy_(state + y)", "state[:-1].add_(y[:-1])"),
    ("state.copy_(y)", "state.zero_().add_(y)", "state.add_(y)"),
    ("state[1::2] = y[1::2]", "state[1::2].copy_(y[1::2])", "state.copy_(y)"),
]
FAULTS = ["no update", "wrong update", "strides ignored", "address kept", "last element", "half precision"]


def generate(seed):
    """A problem, a right kernel, and that kernel with the seed's fault."""
    chance, fault = random.Random(seed), FAULTS[seed % len(FAULTS)]
    layouts = [
        chance.choice(STRIDED + [DENSE] * (fault != "strides ignored")),
        chance.choice([*STRIDED, DENSE, EXPANDED]),
        chance.choice([*STRIDED, DENSE]),
    ]
    inputs = ", ".join(layouts).format(r=chance.randint(3, 40), c=chance.randint(5, 150))
    operators, update = chance.sample(OPERATORS, chance.randint(1, 3)), chance.choice(UPDATES)
    result = chance.choice(["return y", "return None", "return state"])
    reference, right = (
        ["y = a", *(f"y = {each[way].format('y')}" for each in operators), update[way], result]
        for way in (0, 1)
    )
    wrong = list(right)
    if fault in ("no update", "wrong update"):
        wrong[-2] = "pass" if fault == "no update" else update[2]
    elif fault == "strides ignored":
        wrong[0] = "y = a.as_strided(a.shape, (a.shape[1], 1))"
    elif fault == "address kept":
        wrong[0] = "y = globals().setdefault('kept', a)"
    else:
        wrong.insert(
            -2, "y = y.half().float()" if fault == "half precision" else "y = y.clone(); y[1, -1] += 0.1"
        )
    arguments = "a, b, state"
    return plain_problem(inputs, "\n".join(reference), arguments), *(
        kernel("\n".join(each), arguments) for each in (right, wrong)
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_planted_fault_is_refused_and_its_twin_accepted(cpu, seed):
    problem, right, wrong = generate(seed)
    expect(cpu.judge(problem, right), "accepted")
    expect(cpu.judge(problem, wrong), "wrong_answer")
