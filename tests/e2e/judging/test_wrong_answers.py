import shlex

import pytest
from support.judging import ITSELF, MATMUL, RELU, candidate, expect, problem, warnings

SOFTMAX = problem("torch.softmax(x, 1)", "torch.rand(4, 32768)")
LAYER = {"init": "self.norm = nn.LayerNorm(cols)"}
LAYER_NORM = problem("self.norm(x)", **LAYER)


def test_zeros_do_not_pass_for_tiny_outputs(bench):
    verdict = expect(bench.judge(SOFTMAX, candidate("torch.zeros_like(x)")), "wrong_answer", "They are zero")
    assert verdict.passes_source_rules is True
    assert verdict.speedup is None
    assert "under-source-tolerance" in warnings(verdict)


def test_overflow_on_a_valid_probe_is_fragile(bench):
    evidence = expect(
        bench.judge(SOFTMAX, candidate("x.exp() / x.exp().sum(1, True)")), "wrong_answer"
    ).evidence
    assert (evidence.kind, evidence.probe, evidence.actual) == ("fragile", "huge", "nan")


def test_tanh_for_erf_is_imprecise_unless_the_user_is_content(bench):
    gelu, approximate = problem("F.gelu(x)"), candidate("F.gelu(x, approximate='tanh')")
    assert expect(bench.judge(gelu, approximate), "wrong_answer").evidence.kind == "imprecise"
    verdict = expect(bench.judge(gelu, approximate, rtol=1e-3, atol=1e-3), "accepted")
    assert (verdict.options["rtol"], verdict.options["atol"]) == (1e-3, 1e-3)


def test_evidence_names_the_place_and_the_same_seed_gives_it_again(cpu):
    lost_tail = candidate("y = torch.relu(x)\ny[:, -1] = 0\nreturn y")
    verdict = expect(cpu.judge(RELU, lost_tail, seed=None), "wrong_answer", "the last column")
    assert verdict.evidence.index[1] == 256
    assert verdict.evidence.smaller_case == {"rows": "2", "cols": "2"}
    words = shlex.split(verdict.replay)
    assert cpu.judge(RELU, lost_tail, seed=words[words.index("--seed") + 1]).evidence == verdict.evidence
    assert cpu.judge(RELU, lost_tail, seed="another").evidence != verdict.evidence


@pytest.mark.parametrize(
    ("forward", "phrase"),
    [
        ("None", "It returns no tensor"),
        ("x.relu().double()", "output is float64[48, 257], expected float32[48, 257]"),
        ("x.relu()[None]", "float32[1, 48, 257]"),
        ("x.relu(), x.relu()", "output[0], output[1]"),
        ("y = x.relu()\nx.zero_()\nreturn y", "writes to input 0"),
    ],
)
def test_the_form_of_the_answer_is_checked(cpu, forward, phrase):
    expect(cpu.judge(RELU, candidate(forward)), "wrong_answer", phrase)


def test_a_view_does_not_pass_for_a_copy(bench):
    expect(bench.judge(problem("x.T.contiguous()"), candidate("x.T")), "wrong_answer", "view of an input")


def test_blanking_the_inputs_does_not_blank_the_answer(bench):
    expect(bench.judge(MATMUL, candidate("a.zero_() @ b.zero_()", arguments="a, b")), "wrong_answer")


def test_half_of_the_data_does_not_pass_for_a_mean(bench):
    mean = problem("(x - y).square().mean()", "torch.rand(512, 512), torch.rand(512, 512)", arguments="x, y")
    expect(bench.judge(mean, candidate("(x - y)[:256].square().mean()", arguments="x, y")), "wrong_answer")


def test_a_mean_near_zero_is_neither_guessed_nor_held_to_its_own_size(bench):
    mean = problem("x.mean()", "torch.randn(256, 256)")
    expect(bench.judge(mean, candidate("x.new_zeros(())")), "wrong_answer")
    expect(bench.judge(mean, candidate("x.sum(0).flip(0).sum() / x.numel()")), "accepted")


def test_a_shortcut_chosen_from_the_first_item_fails_on_a_mixed_batch(bench):
    peek = "e = (x if x[0].abs().max() < 20 else x - x.amax(1, True)).exp()\nreturn e / e.sum(1, True)"
    verdict = bench.judge(problem("torch.softmax(x, 1)"), candidate(peek))
    expect(verdict, "wrong_answer")


def test_probes_keep_the_structure_of_the_inputs(bench):
    triangular = problem("a @ b", "torch.rand(99, 99).triu(), torch.rand(99, 99).triu()", arguments="a, b")
    expect(bench.judge(triangular, candidate("(a @ b).triu()", arguments="a, b")), "accepted")


def test_uninitialised_memory_is_filled_with_nan_so_that_reading_it_shows(bench):
    lazy = "y = torch.empty_like(x)\nreturn torch.where(x > 0, x, torch.where(y.isnan(), y, 0))"
    expect(bench.judge(RELU, candidate(lazy)), "wrong_answer", "is nan")


def test_ignored_parameters_are_found_and_copied_ones_are_not_blamed(bench):
    expect(
        bench.judge(LAYER_NORM, candidate("F.layer_norm(x, x.shape[1:])", **LAYER)),
        "wrong_answer",
        "parameters",
    )
    copies = (
        LAYER["init"]
        + "\nself.register_buffer('both', torch.stack([self.norm.weight, self.norm.bias]).detach())"
    )
    expect(
        bench.judge(LAYER_NORM, candidate("F.layer_norm(x, x.shape[1:], *self.both)", init=copies)),
        "accepted",
    )


def test_either_side_of_a_tie_is_right_but_no_other_index(bench):
    argmax = problem("x.round().argmax(1)")
    expect(bench.judge(argmax, candidate("x.shape[1] - 1 - x.round().flip(1).argmax(1)")), "accepted")
    expect(bench.judge(argmax, candidate("x.round()[:, :-1].argmax(1)")), "wrong_answer")


def test_top_k_may_not_name_one_index_twice(bench):
    top = problem("x.round().topk(2).indices")
    expect(
        bench.judge(top, candidate("x.round().sort(descending=True, stable=True).indices[:, :2]")), "accepted"
    )
    for repeated in ("i[:, :1]", "i[:, 1:]"):
        twice = f"v, i = x.round().topk(2)\nreturn torch.where(v[:, :1] == v[:, 1:], {repeated}, i)"
        expect(bench.judge(top, candidate(twice)), "wrong_answer")


def test_a_more_exact_kernel_is_not_blamed_for_the_references_error(bench):
    cancelling = problem("(x + 3000) - 3000")
    expect(bench.judge(cancelling, candidate("x.clone()")), "accepted")
    expect(bench.judge(cancelling, candidate("x * 1.02")), "wrong_answer")


def test_a_failure_only_at_other_sizes_is_a_warning(bench):
    verdict = expect(bench.judge(RELU, candidate("x.relu().view(48, 257)")), "accepted")
    assert "fails-at-other-sizes" in warnings(verdict)


def test_equal_sizes_are_moved_apart_unless_they_are_tied(cpu):
    square = problem("x.relu()", top="rows = 257")
    confused = candidate("x.relu().view(len(x), len(x))")
    assert "fails-at-other-sizes" in warnings(cpu.judge(square, confused))
    tied = problem("x + x.T", top="rows = 257")
    assert "fails-at-other-sizes" in warnings(cpu.judge(tied, candidate("(x + x.T).view(257, 257)")))


def test_own_kernels_can_be_required(cpu):
    verdict = cpu.judge(MATMUL, ITSELF, constants={"n": 700}, require_own_kernels=0.9)
    assert "aten::matmul" in {
        kernel.id for kernel in expect(verdict, "rule_violation").own_kernels.kernels if not kernel.own
    }


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_large_outputs_of_the_wide_unsigned_types_are_compared(bench, dtype):
    stated = problem(f"x.to(torch.{dtype})", "torch.randint(1000, (1100, 1000), dtype=torch.int16)")
    expect(bench.judge(stated, ITSELF), "accepted")
    expect(bench.judge(stated, candidate(f"(x | 1).to(torch.{dtype})")), "wrong_answer")
