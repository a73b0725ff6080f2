"""Writes a run's results as KernelBench's own scripts read them."""

import json
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from assay.batch.pass_at_k import pass_at_k, usual_ks
from assay.batch.plan import PlannedJob
from assay.formats.kernelbench.results import NOT_TIMED, exec_result_fields
from assay.storage.files import replace_file, writing
from assay.verdict import Verdict

EVAL_RESULTS = "eval_results.json"
PASS_AT_K = "pass_at_k_results.json"

VerdictOf = Callable[[PlannedJob], Verdict | None]


def existing_kernelbench_files(out: Path) -> list[Path]:
    places = ("", "level[0-9]*/")
    return [path for place in places for name in (EVAL_RESULTS, PASS_AT_K) for path in out.glob(place + name)]


def remove_kernelbench_files(out: Path) -> None:
    for path in existing_kernelbench_files(out):
        with writing(path):
            path.unlink()


def write_kernelbench_files(out: Path, jobs: Sequence[PlannedJob], verdict_of: VerdictOf) -> None:
    """The files know no levels, so each of several gets a folder."""
    levels: dict[int | None, dict[int, list[PlannedJob]]] = {}
    for job in sorted(jobs, key=lambda job: (job.problem_id, job.sample_id)):
        levels.setdefault(job.level, {}).setdefault(job.problem_id, []).append(job)
    for level, problems in levels.items():
        folder = out if len(levels) == 1 else out / f"level{level}"
        replace_file(folder / EVAL_RESULTS, _eval_results(problems, verdict_of))
        outcomes = {
            number: [bool((verdict := verdict_of(job)) and verdict.accepted) for job in samples]
            for number, samples in problems.items()
        }
        replace_file(folder / PASS_AT_K, [json.dumps(_pass_at_k(outcomes), indent=2).encode(), b"\n"])


def _eval_results(problems: Mapping[int, list[PlannedJob]], verdict_of: VerdictOf) -> Iterator[bytes]:
    """A sample at a time, since each may hold a compiler's messages."""
    yield b"{"
    for index, (number, samples) in enumerate(problems.items()):
        yield f'{"," if index else ""}\n  "{number}": ['.encode()
        for job in samples:
            comma = "" if job is samples[0] else ","
            yield f"{comma}\n    {json.dumps(_entry(job, verdict_of(job)))}".encode()
        yield b"\n  ]"
    yield b"\n}\n"


def _entry(job: PlannedJob, verdict: Verdict | None) -> dict[str, Any]:
    # A sample that could not be read still counts, or pass@k would rise by it.
    entry: dict[str, Any] = {
        "sample_id": job.sample_id,
        "compiled": False,
        "correctness": False,
        "metadata": {"error": "Its files could not be read.", "assay": {}},
        "runtime": NOT_TIMED,
        "runtime_stats": {},
    }
    if verdict:
        entry |= {name: value for name, value in exec_result_fields(verdict).items() if name in entry}
    entry["metadata"]["assay"] |= {"problem": job.problem, "candidate": job.candidate}
    return entry


def _pass_at_k(outcomes: Mapping[int, list[bool]]) -> dict[str, Any]:
    ks = usual_ks(max(map(len, outcomes.values())))
    problems = {
        str(number): {
            "total_samples": len(samples),
            "correct_samples": sum(samples),
            **{f"pass@{k}": pass_at_k(len(samples), sum(samples), k) for k in ks},
        }
        for number, samples in outcomes.items()
    }
    return {
        "averages": {
            f"avg_pass@{k}": statistics.fmean(row[f"pass@{k}"] for row in problems.values()) for k in ks
        },
        "metadata": {
            "total_problems": len(problems),
            "problems_with_samples": len(problems),
            "total_evaluated_samples": sum(map(len, outcomes.values())),
            "total_correct_samples": sum(map(sum, outcomes.values())),
            **{f"pass@{k}_count": sum(len(samples) >= k for samples in outcomes.values()) for k in ks},
        },
        "problems": problems,
    }
