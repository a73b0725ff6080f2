"""Counts where two runs of the same jobs disagree: one under the strict rules, and one under the source's."""

import argparse
import statistics
from collections import Counter
from pathlib import Path

from assay.batch.results import Result, read_results

ADDED_BY_STRICT = ("probes", "variations", "shapes")


def read(folder: Path) -> dict[tuple, Result]:
    return {result.place: result for result in read_results(folder)}


def outcome_of(result: Result) -> str:
    return f"{result.evidence.kind} on {result.evidence.probe}" if result.evidence else result.status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("strict", type=Path, help="a folder that `assay run` wrote")
    parser.add_argument("source", type=Path, help="one that `assay run --rules source` wrote")
    options = parser.parse_args()
    strict, source = read(options.strict), read(options.source)
    pairs = [(source[job], ours) for job, ours in strict.items() if job in source]
    for theirs, ours in pairs:
        if theirs.status != ours.status:
            name = f"{Path(ours.problem).stem} {Path(ours.candidate).stem[:8]}"
            print(f"{name}: {theirs.status}, {ours.status}. {ours.reason or theirs.reason}")
    print(f"\n{'count':>5}  {'source':14} strict")
    counts = Counter((theirs.status, outcome_of(ours)) for theirs, ours in pairs)
    for (theirs, ours), count in counts.most_common():
        print(f"{count:5}  {theirs:14} {ours}")
    added = [sum(each.seconds.get(name, 0) for name in ADDED_BY_STRICT) for each in strict.values()]
    print(f"Probes, parameters, memory and other sizes take {statistics.median(added):.2f} s in the median.")


if __name__ == "__main__":
    main()
