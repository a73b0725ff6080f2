import asyncio
import inspect
import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.judging import ITSELF, RELU, candidate, problem

import assay
from assay.formats.completions import candidate_in
from assay.targets import gpus

UNSOUND = problem("torch.rule(x)")
RIGHT = f"Here it is.\n```python\n{candidate('x.relu()')}```\nRun it so:\n```sh\npython it.py\n```"


def verdict(status="accepted", low=None, **fields):
    speedup = low and assay.Speedup(value=2 * low, low=low, high=3 * low, clock="device")
    usual = {"target": "cuda", "rules": "strict", "seed": "5ecre7", "hashes": {}, "replay": "--seed 5ecre7"}
    return assay.Verdict(status=status, speedup=speedup, **usual | fields)


@pytest.fixture(scope="module")
def judge():
    with assay.Judge(target="cpu", time_budget=0) as judge:
        yield judge


def test_it_pays_on_the_lower_end_up_to_a_cap(judge):
    reward = assay.Reward(judge, for_correct=0.5, max_speedup=4)
    assert [reward.of(verdict(low=low)) for low in (0.25, 2, 1000)] == [0.75, 2.5, 4.5]
    others = {status: reward.of(verdict(status)) for status in assay.Status if status != "accepted"}
    assert others.pop("unjudgeable") is None
    assert set(others.values()) == {0}


def test_the_sources_rules_never_feed_it(judge):
    with pytest.raises(assay.UsageError, match="never feed a reward"):
        assay.Reward(assay.Judge(rules="source"))
    with pytest.raises(assay.UsageError, match="never feed a reward"):
        assay.Reward(judge).of(verdict(low=5, rules="source"))


def test_trl_gets_a_number_or_none_for_each_completion(judge, caplog):
    reward = assay.Reward(judge, problem_column="code", require_own_kernels=False)
    texts = [RIGHT, f"Other words.\n{RIGHT}", "I cannot.", ITSELF]
    right, twin, prose, masked = reward(
        prompts=["?"] * 4,
        completions=[[{"role": "assistant", "content": text}] for text in texts],
        completion_ids=[[0]] * 4,
        code=[RELU, RELU, RELU, UNSOUND],
        trainer_state=object(),
    )
    assert right == twin > 0.3
    assert (prose, masked) == (0, None)
    assert "Masked 1 of 4 rewards" in caplog.text
    assert pickle.loads(pickle.dumps(reward)).__name__ == "assay"


def test_verl_gets_the_same_numeric_keys_in_each_of_its_conventions(judge):
    reward = assay.Reward(judge, require_own_kernels=False)
    extra = {"data_source": "kernelbench", "extra_info": {}}
    assert inspect.iscoroutinefunction(reward.verl_async)
    right = asyncio.run(reward.verl_async(solution_str=RIGHT, ground_truth=RELU, **extra))
    refused = reward.verl(solution_str="", ground_truth=RELU, **extra)
    [masked] = reward.verl_batch(
        data_sources=["kernelbench"], solution_strs=[ITSELF], ground_truths=[UNSOUND], extra_infos=[{}]
    )
    assert right["score"] == 0.3 + min(right["speedup_low"], 10) > 0.3
    assert (right["acc"], right["masked"]) == (1, 0)
    assert refused == {"score": 0, "acc": 0, "speedup_low": 0, "masked": 0}
    assert masked == refused | {"masked": 1}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"completions": [""], "code": [RELU]}, "no column 'problem'.* given: code"),
        ({"completions": ["", ""], "problem": [RELU]}, "a problem for each of the 2"),
        ({"completions": [""], "problem": [{"id": 3}]}, "must be source text"),
        ({"completions": [[17, 4]], "problem": [RELU]}, "text or a list of chat messages"),
    ],
)
def test_a_wrong_data_set_is_named(judge, arguments, message):
    with pytest.raises(assay.UsageError, match=message):
        assay.Reward(judge)(**arguments)


@pytest.mark.parametrize("options", [{"for_correct": -1}, {"max_speedup": math.nan}])
def test_a_wrong_weight_is_refused(judge, options):
    with pytest.raises(assay.UsageError, match="finite number"):
        assay.Reward(judge, **options)


@pytest.mark.parametrize(
    "completion",
    [
        "ModelNew = Model",
        "```\nModelNew = Model\n```",
        "```python\r\nModelNew = Model\r\n```\r\n",
        "Here it is: ```python\nModelNew = Model\n```",
        "```python\nModelNew = Model```",
        "1. Write:\n   ```python\n   ModelNew = Model\n   ```",
        "Cut short:\n```python\nModelNew = Model",
        "```python\nModelNew = Draft\n```\nBetter:\n```python\nModelNew = Model\n```",
        "```python\nModelNew = Model\n```\nUse:\n```python\nmodel = ModelNew()\n```",
        "<think>```python\nModelNew = Draft\n</think>ModelNew = Model",
        [{"role": "assistant", "content": "ModelNew = Model"}, {"role": "tool", "content": "ModelNew = 1"}],
        [{"role": "assistant", "content": [{"type": "text", "text": "ModelNew = Model"}]}],
    ],
)
def test_the_candidate_is_found_in_an_answer(completion):
    assert candidate_in(completion) == "ModelNew = Model"


def test_a_longer_fence_may_hold_a_shorter_one():
    code = '"""\n```\n"""\nModelNew = Model'
    assert candidate_in(f"````python\n{code}\n````") == code


def test_feedback_points_at_the_fault(judge):
    wrong, failing = map(
        assay.feedback, judge.batch([(RELU, candidate("x.clone()")), (RELU, candidate("x.rule()"))])
    )
    assert wrong.startswith("The answer is wrong.")
    assert "expected 0" in wrong
    assert "candidate.py:10: AttributeError" in failing
    assert "return x.rule()" in failing


@pytest.mark.parametrize(
    ("low", "pace"), [(1.1, "faster than"), (0.5, "too noisy to tell"), (0.3, "slower than")]
)
def test_feedback_calls_a_kernel_faster_only_if_its_whole_interval_is(low, pace):
    assert pace in assay.feedback(verdict(low=low))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(assay.Status), st.text(), st.text(), st.integers(100, 2000))
def test_feedback_keeps_to_its_limit_and_holds_neither_seed_nor_controls(status, reason, detail, limit):
    text = assay.feedback(verdict(status, reason="\x1b" + reason * 9, detail=detail * 99), limit=limit)
    assert 0 < len(text) <= limit
    assert "5ecre7" not in text
    assert "\x1b" not in text


def test_a_completion_gets_its_code_verdict_reward_and_feedback(judge):
    copy, twin, prose = judge.grade([(RELU, RIGHT), (RELU, f"Again.\n{RIGHT}"), (RELU, "I cannot.")])
    assert (copy.candidate, copy.verdict.status, copy.reward) == (
        candidate("x.relu()").strip(),
        "accepted",
        0,
    )
    assert twin.verdict is copy.verdict
    assert (prose.reward, prose.feedback) == (0, assay.feedback(prose.verdict))
    [own] = asyncio.run(judge.agrade([(RELU, "Nor I.")], reward=lambda verdict: -1, timeout=7))
    assert (own.reward, own.verdict.options["timeout"]) == (-1, 7)


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        ([RIGHT], {}, "Item 0 must be"),
        ([], {"reward": 1}, "a function"),
        ([], {"rules": "source"}, "never feed"),
    ],
)
def test_grading_names_the_callers_mistakes(judge, answers, options, message):
    with pytest.raises(assay.UsageError, match=message):
        judge.grade(answers, **options)


def test_verl_gets_no_reward_from_a_cpu_that_nobody_chose(monkeypatch):
    monkeypatch.setattr(gpus, "visible_gpus", list)
    monkeypatch.setattr(gpus, "why_none_is_visible", lambda: "CUDA_VISIBLE_DEVICES is ''")
    with assay.Judge(workers=1) as judge, pytest.raises(assay.AssayError, match=r"is ''.*Judge\(gpu=N\)"):
        asyncio.run(assay.Reward(judge).verl_async(solution_str="I cannot.", ground_truth=RELU))
