"""Weights that one seed does not make the same on both sides."""

from support.judging import candidate, expect, problem

SCALED = "self.norm(self.linear(x))"
PROBLEM = problem(SCALED, init="self.linear = nn.Linear(cols, cols)\nself.norm = nn.LayerNorm(cols)")
OTHER_SEED = "torch.rand(1)\nself.linear = nn.Linear(257, 257)\nself.norm = nn.LayerNorm(257)"


def test_weights_of_the_same_name_are_loaded_and_their_constants_moved(bench):
    zeroed = OTHER_SEED + "\nnn.init.zeros_(self.norm.weight)"
    expect(bench.judge(PROBLEM, candidate(SCALED, init=zeroed)), "accepted")
    ignoring = candidate("F.layer_norm(self.linear(x), (257,))", init=zeroed)
    expect(bench.judge(PROBLEM, ignoring), "wrong_answer", "moved off")


def test_a_loader_of_its_own_is_called(cpu):
    init = OTHER_SEED + "\nself.register_load_state_dict_post_hook(pack)"
    top = "def pack(model, keys):\n    model.packed = model.linear.weight.T.contiguous()"
    expect(
        cpu.judge(PROBLEM, candidate("self.norm(x @ self.packed + self.linear.bias)", init=init, top=top)),
        "accepted",
    )


def test_weights_that_it_has_changed_on_purpose_stay(cpu):
    init = "self.linear = nn.Linear(257, 257)\nself.norm = nn.LayerNorm(257)\nself.linear.weight.data *= 2"
    expect(cpu.judge(PROBLEM, candidate("self.norm(self.linear(x / 2))", init=init)), "accepted")


def test_the_evidence_says_when_weights_cannot_be_matched(cpu):
    renamed = candidate(SCALED.replace("linear", "dense"), init=OTHER_SEED.replace("linear", "dense"))
    verdict = expect(cpu.judge(PROBLEM, renamed), "wrong_answer", "cannot be matched", "linear.weight")
    assert "elements differ" not in verdict.reason + verdict.evidence.pattern
    same_weights = candidate("-self.norm(self.dense(x))", init=OTHER_SEED[14:].replace("linear", "dense"))
    assert "weights" not in expect(cpu.judge(PROBLEM, same_weights), "wrong_answer").reason
