import pytest
from support.aarch64_kernels import AXPY, neon, scalar
from support.judging import RELU, candidate

import assay

gymnasium = pytest.importorskip("gymnasium")
from gymnasium.utils.env_checker import check_env  # noqa: E402

from assay.compat.gymnasium import KernelEnv  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.aarch64
def test_it_passes_gymnasiums_checker_and_rewards_speed():
    with gymnasium.make("assay.compat.gymnasium:Assay-v0", problems="axpy-*", turns=3) as env:
        check_env(env.unwrapped)
        seen, facts = env.reset(options={"problem": AXPY})
        assert (seen, facts) == ({"source": assay.library()[AXPY], "feedback": ""}, {"problem": AXPY})
        answer = f"Voilà:\n```asm\n{neon()}```\nAnd call it so:\n```c\nkernel(2, x, y);\n```"
        wrong, slow, fast = map(env.step, (neon(249), scalar(), answer))
        assert "the last 4 elements" in wrong[0]["feedback"]
        assert 0 == wrong[1] < 0.3 < slow[1] < fast[1] == 0.3 + env.unwrapped.last_verdict.speedup.low
        assert [each[2] for each in (wrong, slow, fast)] == [False, False, True]
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(neon())


def test_it_takes_a_file_for_another_target_and_masks_a_broken_problem(tmp_path):
    good, broken = tmp_path / "relu.py", tmp_path / "broken.py"
    good.write_text(RELU)
    broken.write_text(RELU.replace("torch.relu(x)", "0 * x"))
    with assay.Judge(target="cpu", time_budget=0) as judge:
        with gymnasium.make("Assay-v0", problems=good, judge=judge) as env:
            check_env(env.unwrapped)
        env = KernelEnv([good, broken], judge=judge, require_own_kernels=False)
        assert env.reset(options={"problem": good})[0]["source"] == RELU
        assert env.step(candidate("x.relu()"))[1] > 0.3
        env.reset(options={"problem": broken})
        _, reward, ended, cut_off, facts = env.step(candidate("x.relu()"))
        assert (reward, ended, cut_off, facts["masked"]) == (0, False, True, True)
    with pytest.raises(assay.UsageError, match="Cannot read"):
        KernelEnv(tmp_path / "missing.py")
