"""A verdict in the shape of KernelBench's `KernelExecResult`."""

import re
import statistics
from typing import Any

from assay.verdict import Status, Times, Verdict

NOT_TIMED = -1.0

# The candidate's own files have relative names in a traceback.
_OWN_FRAME = re.compile(r'(?m)^  File "[^/<].*", line \d+, in (.+)$')


def exec_result_fields(verdict: Verdict) -> dict[str, Any]:
    """Times are milliseconds of the forward pass. `metadata["assay"]` holds what has no field there."""
    timing = verdict.workloads[0].timing if verdict.accepted and verdict.workloads else None
    where = {"hardware": str(verdict.machine.get("device", verdict.target)), "device": verdict.target}
    own = _stats(timing.candidate) | where if timing else {}
    reference = _stats(timing.baseline) | where if timing else {}
    return {
        "compiled": _is_compiled(verdict),
        "correctness": verdict.accepted,
        "metadata": where | _outcome(verdict) | {"assay": _extras(verdict)},
        "runtime": own.get("mean", NOT_TIMED),
        "runtime_stats": own,
        "ref_runtime": reference.get("mean", NOT_TIMED),
        "ref_runtime_stats": reference,
    }


def _is_compiled(verdict: Verdict) -> bool:
    """For KernelBench it means that the file was imported, even if a kernel fails to compile in its call."""
    functions = _OWN_FRAME.findall(verdict.detail)
    if verdict.status in (Status.COMPILE_ERROR, Status.RUNTIME_ERROR) and functions:
        return "<module>" not in functions
    # It also files timeouts and its own failures as not compiled.
    return verdict.status not in (Status.COMPILE_ERROR, Status.TIMEOUT, Status.UNJUDGEABLE)


def _is_launch_bound(times: Times) -> bool:
    """KernelBench's stored times come from CUDA events, which hold the launch. So must those here."""
    return times.device_ns is not None and (times.call_ns or 0) > times.scored_ns


def _stats(times: Times) -> dict[str, Any]:
    mean_ns, samples = times.scored_ns, times.device_samples_ns or times.call_samples_ns
    if _is_launch_bound(times):
        mean_ns, samples = times.call_ns or 0, times.call_samples_ns
    samples = samples or (mean_ns,)
    return {
        "mean": _milliseconds(mean_ns),
        "std": _milliseconds(statistics.pstdev(samples)),
        # Samples are raw, and the mean is net of the judge's overhead.
        "min": _milliseconds(min(*samples, mean_ns)),
        "max": _milliseconds(max(*samples, mean_ns)),
        "num_trials": len(samples),
    }


def _milliseconds(nanoseconds: float) -> float:
    return float(f"{nanoseconds / 1e6:.3g}")


def _outcome(verdict: Verdict) -> dict[str, Any]:
    message = "\n".join(filter(None, (verdict.reason, verdict.detail)))
    match verdict.status:
        case Status.ACCEPTED:
            calls = sum(workload.calls_checked for workload in verdict.workloads)
            return {"correctness_trials": f"({calls} / {calls})"}
        case Status.WRONG_ANSWER:
            kind = verdict.evidence.kind if verdict.evidence else "wrong"
            return {"correctness_issue": verdict.reason, "correctness_issue_name": kind}
        case Status.COMPILE_ERROR | Status.RUNTIME_ERROR if not _is_compiled(verdict):
            return {"compilation_error": message, "compilation_error_name": verdict.status.value}
        case Status.TIMEOUT | Status.UNJUDGEABLE:
            return {"error": message}
        case _:
            return {
                "runtime_error": verdict.reason,
                "runtime_error_name": verdict.status.value,
                "runtime_error_traceback": verdict.detail,
            }


def _extras(verdict: Verdict) -> dict[str, Any]:
    keys = {"schema_version", "status", "rules", "passes_source_rules", "speedup", "speedup_end_to_end"}
    warnings = [warning.id for warning in verdict.warnings]
    own = {"own_kernels_needed": verdict.own_kernels and verdict.own_kernels.needed}
    clocks = {}
    if verdict.speedup and (timing := verdict.workloads[0].timing):
        for key, times in (("runtime_clock", timing.candidate), ("ref_runtime_clock", timing.baseline)):
            clocks[key] = "call" if _is_launch_bound(times) else verdict.speedup.clock
    return verdict.model_dump(mode="json", include=keys) | {"warnings": warnings} | own | clocks
