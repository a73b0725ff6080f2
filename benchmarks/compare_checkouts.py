"""Is one source tree slower than another on a batch of public solutions? Needs a GPU.

    python benchmarks/compare_checkouts.py ASSETS TREE_A TREE_B [--order ABBA] [--repeats N]

Each tree judges the same sample with its own `assay run`, from a build cache that holds only the
one-off builds. The time is that of the whole command. The exit status is 1 if any status differs.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from lib.leaderboard_files import sample_pairs
from lib.steps import CORES, fresh_cache, python


@dataclass(frozen=True)
class Run:
    side: str
    seconds: float
    verdicts: dict[str, dict]
    """By the candidate's file name."""

    @property
    def per_minute(self) -> float:
        return 60 * len(self.verdicts) / self.seconds


def judge_sample(side: str, jobs: Path, folder: Path, options: argparse.Namespace) -> Run:
    search_path = [str(options.trees[side] / "src"), os.environ.get("PYTHONPATH", "")]
    tree = {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
    cache = fresh_cache(folder, folder.with_name(f"prepared-{side}"), **tree)
    flags = "--out", folder, "--target", options.target, "--seed", options.seed
    seconds = python("-m", "assay", "run", jobs, *flags, ASSAY_CACHE_DIR=str(cache), **tree)
    verdicts = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return Run(side, seconds, {Path(verdict["candidate"]).name: verdict for verdict in verdicts})


def print_differences(runs: list[Run]) -> int:
    """Returns their number. A status can also differ between two runs of one tree."""
    differing = [name for name in runs[0].verdicts if len({run.verdicts[name]["status"] for run in runs}) > 1]
    for name in differing:
        print(name)
        for run in runs:
            verdict = run.verdicts[name]
            print(f"  {run.side}: {verdict['status']} {verdict['reason'][:160]!r}")
    print(f"{len(differing)} of {len(runs[0].verdicts)} statuses differ")
    return len(differing)


def compare(pairs: list[tuple[Path, Path]], folder: Path, options: argparse.Namespace) -> int:
    jobs = folder / "jobs.jsonl"
    lines = (json.dumps({"problem": str(problem), "candidate": str(path)}) for problem, path in pairs)
    jobs.write_text("\n".join(lines))
    runs = []
    for number, side in enumerate(options.order * options.repeats):
        runs.append(run := judge_sample(side, jobs, folder / f"{number}-{side}", options))
        statuses = dict(Counter(verdict["status"] for verdict in run.verdicts.values()))
        print(f"{side}: {run.seconds:.1f} s, {run.per_minute:.1f} verdicts a minute, {statuses}", flush=True)
    rates = {side: statistics.fmean(run.per_minute for run in runs if run.side == side) for side in "AB"}
    for side, rate in rates.items():
        print(f"{side} ({options.trees[side]}): {rate:.1f} verdicts a minute, on {CORES} cores")
    print(f"B is {rates['B'] / rates['A']:.3f}x as fast as A")
    return int(print_differences(runs) > 0)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name, meaning in (
        ("assets", "docs/assets of ScalingIntelligence/KernelBenchLeaderboard"),
        ("tree_a", "a checkout of Assay"),
        ("tree_b", "another"),
    ):
        parser.add_argument(name, type=lambda text: Path(text).resolve(), help=meaning)
    parser.add_argument("--order", default="AB", help="of the runs; ABBA cancels a steady drift")
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="of that order")
    parser.add_argument("--count", type=int, default=100, help="of public solutions, drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="of the sample, and of the verdicts")
    parser.add_argument("--target", choices=("cuda", "cpu"), default="cuda", help="cpu only builds them")
    options = parser.parse_args()
    options.trees = {"A": options.tree_a, "B": options.tree_b}
    if set(options.order) != {"A", "B"}:
        parser.error("--order must consist of both A and B")
    if min(options.repeats, options.count) < 1:
        parser.error("--repeats and --count must be at least 1")
    for needed in (options.assets / "data.json", *(tree / "src/assay" for tree in options.trees.values())):
        if not needed.exists():
            parser.error(f"{needed} does not exist")
    return options


def main() -> int:
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)  # a sandbox may run as another user, and reads the cache
        return compare(sample_pairs(options.assets, options.count, options.seed), Path(name), options)


if __name__ == "__main__":
    sys.exit(main())
