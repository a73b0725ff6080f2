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
from pathlib import Path

import assay

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from support.corpus import CORPUS, LABELS, LANGUAGES, Case, Outcome, Result, find_cases

TIMEOUT_S = 10


def judged(judge: assay.Judge, case: Case, seed: str) -> Result:
    [verdict] = judge.batch([(case.problem.read_text(), case.path.read_text())], seed=seed, **case.options)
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
