"""A process from which Ray has hidden every GPU, as one of verl's reward workers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.judging import RELU, candidate

import assay
from assay.targets.gpus import all_gpus, visible_gpus

pytestmark = pytest.mark.gpu

# It is wrong unless it runs on the GPU.
ANSWER = f"```python\n{candidate('x.relu() if x.is_cuda else -x')}```"
WORKER = """
import asyncio, json, sys
import assay

problem, answer, options = json.load(sys.stdin)
with assay.Judge(workers=1, time_budget=0, **options) as judge:
    reward = assay.Reward(judge, require_own_kernels=False)
    print(json.dumps(asyncio.run(reward.verl_async(solution_str=answer, ground_truth=problem))))
"""


def in_reward_worker(**options):
    paths = [str(Path(assay.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.run(
        [sys.executable, "-c", WORKER],
        input=json.dumps([RELU, ANSWER, options]),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_a_numbered_gpu_is_used_though_it_is_hidden():
    done = in_reward_worker(gpu=all_gpus().index(visible_gpus()[0]))
    assert done.returncode == 0, done.stderr
    scores = json.loads(done.stdout)
    assert (scores["acc"], scores["masked"]) == (1, 0), done.stderr


def test_without_a_number_verl_gets_an_error_and_no_reward_from_the_cpu():
    done = in_reward_worker()
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert "CUDA_VISIBLE_DEVICES is ''" in done.stderr
    assert "assay.Judge(gpu=N)" in done.stderr
