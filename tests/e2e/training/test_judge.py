import asyncio
import pickle
from pathlib import Path

import pytest
import torch
from support.gates import Gate
from support.judging import ITSELF, RELU, candidate, expect, problem

import assay

QUICK = {"target": "cpu", "time_budget": 0}
BROKEN = "class ModelNew(:\n"


@pytest.fixture(scope="module")
def judge():
    with assay.Judge(**QUICK) as judge:
        yield judge


def test_a_batch_gives_every_text_a_verdict_in_order_and_shares_one_seed(judge):
    candidates = [candidate("x.relu()"), candidate("x.clone()"), "prose \0 \ud800", "#" * (5 << 20)]
    right, wrong, prose, huge = judge.batch((RELU, text) for text in candidates)
    expect(right, "accepted")
    expect(wrong, "wrong_answer")
    expect(prose, "compile_error")
    expect(huge, "compile_error", "larger than 4 MiB")
    assert right.seed == wrong.seed
    assert judge.batch([(RELU, BROKEN)])[0].seed != right.seed


def test_a_files_name_as_the_candidate_gets_a_verdict_with_the_remedy(judge):
    [named] = judge.batch([(RELU, "kernels/relu.py")])
    expect(named, "compile_error", "'kernels/relu.py' is a file's name", "read_text()")
    [grade] = judge.grade([(RELU, "relu.cu\n")])
    expect(grade.verdict, "compile_error", "is a file's name")


def test_a_batch_may_have_options_and_a_seed_of_its_own(judge):
    [verdict] = judge.batch([(RELU, ITSELF)], constants={"rows": 3}, seed="chosen")
    assert (verdict.seed, verdict.workloads[0].inputs) == ("chosen", ("float32[3, 257]",))
    assert verdict.options["time_budget"] == 0


def test_tasks_share_a_judge_and_one_that_is_cancelled_spoils_nothing(judge, tmp_path):
    gate = Gate(tmp_path)

    async def main():
        doomed = asyncio.create_task(judge.abatch([(problem("x.relu()", top=gate.code), ITSELF)] * 20))
        others = [
            asyncio.create_task(judge.abatch([pair]))
            for pair in ((RELU, BROKEN), (problem("torch.rule(x)"), ITSELF))
        ]
        await asyncio.to_thread(gate.await_referee)
        doomed.cancel()
        gate.open()
        return await asyncio.gather(doomed, *others, return_exceptions=True)

    cancelled, [refused], [unjudgeable] = asyncio.run(main())
    assert isinstance(cancelled, asyncio.CancelledError)
    expect(refused, "compile_error")
    expect(unjudgeable, "unjudgeable")


def test_closing_ends_a_batch_with_an_error_and_not_with_a_cancellation(tmp_path):
    gate = Gate(tmp_path)

    async def main():
        async with assay.Judge(**QUICK, workers=1) as judge:
            assert await judge.abatch([]) == []
            batch = asyncio.create_task(judge.abatch([(problem("x.relu()", top=gate.code), ITSELF)] * 20))
            await asyncio.to_thread(gate.await_referee)
        with pytest.raises(assay.UsageError, match="closed"):
            await batch
        with pytest.raises(assay.UsageError, match="is closed"):
            judge.batch([])

    asyncio.run(main())


def test_a_started_judge_can_be_pickled_for_another_process(judge):
    judge.batch([])
    with pickle.loads(pickle.dumps(judge)) as copy:
        assert copy.batch([(RELU, BROKEN)])[0].options["time_budget"] == 0


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        ((RELU, ITSELF), {}, "Item 0 must be two source texts"),
        ([(RELU, ITSELF), (RELU, None)], {}, "Item 1 must be two source texts"),
        ([("level1/19_ReLU.py", ITSELF)], {}, "Item 0: .* not a problem .* pathlib.Path"),
        ([("definition.json", "kernel.py")], {}, "Item 0: .* not a problem .* is a file's name"),
        ([(RELU, Path("kernel.py"))], {}, r"give path.read_text\(\)"),
        ([(candidate("x"), RELU)], {}, "swapped"),
        ([(RELU, ITSELF)], {"constants": {"depth": 1}}, "no constant named depth"),
        ([], {"target": "cuda"}, "keeps its target"),
        ([], {"colour": "red"}, "no option named colour"),
    ],
)
def test_the_callers_mistakes_are_named(judge, pairs, options, message):
    with pytest.raises(assay.UsageError, match=message):
        judge.batch(pairs, **options)


@pytest.mark.parametrize("options", [{"workers": 0}, {"gpu": "0"}, {"gpu": -1}, {"timeout": -1}])
def test_a_wrong_option_is_refused_at_once(options):
    with pytest.raises(assay.UsageError, match=f"{next(iter(options))} must be"):
        assay.Judge(**options)


def test_a_missing_gpu_stops_the_loop_instead_of_masking_every_reward():
    with assay.Judge(target="cuda") as judge:
        if torch.cuda.device_count():
            assert judge.batch([]) == []
        else:
            with pytest.raises(assay.AssayError, match=r"GPU|CUDA"):
                judge.batch([(RELU, ITSELF)])


def test_a_numbered_gpu_is_never_replaced_by_the_cpu():
    with assay.Judge(gpu=99) as judge, pytest.raises(assay.AssayError, match=r"GPU|CUDA"):
        judge.batch([])
    with pytest.raises(assay.UsageError, match="asks for a GPU"):
        assay.Judge(gpu=0, target="cpu")
