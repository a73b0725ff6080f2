"""Parameters and buffers that start as constants."""

import pytest
from support.judging import candidate, expect, problem, warnings

NORM = problem("self.norm(x)", "torch.rand(8, 4, 33)", init="self.norm = nn.LayerNorm((4, 33))")
PLAIN = "F.layer_norm(x, (4, 33))"
AFFINE = f"{PLAIN} * self.w + self.b"
BOTH = "self.w, self.b = nn.Parameter(torch.ones({0})), nn.Parameter(torch.zeros({0}))"


@pytest.mark.parametrize(
    ("forward", "init"),
    [
        (PLAIN, ""),
        (AFFINE, BOTH.format("4, 1")),
        (f"{PLAIN} + self.b", "self.b = nn.Parameter(torch.zeros(4, 33))"),
    ],
    ids=["none", "one for each channel", "only the bias"],
)
def test_a_parameter_that_is_left_out_or_too_small_is_refused(cpu, forward, init):
    expect(cpu.judge(NORM, candidate(forward, init=init)), "wrong_answer", "lacks norm.weight")


@pytest.mark.parametrize(
    ("forward", "init"),
    [
        (AFFINE, "self.w, self.b = torch.ones(4, 33), torch.zeros(4, 33)"),
        (AFFINE, BOTH.replace("ones", "empty").format("4, 33") + "\nnn.init.ones_(self.w)"),
        (AFFINE, "n = nn.LayerNorm((4, 33))\nself.w, self.b = n.weight.detach() * 1, n.bias.detach() * 1"),
        (
            f"{AFFINE} + self.scratch",
            BOTH.format("4, 33") + "\nself.register_buffer('scratch', torch.zeros(4, 33))",
        ),
        (AFFINE, "self.norm = nn.LayerNorm((4, 33))\n" + BOTH.format("4, 33")),
    ],
    ids=["attributes", "filled later", "copied", "scratch memory", "held twice"],
)
def test_parameters_are_reached_however_they_are_made(cpu, forward, init):
    verdict = expect(cpu.judge(NORM, candidate(forward, init=init)), "accepted")
    assert ("parameters", "passed") in [(check.id, check.result) for check in verdict.workloads[0].checks]


def test_parameters_in_another_form_give_a_warning(cpu):
    padded = candidate(f"{PLAIN} * self.w[:, :33] + self.b[:, :33]", init=BOTH.format("4, 40"))
    assert "parameters-not-probed" in warnings(expect(cpu.judge(NORM, padded), "accepted"))


def test_constants_of_one_size_and_value_are_told_apart_by_name(cpu):
    layer = {"init": "self.norm = nn.BatchNorm1d(257).eval()"}
    swapped = "n = self.norm\nreturn F.batch_norm(x, n.bias, n.running_var, n.weight, n.running_mean)"
    expect(cpu.judge(problem("self.norm(x)", **layer), candidate(swapped, **layer)), "wrong_answer")


def test_a_parameter_on_which_nothing_depends_may_be_left_out(cpu):
    unused = problem("(x + self.shift).softmax(1)", init="self.shift = nn.Parameter(torch.zeros(48, 1))")
    expect(cpu.judge(unused, candidate("x.softmax(1)")), "accepted")


def test_a_buffer_that_is_written_after_its_registration_stays(cpu):
    masked = problem(
        "x + self.mask", init="self.register_buffer('mask', torch.zeros(257))\nself.mask[:9] = -1"
    )
    expect(cpu.judge(masked, candidate("x - (torch.arange(257) < 9).float()")), "accepted")
