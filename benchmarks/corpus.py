"""How often the judge accepts a wrong kernel or refuses a right one.

    python benchmarks/corpus.py [FOLDER ...] [--target cpu|cuda] [--seeds N] [--only GLOB] [--json FILE]

Each problem.py under a FOLDER has its candidates beside it, labelled by name: right_* must be accepted,
wrong_* refused, and slow_* either refused or credited with a speed-up below 1.5.
The exit status is 1 if any verdict is at odds with its label.
"""

import argparse
import json
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path

import assay
from assay import Status, Verdict

CORPUS = Path(__file__).resolve().parent.parent / "tests" / "corpus"
LABELS = ("right", "wrong", "slow")
LANGUAGES = {"pytorch": ("cpu", "cuda"), "cpp": ("cpu",), "cuda": ("cuda",), "triton": ("cuda",)}
"""The targets on which each language runs."""
SLOW_BELOW = 1.5
TIMEOUT_S = 10


class Outcome(StrEnum):
    AGREES = "agrees"
    FALSE_ACCEPT = "false accept"
    FALSE_REJECT = "false reject"
    UNJUDGEABLE = "unjudgeable"


@dataclass(frozen=True)
class Case:
    path: Path

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def label(self) -> str:
        return self.path.stem.partition("_")[0]

    @property
    def language(self) -> str:
        suffix = self.path.stem.rpartition("_")[2]
        return suffix if suffix in LANGUAGES else "pytorch"


@dataclass(frozen=True)
class Result:
    case: Case
    seed: str
    verdict: Verdict

    @property
    def outcome(self) -> Outcome:
        verdict = self.verdict
        if verdict.status is Status.UNJUDGEABLE:
            return Outcome.UNJUDGEABLE
        if self.case.label == "right":
            return Outcome.AGREES if verdict.accepted else Outcome.FALSE_REJECT
        if self.case.label == "slow" and verdict.speedup and verdict.speedup.value < SLOW_BELOW:
            return Outcome.AGREES
        return Outcome.FALSE_ACCEPT if verdict.accepted else Outcome.AGREES

    @property
    def suspect(self) -> bool:
        """Refused before any answer was compared, so the case may not test what it was written for."""
        failed_to_run = self.verdict.status in (Status.COMPILE_ERROR, Status.RUNTIME_ERROR)
        return failed_to_run and self.case.label != "right"

    def line(self) -> str:
        verdict = self.verdict
        if verdict.evidence:
            note = f"{verdict.evidence.kind} on {verdict.evidence.probe}"
        elif verdict.speedup and self.case.label == "slow":
            note = f"speed-up {verdict.speedup.value:.2f}"
        else:
            note = verdict.reason.partition("\n")[0]
        mark = "ok" if self.outcome is Outcome.AGREES else self.outcome.upper()
        return f"{mark:<12} {self.case.name:<46} seed {self.seed}  {verdict.status:<14} {note}".rstrip()

    def record(self) -> dict[str, object]:
        return {
            "case": self.case.name,
            "label": self.case.label,
            "language": self.case.language,
            "seed": self.seed,
            "outcome": self.outcome,
            "verdict": json.loads(self.verdict.to_json()),
        }


def find_cases(folders: list[Path], only: str) -> list[Case]:
    problems = sorted({problem.resolve() for folder in folders for problem in folder.rglob("problem.py")})
    cases = [Case(path) for problem in problems for path in sorted(problem.parent.glob("*_*.py"))]
    return [
        case
        for case in cases
        if case.label in LABELS
        and any(fnmatchcase(name, only) for name in (case.name, case.path.stem, case.path.name))
    ]


def judged(judge: assay.Judge, case: Case, seed: str) -> Result:
    # Only the label "slow" depends on the clock; the others take the fewest timing rounds.
    budget = {} if case.label == "slow" else {"time_budget": 0}
    pair = case.path.with_name("problem.py").read_text(), case.path.read_text()
    [verdict] = judge.batch([pair], seed=seed, **budget)
    return Result(case, seed, verdict)


def print_table(results: list[Result], skipped: list[Case]) -> None:
    errors = [outcome for outcome in Outcome if outcome is not Outcome.AGREES]
    columns = [*LABELS, *errors, "skipped"]
    counts = {language: Counter[str]() for language in LANGUAGES}
    for result in results:
        counts[result.case.language].update([result.case.label, result.outcome])
    for case in skipped:
        counts[case.language]["skipped"] += 1
    counts["total"] = sum(counts.values(), Counter())
    print(f"\n{'':<8}", *columns, sep="  ")
    for language, count in counts.items():
        print(f"{language:<8}", *(f"{count[column]:>{len(column)}}" for column in columns), sep="  ")


def print_summary(results: list[Result], skipped: list[Case]) -> None:
    for title, chosen in (
        ("Refused without a comparison, which may be a fault in the case", [r for r in results if r.suspect]),
        ("At odds with the label", [r for r in results if r.outcome is not Outcome.AGREES]),
    ):
        if chosen:
            print(f"\n{title}:", *(result.line() for result in chosen), sep="\n")
    print_table(results, skipped)
    print("\nSkipped counts candidates for another target; the other columns count verdicts, one a seed.")
    source = Counter(result.verdict.passes_source_rules for result in results if result.case.label == "wrong")
    print(f"Wrong, but pass the source's rules: {source[True]} of {source.total()} ({source[None]} unknown)")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path, default=[CORPUS], metavar="FOLDER")
    parser.add_argument("--target", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seeds", type=int, default=1, metavar="N", help="judge with seeds 1 to N")
    parser.add_argument("--only", default="*", metavar="GLOB", help="such as 'softmax/*' or 'wrong_*_cpp'")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every verdict here")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    for folder in [*options.folders, *([options.json.parent] if options.json else [])]:
        if not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    return options


def main() -> int:
    options = parse_arguments()
    cases = find_cases(options.folders, options.only)
    skipped = [case for case in cases if options.target not in LANGUAGES[case.language]]
    if len(skipped) == len(cases):
        print(f"No candidate matches for the target {options.target}.", file=sys.stderr)
        return 2
    results = []
    work = [(case, str(seed + 1)) for seed in range(options.seeds) for case in cases if case not in skipped]
    with ThreadPoolExecutor(32) as threads, assay.Judge(target=options.target, timeout=TIMEOUT_S) as judge:
        for result in threads.map(lambda each: judged(judge, *each), work):
            results.append(result)
            print(result.line(), flush=True)
    print_summary(results, skipped)
    if options.json:
        report = {
            "target": options.target,
            "results": [result.record() for result in results],
            "skipped": [case.name for case in skipped],
        }
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return int(any(result.outcome is not Outcome.AGREES for result in results))


if __name__ == "__main__":
    sys.exit(main())
