"""Verdicts a minute on what models really write, from a cold command. Needs a GPU.

Each step's figures are kept in FOLDER, and the same command goes on with the steps that are missing.

  cuda      200 raw CUDA samples of technoabsurdist/KernelBench, at their own sizes
  baseline  the first of those, with stock builds on all cores and a fresh process for each verdict
  triton    100 raw Triton samples of hzeng2000/KernelBench
  sol       20 solutions of bras6379/sol-execbench-solver, with all their workloads
  tuned     5 autotuned Triton solutions of Infatoshi/kernelbench.com, in both ways, each from a cold command
"""

import argparse
import json
import random
import shutil
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from lib import corpora
from lib.batches import Pair, run, stock_rate
from lib.raw_runs import CUDA_RUNS, TRITON_RUNS, sample_pairs
from lib.steps import BENCHMARKS, CORES, fresh_cache, kept, python, take_steps, timed


def cuda(options: argparse.Namespace) -> dict:
    return run("cuda", sample_pairs(options.cuda, CUDA_RUNS, 200, options.seed), options)[0]


def baseline(options: argparse.Namespace) -> dict:
    return stock_rate(sample_pairs(options.cuda, CUDA_RUNS, 200, options.seed)[:CORES], options)


def triton(options: argparse.Namespace) -> dict:
    return run("triton", sample_pairs(options.triton, TRITON_RUNS, 100, options.seed), options)[0]


def sol(options: argparse.Namespace) -> dict:
    entries = list(corpora.sol_solutions(options.sol, "cuda", options.folder))
    chosen = random.Random(options.seed).sample(entries, 20)
    return run("sol", [(each.problem, each.candidate) for each in chosen], options)[0]


def tuned(options: argparse.Namespace) -> dict:
    pairs = dict(_tuned_pairs(options))

    def with_assay(pair: Pair) -> dict:
        cache = fresh_cache(options.folder / "tuned", options.folder / "prepared")
        command = [sys.executable, "-m", "assay", "judge", *pair, "--target", "cuda", "--json"]
        seconds, judged = timed(command, ASSAY_CACHE_DIR=str(cache))
        verdict = json.loads(judged.stdout)
        stages = {name: round(each, 1) for name, each in verdict["seconds"].items()}
        return {"assay": round(seconds, 1), "status": verdict["status"], "stages": stages}

    def stock(name: str) -> float:
        with TemporaryDirectory() as cache:
            judge = partial(python, BENCHMARKS / "stock_evaluator.py", *pairs[name], TRITON_CACHE_DIR=cache)
            return kept(options.folder, f"stock {name}", judge)

    figures = {name: kept(options.folder, name, partial(with_assay, pair)) for name, pair in pairs.items()}
    with ThreadPoolExecutor(len(pairs)) as pool:  # each needs one core, and the GPU for a few seconds
        for name, seconds in zip(pairs, pool.map(stock, pairs), strict=True):
            figures[name]["stock"] = round(seconds, 1)
    ratio = statistics.median(each["stock"] / each["assay"] for each in figures.values())
    return {**figures, "median ratio": round(ratio, 2)}


def _tuned_pairs(options: argparse.Namespace) -> Iterator[tuple[str, Pair]]:
    """As KernelBench's files, so that both ways judge the problem's one default shape."""
    entries = corpora.kernelbench_com(options.tuned, "cuda", options.folder)
    texts = ((each, each.candidate.read_text()) for each in entries if each.label == "right")
    usable = [each for each, text in texts if "triton.autotune" in text and "cpp_extension" not in text]
    for number, entry in enumerate(random.Random(options.seed).sample(usable, 5)):
        problem, candidate = (options.folder / f"tuned_{number}_{part}.py" for part in ("problem", "kernel"))
        shutil.copyfile(entry.problem / "reference.py", problem)
        candidate.write_text(entry.candidate.read_text() + "\nModelNew = Model\n")
        yield entry.name, (problem, candidate)


STEPS = {step.__name__: step for step in (cuda, baseline, triton, sol, tuned)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), help="for the runs and the figures")
    for name in ("cuda", "triton", "sol", "tuned"):
        parser.add_argument(f"--{name}", type=lambda text: Path(text).resolve(), metavar="CHECKOUT")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--baseline-verdicts", type=int, default=5, help="0 leaves the baseline out")
    parser.add_argument("--seed", type=int, default=0, help="of the random samples")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    wanted = vars(options) | {"baseline": options.cuda and options.baseline_verdicts}
    options.steps = [name for name in options.steps if wanted[name]]
    figures = take_steps(STEPS, options)
    if {"cuda", "baseline"} <= figures.keys():
        print(f"{figures['cuda']['a minute'] / figures['baseline']['a minute']:.1f}x the baseline")


if __name__ == "__main__":
    main()
