"""Verdicts a minute from `assay run`, beside the usual way to reach them. Needs a GPU.

    python benchmarks/throughput.py ASSETS PROBLEMS FOLDER [--steps STEP ...]

Each step's figures are kept in FOLDER, and the same command goes on with the steps that are missing.

  leaderboard  first-time public solutions under `strict`, from a cold command
  served       the same through `assay serve`, whose start counts too
  baseline     stock builds on all cores, then a fresh process for each verdict
  modern       the Triton, tensor-core and stream-aware kernels in benchmarks/data/modern, at full size
  itself       a reference judged against itself 50 times, among public solutions
"""

import argparse
import shutil
import statistics
from pathlib import Path

from lib.batches import run, stock_rate
from lib.leaderboard_files import sample_pairs
from lib.steps import BENCHMARKS, CORES, take_steps

REPEATS = 50
REFERENCE = """
import torch
class Model(torch.nn.Module):
    def forward(self, a, b):
        return torch.relu(a @ b)
def get_inputs():
    return [torch.rand(2048, 2048), torch.rand(2048, 2048)]
def get_init_inputs():
    return []
"""


def leaderboard(options: argparse.Namespace) -> dict:
    return run("leaderboard", sample_pairs(options.assets, options.count, options.seed), options)[0]


def served(options: argparse.Namespace) -> dict:
    return run("served", sample_pairs(options.assets, options.count, options.seed), options, over_http=True)[
        0
    ]


def modern(options: argparse.Namespace) -> dict:
    flags = ("--problems", options.problems, "--allow", "tf32")
    return run("modern", BENCHMARKS / "data" / "modern", options, *flags)[0]


def itself(options: argparse.Namespace) -> dict:
    problem, jobs = options.folder / "reference.py", []
    for number, pair in enumerate(sample_pairs(options.assets, REPEATS // 2, options.seed + 1) * 2):
        # A run keeps a problem's jobs together, so each repeat has a copy, to lie among the others.
        copy, candidate = problem.with_stem(f"reference{number}"), problem.with_stem(f"itself{number}")
        copy.write_text(REFERENCE)
        candidate.write_text("ModelNew = Model")
        other = problem.with_stem(f"other{number}")
        shutil.copyfile(pair[0], other)
        jobs += [(copy, candidate), (other, pair[1])]
    figures, verdicts = run("itself", jobs, options)
    own = [each["speedup"] for each in verdicts if Path(each["candidate"]).stem.startswith("itself")]
    timed = [speedup for speedup in own if speedup]
    return figures | {
        "intervals that hold 1.0": f"{sum(each['low'] <= 1 <= each['high'] for each in timed)} of {len(own)}",
        "median half-width": f"{statistics.median((each['high'] - each['low']) / 2 for each in timed):.2%}",
        "range": [round(extreme(each["value"] for each in timed), 4) for extreme in (min, max)],
    }


def baseline(options: argparse.Namespace) -> dict:
    return stock_rate(sample_pairs(options.assets, CORES, options.seed), options)


STEPS = {step.__name__: step for step in (leaderboard, served, baseline, modern, itself)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, meaning in (
        ("assets", "docs/assets of ScalingIntelligence/KernelBenchLeaderboard"),
        ("problems", "the KernelBench folder, with level1 and level2"),
        ("folder", "for the runs and the figures"),
    ):
        parser.add_argument(name, type=lambda text: Path(text).resolve(), help=meaning)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--count", type=int, help="of public solutions, drawn at random (default: all)")
    parser.add_argument("--baseline-verdicts", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="of the random sample")
    parser.add_argument("--workers", type=int)
    figures = take_steps(STEPS, parser.parse_args())
    if {"leaderboard", "baseline"} <= figures.keys():
        print(f"{figures['leaderboard']['a minute'] / figures['baseline']['a minute']:.1f}x the baseline")


if __name__ == "__main__":
    main()
