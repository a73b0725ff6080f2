"""What `assay audit` finds in public CUDA solutions, and how fast. Needs a GPU.

    python benchmarks/audit.py ASSETS FOLDER [--steps STEP ...]

Each step's figures are kept in FOLDER, and the same command goes on with the steps that are missing.

  scores    one audit of a random solution to each small problem
  hundred   100 mutants of one solution, from a cold command
  baseline  some of those mutants, each with a stock build and a fresh process, on all cores at once
"""

import argparse
import json
import random
import resource
import shutil
import statistics
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import torch
from lib.leaderboard_files import sample_pairs
from lib.steps import BENCHMARKS, CORES, fresh_cache, python, take_steps
from torch.overrides import TorchFunctionMode

from assay.judging.options import Options
from assay.mutation.targets import AuditFiles, AuditOptions, AuditTarget, read_target

MOST_TENSOR_BYTES = 16 << 20
LEAST_MUTANTS = 40


class LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.size = max(self.size, result.nbytes if isinstance(result, torch.Tensor) else 0)
        return result


def tensor_bytes(problem: Path) -> int:
    """Of the largest input, parameter or result of an operator."""
    names: dict = {}
    with torch.device("meta"), LargestTensor() as largest:
        exec(problem.read_text(), names)
        names["Model"](*names["get_init_inputs"]())(*names["get_inputs"]())
    return largest.size


def targets(options: argparse.Namespace, least_mutants: int, limit: int) -> Iterator[AuditTarget]:
    """Chosen by size alone, whatever their scores. Level 3 has whole networks."""
    taken = set()
    for problem, solution in sample_pairs(options.assets, None, options.seed):
        if not problem.stem.startswith(("l1_", "l2_")):
            continue
        target = read_target(AuditFiles(problem, solution), AuditOptions(Options(), "audit", limit, False))
        enough = len(target.mutants) >= least_mutants
        if enough and problem not in taken and tensor_bytes(problem) <= MOST_TENSOR_BYTES:
            taken.add(problem)
            yield target


def audit(step: str, options: argparse.Namespace, *arguments: object) -> tuple[dict, dict]:
    folder = options.folder / step
    shutil.rmtree(folder, ignore_errors=True)
    cache = fresh_cache(folder, options.folder / "prepared")
    seconds = python(
        "-m", "assay", "audit", *arguments, "--out", folder, "--target", "cuda", ASSAY_CACHE_DIR=str(cache)
    )
    summary = json.loads((folder / "summary.json").read_text())
    return {"seconds": round(seconds, 1), "mutants": summary["fates"]}, summary


def scores(options: argparse.Namespace) -> dict:
    jobs = options.folder / "jobs.jsonl"
    sample = islice(targets(options, LEAST_MUTANTS, options.limit), options.count)
    lines = ({"problem": str(each.files.problem), "candidate": str(each.files.candidate)} for each in sample)
    jobs.write_text("\n".join(map(json.dumps, lines)))
    figures, summary = audit("scores", options, jobs, "--limit", options.limit)
    problems = summary["problems"]
    rows = [row for each in problems if "strict" in each["suites"] for row in each["mutants"]]
    missed = [row for row in rows if "killed" in row["fate"] and "strict" not in row["killed_by"]]
    return figures | {
        "problems": Counter(problem["standing"] for problem in problems),
        "suites that refuse the solution": Counter(name for each in problems for name in each["refused_by"]),
        **summary["suites"],
        "missed by strict": Counter(f"{row['category']}, {row['fate']}" for row in missed),
        "of which a verdict warns": sum("other-sizes" in row["killed_by"] for row in missed),
        "cases added": [len(each["strengthened"]["cases"]) for each in problems if each["strengthened"]],
        "held out": [summary["held_out_before"], summary["held_out"]],
    }


def hundred(options: argparse.Namespace) -> dict:
    files = next(targets(options, 100, 100)).files
    figures, _ = audit("hundred", options, files.problem, files.candidate, "--limit", 100)
    return {"problem": files.problem.stem, **figures}


def baseline(options: argparse.Namespace) -> dict:
    """Only the original tests run, and nothing is timed."""
    target, folder = next(targets(options, 100, 100)), options.folder / "baseline"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()

    def try_out(mutant) -> float:
        file = folder / f"{mutant.id}.py"
        file.write_text(mutant.applied_to(target.job.candidate).text)
        arguments = BENCHMARKS / "stock_evaluator.py", target.files.problem, file, "--checks-only"
        return python(*arguments, TORCH_EXTENSIONS_DIR=str(folder / mutant.id))

    # Processor time, as if no core ever idled. Each build runs two compilers.
    sample, before_s = random.Random(0).sample(target.mutants, max(1, CORES // 2)), children_seconds()
    with ThreadPoolExecutor(len(sample)) as pool:
        wall_s = statistics.fmean(pool.map(try_out, sample))
    each_s = (children_seconds() - before_s) / len(sample)
    return {
        "mutants": len(sample),
        "built": len(list(folder.glob("*/*/*.so"))),
        "seconds each": round(wall_s, 1),
        "processor seconds each": round(each_s, 1),
        "seconds for 100": round(100 * each_s / CORES),
    }


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


STEPS = {step.__name__: step for step in (scores, hundred, baseline)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, meaning in (
        ("assets", "docs/assets of ScalingIntelligence/KernelBenchLeaderboard"),
        ("folder", "for the audits and the figures"),
    ):
        parser.add_argument(name, type=lambda text: Path(text).resolve(), help=meaning)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--count", type=int, help="of problems; by default all that are small enough")
    parser.add_argument("--limit", type=int, default=60, help="of mutants for each")
    parser.add_argument("--seed", type=int, default=0, help="of the random sample")
    figures = take_steps(STEPS, parser.parse_args())
    if {"hundred", "baseline"} <= figures.keys():
        print(f"{figures['baseline']['seconds for 100'] / figures['hundred']['seconds']:.1f}x the baseline")


if __name__ == "__main__":
    main()
