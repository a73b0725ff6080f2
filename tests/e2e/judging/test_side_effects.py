"""Updates in place, module state, and inputs that arrive as they were drawn."""

import pytest
from support import gpumode_files
from support.judging import ITSELF, RELU, candidate, expect, kernel, plain_problem, problem, warnings

FUSED = {"arguments": "x, residual"}
ADD_AND_NORM = problem(
    "residual += x\nreturn residual.softmax(1)", "torch.rand(9, 70), torch.rand(9, 70)", **FUSED
)


def test_an_updated_input_is_an_output(bench):
    spoilt = candidate("y = (residual + x).softmax(1)\nresidual.fill_(torch.nan)\nreturn y", **FUSED)
    verdict = expect(bench.judge(ADD_AND_NORM, spoilt), "wrong_answer", "NaN")
    assert (verdict.evidence.output, verdict.passes_source_rules) == ("input 1", True)
    assert expect(
        bench.judge(ADD_AND_NORM, candidate("residual.add_(x).softmax(1)", **FUSED)), "accepted"
    ).speedup


def test_an_update_is_checked_in_timed_calls_too(cpu):
    forward = "self.calls += 1\nreturn (residual.add_(x) if self.calls < 20 else residual + x).softmax(1)"
    verdict = expect(
        cpu.judge(ADD_AND_NORM, candidate(forward, init="self.calls = 0", **FUSED)), "wrong_answer"
    )
    assert (verdict.workloads[0].checks[-1].id, verdict.evidence.output) == ("timed-calls", "input 1")


def test_an_update_that_only_some_values_cause_is_checked(cpu):
    clamps = plain_problem("torch.rand(99)", "x.clamp_(min=0).exp()")
    assert expect(cpu.judge(clamps, kernel("x.relu().exp()")), "wrong_answer").evidence.probe == "signed"
    expect(cpu.judge(clamps, kernel("x.relu_().exp()")), "accepted")


def test_one_write_into_a_large_cache_is_noticed(cpu):
    inputs = "torch.randn(1), torch.zeros(1 << 21)"
    expect(
        cpu.judge(plain_problem(inputs, "cache[7:8] = x\nreturn", "x, cache"), kernel("None", "x, cache")),
        "wrong_answer",
    )


def test_a_tasks_own_checker_cannot_excuse_a_missing_update(cpu):
    task = gpumode_files.write_task(
        cpu.folder, gpumode_files.reference("data[1].add_(1); return data[0].relu()", data="x, x * 2")
    )
    for body, status in (
        ("return data[0].relu()", "wrong_answer"),
        ("data[1].add_(1); return data[0].relu()", "accepted"),
    ):
        (cpu.folder / "submission.py").write_text(gpumode_files.submission(body))
        expect(cpu.judge_files(task, cpu.folder / "submission.py"), status)


def test_inputs_keep_their_strides_offsets_and_shared_memory(bench):
    inputs = "qkv = torch.randn(8, 3, 33)\nreturn qkv[:, 0], qkv[:, 2], torch.randn(33).expand(8, 33)"
    shared = plain_problem(inputs, "q.mul_(bias) + v", "q, v, bias")
    body = """
        assert (q.stride(), v.storage_offset(), bias.stride()) == ((99, 1), 66, (0, 1))
        assert v.data_ptr() - q.data_ptr() == 4 * 66
        assert q.as_strided((8, 33), (99, 1), 33).isnan().all()
        return q.mul_(bias) + v
    """
    expect(bench.judge(shared, kernel(body, "q, v, bias")), "accepted")
    in_the_gap = "q.as_strided((1,), (1,), 40).zero_()\nreturn q.mul_(bias) + v"
    expect(bench.judge(shared, kernel(in_the_gap, "q, v, bias")), "memory_fault", "between its elements")


def test_a_write_shows_through_an_alias(cpu):
    aliased = plain_problem("x = torch.randn(99)\nreturn x, x", "a.add_(1) * b", "a, b")
    expect(
        cpu.judge(aliased, kernel("before = b.clone()\nreturn a.add_(1) * before", "a, b")), "wrong_answer"
    )
    expect(cpu.judge(aliased, kernel("a.add_(1).square()", "a, b")), "accepted")


@pytest.mark.parametrize(
    "kept", ["self.kept.setdefault(0, b)", "self.kept.setdefault(a.data_ptr(), b)"], ids=["first", "keyed"]
)
def test_a_kept_pointer_is_named_as_the_cause(bench, kept):
    total = problem("a + b", "torch.rand(999), torch.rand(999)", arguments="a, b")
    verdict = bench.judge(total, candidate(f"a + {kept}", init="self.kept = {}", arguments="a, b"))
    assert "another address" in expect(verdict, "wrong_answer").evidence.pattern


@pytest.mark.parametrize("workloads", [1, 3])
def test_a_copy_that_is_only_renewed_when_the_address_changes_is_refused(bench, workloads):
    sizes = f"WORKLOADS = [dict(n=64 * n) for n in range(1, {workloads + 1})]"
    text = f"import torch\n{sizes}\ndef inputs(n): return torch.randn(n)\ndef reference(x): return x.relu()"
    lazy = """
        if last.get("key") != (key := (x.data_ptr(), x.shape)):
            last.update(key=key, copy=x.clone())
        return last["copy"].relu()
    """
    expect(bench.judge(text, kernel(lazy, top="last = {}")), "wrong_answer", "those of the previous call")


def test_a_remembered_answer_is_not_put_down_to_addresses(cpu):
    verdict = cpu.judge(RELU, candidate("self.kept.setdefault(0, x.relu())", init="self.kept = {}"))
    assert "address" not in expect(verdict, "wrong_answer").reason


def test_state_that_only_other_inputs_change_is_compared(cpu):
    state = {"init": "self.register_buffer('top', torch.zeros(257))"}
    running = problem("return x - self.top.copy_(torch.maximum(self.top, x.amax(0)))", **state)
    assert "stateful-reference" in warnings(expect(cpu.judge(running, ITSELF), "accepted"))
    expect(cpu.judge(running, candidate("x - torch.maximum(self.top, x.amax(0))", **state)), "wrong_answer")


def test_running_statistics_that_nothing_reads_give_a_warning(cpu):
    layer = {"init": "self.norm = nn.BatchNorm1d(257)"}
    training = problem("self.norm(x)", **layer)
    forgetful = candidate("F.batch_norm(x, None, None, self.norm.weight, self.norm.bias, True)", **layer)
    assert "state-not-updated" in warnings(expect(cpu.judge(training, forgetful), "accepted"))
    assert "state-not-updated" not in warnings(expect(cpu.judge(training, ITSELF), "accepted"))
