"""How well `assay compare` tells short kernels apart, and how soon `--watch` answers a save. Needs a GPU.

Each step's figures are kept in FOLDER, and the same command goes on with the steps that are missing.

  apart   comparisons of two kernels of about 20 and 21 µs, whose true times CUPTI gives
  copy    comparisons of the first of them with its own copy
  cuda    the seconds from a saved edit of a small CUDA kernel to its verdict
  triton  the same for a Triton kernel
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from lib.steps import fresh_cache, kept, take_steps, timed

from assay.comparing import procedure
from assay.comparing.plan import plan
from assay.formats import open_candidate, open_problem
from assay.judging.coordinator.local_scheduler import LocalScheduler
from assay.judging.options import Options
from assay.judging.protocol.seeds import new_seed_text
from assay.judging.scheduler import JobHandle

PROBLEM = """import torch
def inputs(n=65536): return torch.randn(n)
def reference(x): return x.relu()
"""
# Its time is set by a chain of dependent instructions, whose result is never larger than zero.
TRITON = """import torch, triton
import triton.language as tl
STEPS = tl.constexpr({steps})
@triton.jit
def relu(x, y, n):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    value = tl.load(x + at, mask=at < n)
    floor = -tl.minimum(tl.abs(value), 1.0)
    for _ in range(STEPS):
        floor = floor * 0.5 - 1.0
    tl.store(y + at, tl.maximum(tl.maximum(value, floor), 0.0), mask=at < n)
def kernel(x):
    y = torch.empty_like(x)
    relu[(triton.cdiv(x.numel(), 128),)](x, y, x.numel())
    return y
"""
CUDA = '''from torch.utils.cpp_extension import load_inline
SOURCE = """
__global__ void relu(const float* x, float* y, int n) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = fmaxf(x[i], 0.f);
}}
torch::Tensor run(torch::Tensor x) {{
  auto y = torch::empty_like(x);
  int n = x.numel(), threads = 32 * (1 + {steps} % 32);
  if (n) relu<<<(n + threads - 1) / threads, threads>>>(x.data_ptr<float>(), y.data_ptr<float>(), n);
  return y;
}}
"""
kernel = load_inline("relu", "torch::Tensor run(torch::Tensor x);", SOURCE, functions=["run"]).run
'''
BY_CUPTI = """import runpy, statistics, sys, torch
x = torch.randn(65536, device="cuda")
for kernel in (runpy.run_path(path)["kernel"] for path in sys.argv[1:]):
    kernel(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        for _ in range(100):
            kernel(x)
        torch.cuda.synchronize()
    print(statistics.median(each.device_time for each in trace.events() if each.name == "relu"))
"""
TIMES_US = 20, 21


def written(options: argparse.Namespace, name: str, text: str) -> Path:
    (options.folder / name).write_text(text)
    return options.folder / name


def with_true_times(options: argparse.Namespace, steps: list[int]) -> dict[str, float]:
    paths = [str(written(options, f"steps_{each}.py", TRITON.format(steps=each))) for each in steps]
    finished = timed([sys.executable, "-c", BY_CUPTI, *paths])[1]
    if finished.returncode:
        sys.exit(finished.stderr[-2000:])
    return dict(zip(paths, map(float, finished.stdout.split()), strict=True))


def two_kernels(options: argparse.Namespace) -> dict[str, float]:
    def measure() -> dict[str, float]:
        trial = [1000, 4000]
        line = statistics.linear_regression(list(with_true_times(options, trial).values()), trial)
        return with_true_times(options, [round(line.slope * each + line.intercept) for each in TIMES_US])

    return kept(options.folder, "kernels", measure)


def comparisons(step: str, options: argparse.Namespace, paths: list[str]) -> dict:
    problem = open_problem(written(options, "problem.py", PROBLEM))
    candidates = [open_candidate(Path(path)) for path in paths]

    def once() -> dict:
        start, entrants = time.monotonic(), plan(problem, candidates, {}, Options(), new_seed_text())
        second = procedure.run(entrants, scheduler, JobHandle()).candidates[1]
        if second.over_first is None:
            sys.exit(second.verdict.reason or second.note)
        found = {"pace": second.against_first, "ratio": second.over_first.value, "runs": second.runs}
        return found | {"seconds": time.monotonic() - start}

    os.environ["ASSAY_CACHE_DIR"] = str(fresh_cache(options.folder / step, options.folder / "prepared"))
    with closing(LocalScheduler("cuda")) as scheduler, ThreadPoolExecutor(options.at_once) as pool:
        names = (f"{step} {number}" for number in range(options.count))
        found = list(pool.map(lambda name: kept(options.folder, name, once), names))
    return {
        "answers": Counter(each["pace"] for each in found),
        **{
            f"median {key}": statistics.median(each[key] for each in found)
            for key in ("ratio", "runs", "seconds")
        },
    }


def apart(options: argparse.Namespace) -> dict:
    kernels = two_kernels(options)
    return {"µs by CUPTI": list(kernels.values()), **comparisons("apart", options, list(kernels))}


def copy(options: argparse.Namespace) -> dict:
    return comparisons("copy", options, list(two_kernels(options))[:1] * 2)


def saves(step: str, options: argparse.Namespace, template: str) -> dict:
    """Each edit changes the machine code, so that no build is in the cache."""
    cache = fresh_cache(options.folder / step, options.folder / "prepared")
    paths = written(options, "problem.py", PROBLEM), written(options, "edited.py", template.format(steps=1))
    command = [sys.executable, "-m", "assay", "judge", *paths, "--target", "cuda", "--watch", "--json"]
    environment, seconds = os.environ | {"ASSAY_CACHE_DIR": str(cache)}, []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
    ) as watching:
        try:
            verdicts = [json.loads(watching.stdout.readline())]
            for number in range(options.saves):
                time.sleep(1)  # nobody edits more quickly
                paths[1].write_text(template.format(steps=number + 2))
                start = time.monotonic()
                verdicts.append(json.loads(watching.stdout.readline()))
                seconds.append(round(time.monotonic() - start, 2))
        finally:
            watching.send_signal(signal.SIGINT)
    return {
        "median seconds": statistics.median(seconds),
        "seconds": seconds,
        "statuses": Counter(each["status"] for each in verdicts),
        "stages of the last": verdicts[-1]["seconds"],
    }


def cuda(options: argparse.Namespace) -> dict:
    return saves("cuda", options, CUDA)


def triton(options: argparse.Namespace) -> dict:
    return saves("triton", options, TRITON)


STEPS = {step.__name__: step for step in (apart, copy, cuda, triton)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "folder", type=lambda text: Path(text).resolve(), help="for the files and the figures"
    )
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--count", type=int, default=20, help="of comparisons in each step")
    parser.add_argument("--at-once", type=int, default=1, help="so many comparisons share the GPU")
    parser.add_argument("--saves", type=int, default=9)
    take_steps(STEPS, parser.parse_args())


if __name__ == "__main__":
    main()
