"""Problems with several right answers: free order, ties, and random outputs."""

import pytest
from support.judging import expect, kernel, plain_problem, warnings

SCORES = "torch.randn(16, 512)"
TIED = "torch.randn(16, 512).round()"
UNSORTED = "tuple(x.topk(8, sorted=False))"
REVERSED = "values, indices = x.topk(8)\nreturn values.flip(-1), indices{}"
ROUTER = """
    indices = {}
    weights = x.sigmoid().gather(1, indices)
    return indices.int(), weights / weights.sum(-1, keepdim=True)
"""
OFFSET = " + 512 * torch.arange(16, device=x.device)"
LAST_ARGMAX = "511 - x.flip(-1).argmax(-1)"
IMAGES = "torch.randn(2, 3, 8, 8).round()"
POOL = "return F.max_pool2d(x, 2, return_indices=True)"
LAST_IN_WINDOW = """
    values, indices = F.max_pool2d(x.flip(-1, -2), 2, return_indices=True)
    return values.flip(-1, -2), 63 - indices.flip(-1, -2)
"""
OUTSIDE_WINDOW = """
    values, _ = F.max_pool2d(x, 2, return_indices=True)
    return values, (x.flatten(2)[:, :, None] == values.flatten(2)[..., None]).int().argmax(-1).view_as(values)
"""


@pytest.mark.parametrize(
    ("inputs", "reference", "right", "wrong"),
    [
        (SCORES, UNSORTED, REVERSED.format(".flip(-1)"), REVERSED.format("")),
        (SCORES, "x.topk(8, sorted=False).values", "x.topk(8).values.flip(-1)", "x.topk(9).values[:, 1:]"),
        (SCORES, "x.topk(8).indices", "x.argsort(descending=True)[:, :8]", "x.topk(8).indices.flip(-1)"),
        (
            SCORES,
            ROUTER.format("x.topk(8, sorted=False).indices"),
            ROUTER.format("x.topk(8).indices.sort().values"),
            ROUTER.format("x.topk(8).indices[:, [0, 1, 2, 3, 4, 5, 6, 6]]"),
        ),
        (TIED, "x.argmax(-1)" + OFFSET, LAST_ARGMAX + OFFSET, LAST_ARGMAX),
        (
            TIED,
            "x[:, :99].argmax(-1).byte()",
            "(98 - x[:, :99].flip(-1).argmax(-1)).byte()",
            "x.argmax(-1).byte()",
        ),
        (IMAGES, POOL, LAST_IN_WINDOW, OUTSIDE_WINDOW),
    ],
    ids=["unsorted", "values alone", "sorted", "router", "offset", "bytes", "pooling"],
)
def test_every_valid_selection_is_right_and_no_other(bench, inputs, reference, right, wrong):
    problem = plain_problem(inputs, reference)
    expect(bench.judge(problem, kernel(right)), "accepted")
    expect(bench.judge(problem, kernel(wrong)), "wrong_answer")


def test_a_sampler_that_mostly_gives_one_token_is_still_random(cpu):
    problem = plain_problem(
        "torch.randn(1, 4) / 9", "torch.multinomial((x + torch.tensor([2.5, 0, 0, 0])).softmax(-1), 1)"
    )
    gumbel = "(x + torch.tensor([2.5, 0, 0, 0]) - torch.rand(4).log().neg().log()).argmax(-1, keepdim=True)"
    assert "random-reference" in warnings(expect(cpu.judge(problem, kernel(gumbel)), "accepted"))


@pytest.mark.parametrize("reference", ["x.argmax(-1)", "x > 0", "x.sum(), x.count_nonzero()"])
def test_a_reference_with_exact_outputs_is_not_taken_for_a_sampler(bench, reference):
    verdict = bench.judge(plain_problem(SCORES, reference), kernel(reference))
    assert "random-reference" not in warnings(expect(verdict, "accepted"))


def test_one_wrong_index_is_refused_where_the_reference_draws_numbers_that_it_does_not_use(cpu):
    problem = plain_problem("torch.randn(512, 16)", "torch.rand(1)\nreturn x.argmax(-1)")
    one_wrong = "found = x.argmax(-1)\nfound[-1] = x[-1].topk(2).indices[1]\nreturn found"
    expect(cpu.judge(problem, kernel("x.argmax(-1)")), "accepted")
    expect(cpu.judge(problem, kernel(one_wrong)), "wrong_answer")


def test_a_random_reference_whose_shape_varies_still_refuses(cpu):
    kept = "x[torch.rand_like(x) < 0.5]"
    expect(cpu.judge(plain_problem(SCORES, kept), kernel(f"-{kept}")), "wrong_answer")


TOP_P = """
    p, order = x.sort(-1, descending=True)
    return order.gather(-1, torch.multinomial(p * (p.cumsum(-1) - p < 0.8), 1))[:, 0]
"""
BY_INVERSE = """
    p, order = x.sort(-1, descending=True)
    total = ({weights}).cumsum(-1)
    return order.gather(-1, (total < {uniform} * total[:, -1:]).sum(-1, keepdim=True))[:, 0]
"""
KEPT, UNIFORM = "p * (p.cumsum(-1) - p < 0.8)", "torch.rand(len(p), 1, device=p.device)"


@pytest.mark.parametrize(
    ("vocabulary", "weights", "uniform", "status"),
    [
        (32, KEPT, UNIFORM, "accepted"),
        (32, "p * (p.cumsum(-1) < 0.8)", UNIFORM, "wrong_answer"),
        (32, KEPT.replace("p *", "p ** 1.5 *"), UNIFORM, "wrong_answer"),
        (32, KEPT, UNIFORM.replace("len(p)", "1"), "wrong_answer"),
        (32, KEPT, "torch.rand(len(p), 1, generator=torch.Generator().manual_seed(0)).to(p)", "wrong_answer"),
        (1024, "p", UNIFORM, "wrong_answer"),
    ],
    ids=["right", "one token short", "colder", "one number for all rows", "fixed seed", "no cut-off"],
)
def test_a_sampler_is_judged_by_its_distribution(bench, vocabulary, weights, uniform, status):
    problem = plain_problem(f"torch.randn(48, {vocabulary}).softmax(-1)", TOP_P)
    verdict = expect(
        bench.judge(problem, kernel(BY_INVERSE.format(weights=weights, uniform=uniform))), status
    )
    assert verdict.accepted or "distribution" in verdict.reason


@pytest.mark.parametrize(
    ("noise", "status"),
    [
        ("torch.rand_like(x).mul(2).sub(1).clamp(-0.999999).erfinv() * 2**0.5", "accepted"),
        ("torch.rand_like(x).sub(0.5) * 12**0.5", "wrong_answer"),
        ("torch.randn_like(x) * 1.2", "wrong_answer"),
    ],
    ids=["inverse", "uniform", "wider"],
)
def test_random_floats_are_judged_by_their_distribution(cpu, noise, status):
    expect(cpu.judge(plain_problem(SCORES, "x + torch.randn_like(x)"), kernel(f"x + {noise}")), status)
