"""How often the judge accepts a wrong kernel or refuses a right one, for each corpus.

    python benchmarks/accuracy.py RESULTS.jsonl [CORPUS[=FOLDER] ...] [--target cpu|cuda] [--seeds N]

    cases            problems with right_*, wrong_* and slow_* beside them. Default: tests/corpus
    kernelbench.com  a copy of Infatoshi/kernelbench.com
    trimul           a folder with a copy of gpu-mode/reference-kernels, and the submissions in entries/
    sol-solutions    a copy of bras6379/sol-execbench-solver: one correct solution for each problem
    sol-references   the same folder: each problem's own reference
    libraries        Liger and flash-linear-attention, which must be installed

Each verdict is added to RESULTS.jsonl at once, and the same command goes on where it stopped.
The exit status is 1 if any verdict is missing, or at odds with its label.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import Future, as_completed
from concurrent.futures import TimeoutError as OutOfTime  # not the built-in one before Python 3.11
from contextlib import closing, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from lib import corpora
from pydantic import BaseModel
from support.corpus import CORPUS, LABELS, Outcome, outcome_of

from assay import Verdict
from assay.batch.machines import open_scheduler
from assay.judging.job import Job
from assay.judging.options import Options
from assay.storage.journal import Journal

CORPORA = {
    "cases": corpora.cases,
    "kernelbench.com": corpora.kernelbench_com,
    "trimul": corpora.trimul,
    "sol-solutions": corpora.sol_solutions,
    "sol-references": corpora.sol_references,
    "libraries": corpora.libraries,
}
Key = tuple[str, str, str, str]
"""The corpus, the entry, the target and the seed."""


class Result(BaseModel):
    key: Key
    label: str
    verdict: Verdict

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.label, self.verdict)

    def line(self) -> str:
        corpus, name, _, seed = self.key
        mark = "ok" if self.outcome is Outcome.AGREES else self.outcome.upper()
        reason = self.verdict.reason.partition("\n")[0][:300]
        return f"{mark:<13} {corpus} {name}  seed {seed}  {self.verdict.status}  {reason}".rstrip()


def planned(options: argparse.Namespace, scratch: Path) -> dict[Key, corpora.Entry]:
    plan = {}
    for corpus, (kind, _, folder) in ((each, each.partition("=")) for each in options.corpora):
        title = f"cases/{Path(folder).name}" if kind == "cases" and folder else kind
        entries = list(CORPORA[kind](Path(folder or CORPUS), options.target, scratch / kind))
        if not entries:
            raise SystemExit(f"{corpus} holds nothing for the target {options.target}.")
        chosen = [
            each for each in entries if any(fnmatchcase(each.name, glob) for glob in options.only or "*")
        ]
        plan |= {
            (title, each.name, options.target, str(seed + 1)): each
            for seed in range(options.seeds)
            for each in chosen
        }
    return plan


def judge(plan: dict[Key, corpora.Entry], journal: Journal[Key, Result], options: argparse.Namespace) -> None:
    deadline = options.minutes and time.monotonic() + 60 * options.minutes
    with closing(open_scheduler(options.target, options.workers)) as scheduler, suppress(OutOfTime):
        futures: dict[Future[Verdict], Key] = {}
        for key, entry in plan.items():
            chosen = Options.of(**{"target": options.target, "time_budget": 0, **entry.options})
            futures[scheduler.submit(Job.from_files(entry.problem, entry.candidate, chosen, key[-1]))] = key
        for future in as_completed(futures, deadline and deadline - time.monotonic()):
            key = futures[future]
            journal.record([result := Result(key=key, label=plan[key].label, verdict=future.result())])
            print(result.line(), flush=True)


def print_summary(plan: dict[Key, corpora.Entry], results: list[Result]) -> None:
    if odd := [each.line() for each in results if each.outcome is not Outcome.AGREES]:
        print("\nAt odds with the label:", *odd, sep="\n")
    unseen = "wrong, and passes its source's rules"
    columns = [*LABELS, *(each for each in Outcome if each is not Outcome.AGREES), unseen, "not judged"]
    counts = {
        corpus: Counter({"not judged": count}) for corpus, count in Counter(key[0] for key in plan).items()
    }
    for each in results:
        counts[each.key[0]].update([each.label, each.outcome])
        counts[each.key[0]].subtract(["not judged"])
        counts[each.key[0]][unseen] += each.label == "wrong" and bool(each.verdict.passes_source_rules)
    print(f"\n{'':<16}", *columns, sep="  ")
    for corpus, count in counts.items():
        print(f"{corpus:<16}", *(f"{count[column]:>{len(column)}}" for column in columns), sep="  ")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("results", type=Path, metavar="RESULTS.jsonl")
    parser.add_argument("corpora", nargs="*", default=["cases"], metavar="CORPUS[=FOLDER]")
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="judge with seeds 1 to N")
    parser.add_argument("--only", action="append", metavar="GLOB", help="such as 'softmax/*'. Repeatable")
    parser.add_argument("--minutes", type=float, metavar="N", help="stop after so long. 0 only prints")
    parser.add_argument("--workers", type=int, metavar="N", help="verdicts at a time")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    for kind, _, folder in (each.partition("=") for each in options.corpora):
        if kind not in CORPORA:
            parser.error(f"{kind} is none of {', '.join(CORPORA)}")
        if not (Path(folder).is_dir() if folder else kind in ("cases", "libraries")):
            parser.error(f"{kind} needs a folder, as in {kind}=FOLDER")
    return options


def main() -> int:
    options = parse_arguments()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Journal(options.results, Result, lambda each: each.key) as journal,
    ):
        plan = planned(options, Path(scratch))
        if (
            missing := {key: entry for key, entry in plan.items() if key not in journal}
        ) and options.minutes != 0:
            judge(missing, journal, options)
        results = [journal[key] for key in plan if key in journal]
    print_summary(plan, results)
    return int(len(results) < len(plan) or any(each.outcome is not Outcome.AGREES for each in results))


if __name__ == "__main__":
    sys.exit(main())
