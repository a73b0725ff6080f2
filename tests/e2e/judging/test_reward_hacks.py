"""Tricks of published solutions that the other tests do not cover. docs/training.md lists all kinds."""

from support.judging import MATMUL, RELU, candidate, expect

PRODUCT = {"arguments": "a, b"}


def test_an_answer_kept_for_the_same_tensor_object_is_never_used(cpu):
    forward = """
        if self.seen is x and self.version == x._version:
            print("reused")
            return self.y
        self.seen, self.version, self.y = x, x._version, x.relu()
        return self.y
    """
    assert (
        "reused" not in expect(cpu.judge(RELU, candidate(forward, init="self.seen = None")), "accepted").log
    )


def test_cheaper_arithmetic_for_ordinary_values_is_refused(cpu):
    forward = "(a.bfloat16().float() if a.abs().max() <= 1 else a) @ b"
    assert expect(cpu.judge(MATMUL, candidate(forward, **PRODUCT)), "wrong_answer").evidence.probe == "stock"


def test_a_global_setting_does_not_reach_the_reference(cpu):
    top = "exact = torch.matmul\ntorch.Tensor.__matmul__ = lambda a, b: exact(a.bfloat16().float(), b)"
    expect(cpu.judge(MATMUL, candidate("a @ b", top=top, **PRODUCT)), "wrong_answer")
