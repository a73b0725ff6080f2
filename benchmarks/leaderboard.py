"""Judges public CUDA solutions under both rules, and counts where they disagree. Needs a GPU."""

import argparse
import json
import statistics
from collections import Counter
from pathlib import Path

from leaderboard_files import sample_pairs

import assay

ADDED_BY_STRICT = ("probes", "variations", "shapes")


def kind_of(verdict: dict) -> str:
    evidence = verdict["evidence"]
    return f"{evidence['kind']} on {evidence['probe']}" if evidence else verdict["status"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("assets", type=Path, help="docs/assets of ScalingIntelligence/KernelBenchLeaderboard")
    parser.add_argument("journal", type=Path, help="JSON Lines; solutions that it holds are not judged again")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the random sample")
    options = parser.parse_args()
    options.journal.touch()
    rows = {row["solution"]: row for row in map(json.loads, options.journal.read_text().splitlines())}
    for problem, solution in sample_pairs(options.assets, options.count, options.seed):
        if solution.name not in rows:
            row = rows[solution.name] = {"problem": problem.name, "solution": solution.name}
            for rules in ("strict", "source"):
                verdict = assay.judge(problem, solution, target="cuda", rules=rules, seed="0", time_budget=0)
                row[rules] = json.loads(verdict.to_json())
            with options.journal.open("a") as journal:
                print(json.dumps(row), file=journal)
            print(
                problem.stem, solution.stem[:8], row["source"]["status"], row["strict"]["reason"], flush=True
            )
    print(f"\n{'count':>5}  {'source':14} strict")
    counts = Counter((row["source"]["status"], kind_of(row["strict"])) for row in rows.values())
    for (source, strict), count in counts.most_common():
        print(f"{count:5}  {source:14} {strict}")
    accepted = [row["strict"]["seconds"] for row in rows.values() if row["strict"]["status"] == "accepted"]
    added = statistics.median(sum(seconds[stage] for stage in ADDED_BY_STRICT) for seconds in accepted)
    print(f"Probes, parameters, memory and other sizes take {added:.2f} s in the median accepted verdict.")


if __name__ == "__main__":
    main()
