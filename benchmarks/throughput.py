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
import json
import shutil
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from lib.leaderboard_files import sample_pairs
from lib.steps import BENCHMARKS, CORES, fresh_cache, python, start_server, take_steps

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


def run(
    step: str, jobs: Path | list, options: argparse.Namespace, *flags: object, over_http: bool = False
) -> tuple[dict, list[dict]]:
    folder = options.folder / step
    shutil.rmtree(folder, ignore_errors=True)
    cache = fresh_cache(folder, options.folder / "prepared")
    if isinstance(jobs, list):
        lines = (json.dumps({"problem": str(problem), "candidate": str(path)}) for problem, path in jobs)
        (folder / "jobs.jsonl").write_text("\n".join(lines))
        jobs = folder / "jobs.jsonl"
    machine = ("--target", "cuda", *(("--workers", options.workers) if options.workers else ()))
    command, start = ("-m", "assay", "run", jobs, "--out", folder, *flags), time.monotonic()
    with ExitStack() as stack:
        if over_http:
            server, url = start_server(folder, *machine, ASSAY_CACHE_DIR=str(cache))
            stack.enter_context(server)
            stack.callback(server.terminate)
            machine = ("--server", url)
        python(*command, *machine, ASSAY_CACHE_DIR=str(cache))
        seconds = time.monotonic() - start
    verdicts = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    stages = Counter()
    for verdict in verdicts:
        stages.update(verdict["seconds"])
    figures = {
        "device": next(
            verdict["machine"]["device"] for verdict in verdicts if "device" in verdict["machine"]
        ),
        "verdicts": len(verdicts),
        "seconds": round(seconds, 1),
        "a minute": round(60 * len(verdicts) / seconds, 1),
        "statuses": Counter(verdict["status"] for verdict in verdicts),
        "with a second attempt": sum(verdict["attempts"] > 1 for verdict in verdicts),
        "builds": Counter(build["route"] for verdict in verdicts for build in verdict["builds"]),
        "mean seconds in each stage": {
            name: round(total / len(verdicts), 2) for name, total in stages.items()
        },
    }
    return figures, verdicts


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
    """A solution for each core is built, and the first few of them are judged."""
    folder = options.folder / "baseline"
    shutil.rmtree(folder, ignore_errors=True)
    pairs = sample_pairs(options.assets, CORES, options.seed)

    def stock(pair: tuple[Path, Path], *flags: str) -> float:
        return python(
            BENCHMARKS / "stock_evaluator.py", *pair, *flags, TORCH_EXTENSIONS_DIR=str(folder / pair[1].stem)
        )

    # Not the wall time: in a long batch, no core would wait for the slowest build.
    with ThreadPoolExecutor(CORES) as pool:
        build_s = statistics.fmean(pool.map(lambda pair: stock(pair, "--build-only"), pairs)) / CORES
    judging_s = statistics.fmean(map(stock, pairs[: options.baseline_verdicts]))
    return {
        "built": len(pairs),
        "seconds a build, on all cores": round(build_s, 2),
        "judged": options.baseline_verdicts,
        "seconds a verdict": round(judging_s, 2),
        "a minute": round(60 / (build_s + judging_s), 2),
    }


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
