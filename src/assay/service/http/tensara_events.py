"""A verdict in the events of Tensara's engine."""

from collections.abc import Iterator
from typing import Any

from assay.service.http.disassembly import Disassembly
from assay.verdict import Status, Verdict, WorkloadResult

Event = dict[str, Any]

_FAILURES = {
    Status.COMPILE_ERROR: "COMPILE_ERROR",
    Status.TIMEOUT: "TIME_LIMIT_EXCEEDED",
    Status.UNJUDGEABLE: "ERROR",
}


def error(message: str) -> Event:
    return {"status": "ERROR", "message": message, "details": ""}


def machine_code(code: Disassembly) -> list[Event]:
    if code.does_not_compile:  # the verdict will say why
        return []
    if code.unavailable_reason:
        return [{"status": "WARNING", "message": code.unavailable_reason}]
    return [{"status": "PTX", "content": code.ptx}, {"status": "SASS", "content": code.sass}]


def checked(verdict: Verdict) -> Iterator[Event]:
    total = {"total_tests": verdict.workload_count}
    results = [
        {
            "test_id": number,
            "name": each.id,
            "status": "PASSED" if each.status is Status.ACCEPTED else "FAILED",
        }
        for number, each in enumerate(verdict.workloads, 1)
        if each.status
    ]
    passed = [result for result in results if result["status"] == "PASSED"]
    for result in passed:
        yield {"status": "TEST_RESULT", "result": result, **total}
    if verdict.accepted:
        yield {"status": "CHECKED", "test_results": results, **total}
    elif verdict.status is Status.WRONG_ANSWER:
        yield _failure(verdict) | {"passed_tests": len(passed), "test_results": results}
    else:
        yield _failure(verdict)


def benchmarked(verdict: Verdict) -> Iterator[Event]:
    if not verdict.accepted:
        yield _failure(verdict)
        return
    total = {"total_tests": verdict.workload_count}
    results = [_timed(number, each) for number, each in enumerate(verdict.workloads, 1) if each.timing]
    for result in results:
        yield {"status": "BENCHMARK_RESULT", "result": result, **total}
    means = {f"avg_{name}": value for name, value in verdict.figures.items()}
    yield {"status": "BENCHMARKED", "test_results": results, **means, **total}


def benchmarked_after_check(verdict: Verdict) -> Iterator[Event]:
    if verdict.accepted:
        yield {"status": "SANITY_CHECK_PASSED", "total_tests": verdict.workload_count}
        yield {"status": "BENCHMARKING"}
    yield from benchmarked(verdict)


def sampled(verdict: Verdict) -> Iterator[Event]:
    values = next((each.values for each in verdict.workloads if each.values), None)
    if values is None or verdict.status not in (Status.ACCEPTED, Status.WRONG_ANSWER):
        yield _failure(verdict)
        return
    yield {
        "status": "PASSED" if verdict.accepted else "FAILED",
        "input": values.inputs,
        "output": _one_or_several(values.outputs),
        "expected_output": _one_or_several(values.expected),
        "debug_info": {} if verdict.accepted else _debug_info(verdict),
        "stdout": verdict.log,
        "stderr": "",
    }


def _one_or_several(values: list[Any]) -> object:
    return values[0] if len(values) == 1 else {"multi": True, "values": values}


def _timed(number: int, workload: WorkloadResult) -> Event:
    assert workload.timing
    times = workload.timing.candidate
    samples_ns = times.device_samples_ns or times.call_samples_ns
    runs = [
        {"run_index": index, "runtime_ms": sample / 1e6, "gpu_samples": []}
        for index, sample in enumerate(samples_ns)
    ]
    return {"name": workload.id, "test_id": number, **workload.figures, "runs": runs}


def _failure(verdict: Verdict) -> Event:
    if verdict.status is Status.WRONG_ANSWER:
        total = verdict.workload_count
        return {"status": "WRONG_ANSWER", "debug_info": _debug_info(verdict), "total_tests": total}
    status = _FAILURES.get(verdict.status, "RUNTIME_ERROR")
    return {"status": status, "message": verdict.reason, "details": verdict.detail or verdict.log}


def _debug_info(verdict: Verdict) -> Event:
    return {"message": verdict.reason}
