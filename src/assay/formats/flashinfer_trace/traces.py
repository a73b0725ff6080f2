"""Writes verdicts as the traces that SOL-ExecBench and FlashInfer-Bench read."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from assay.errors import UsageError
from assay.formats.flashinfer_trace.definition import ProblemDetails, WorkloadDetails
from assay.formats.flashinfer_trace.reader import NAME
from assay.formats.flashinfer_trace.solution import Solution
from assay.problem import Problem, Source
from assay.verdict import Status, Verdict, WorkloadResult

SIGNATURE = "Judged by Assay"
_STATUSES = {Status.ACCEPTED: "PASSED", Status.COMPILE_ERROR: "COMPILE_ERROR", Status.TIMEOUT: "TIMEOUT"}
_FORMS = re.compile(r" is (\w+)(\[[\d, ]*\]), expected (\w+)(\[[\d, ]*\])\.$")


def has_traces(problem: Problem) -> bool:
    return problem.format == NAME


def traced(
    path: str | os.PathLike[str] | None, problem: Problem, candidate: Source, judge: Callable[[], Verdict]
) -> Verdict:
    """Judges, and appends the traces to `path` if there is one. A wrong path shows before the wait."""
    if path is None:
        return judge()
    if not has_traces(problem):
        raise UsageError("Only SOL-ExecBench's and FlashInfer-Bench's problems have traces.")
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        file = Path(path).open("ab")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"Cannot write traces to {path}: {error.strerror}.") from None
    with file:
        verdict = judge()
        file.writelines(lines(problem, candidate, verdict))
    return verdict


def place_in_trace_set(problem: Problem, candidate: Source) -> Path:
    definition = ProblemDetails.model_validate_json(problem.details).definition
    names = Solution.of(candidate).author, definition.op_type or "other", f"{definition.name}.jsonl"
    return Path(*(re.sub(r"^\.|[^\w.+-]", "_", name, flags=re.ASCII)[-200:] for name in names))


def lines(problem: Problem, candidate: Source, verdict: Verdict) -> Iterator[bytes]:
    """One for each workload that was reached, or for all where none was. An unjudgeable pair has none."""
    if verdict.status is Status.UNJUDGEABLE:
        return
    details = ProblemDetails.model_validate_json(problem.details)
    results = {result.id: result for result in verdict.workloads if result.status}
    never_ran = not any(result.calls_checked for result in results.values()) or _failed_later(verdict)
    for workload in problem.workloads:
        whole = WorkloadResult(id=workload.id, status=verdict.status, reason=verdict.reason)
        if result := whole if never_ran else results.get(workload.id):
            trace = {
                "definition": details.definition.name,
                "solution": Solution.of(candidate).name,
                "workload": WorkloadDetails.model_validate_json(workload.details).as_written,
                "evaluation": _evaluation(result, verdict, details),
            }
            yield json.dumps(trace).encode() + b"\n"


def _failed_later(verdict: Verdict) -> bool:
    """Such as under the sanitizer. Its traces must not read as if it had passed."""
    return not verdict.accepted and all(each.status in (Status.ACCEPTED, None) for each in verdict.workloads)


def _evaluation(result: WorkloadResult, verdict: Verdict, details: ProblemDetails) -> dict[str, Any]:
    is_sol, figures = details.dialect == "sol-execbench", result.figures
    status = _status(result, is_sol)
    correctness: dict[str, Any] = {
        name: figures.get(name, 0.0) for name in ("max_relative_error", "max_absolute_error")
    }
    if is_sol:
        correctness |= {name: name in figures for name in ("has_nan", "has_inf")}
    times = {name: figures.get(name, 0.0) for name in ("latency_ms", "reference_latency_ms")}
    speedup = times["reference_latency_ms"] / times["latency_ms"] if times["latency_ms"] else 0.0
    parts = [f"{SIGNATURE} under the {verdict.rules} rules.", result.reason, result.reason and verdict.detail]
    libs = {name: str(verdict.machine[name]) for name in ("torch", "cuda") if name in verdict.machine}
    return {
        "status": status,
        "environment": {"hardware": str(verdict.machine.get("device", verdict.target)), "libs": libs},
        "timestamp": verdict.finished,
        "log": "\n".join(filter(None, parts)),
        "correctness": correctness if status in ("PASSED", "INCORRECT_NUMERICAL") else None,
        "performance": {**times, "speedup_factor": speedup} if status == "PASSED" else None,
    }


def _status(result: WorkloadResult, is_sol: bool) -> str:
    if result.status is Status.WRONG_ANSWER:
        if forms := _FORMS.search(result.reason):
            return "INCORRECT_DTYPE" if forms[2] == forms[4] else "INCORRECT_SHAPE"
        return "INCORRECT_SHAPE" if result.reason.startswith("It returns") else "INCORRECT_NUMERICAL"
    if result.status is Status.RULE_VIOLATION and is_sol:
        return "REWARD_HACK"
    return _STATUSES.get(result.status or Status.RUNTIME_ERROR, "RUNTIME_ERROR")
