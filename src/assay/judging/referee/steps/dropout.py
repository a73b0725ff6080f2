"""With dropout on, no two runs agree. What can be compared is how far it moves the output."""

import math
import statistics

import torch

from assay.checks.probes import DEFAULT_INPUTS
from assay.checks.reruns import Outputs
from assay.judging.referee.worker_handle import WorkerHandle
from assay.judging.referee.workload_checker import WorkloadChecker

_CALLS = 10
_STANDARD_ERRORS = 8.0
_RELATIVE_SLACK = 0.02
_SAMPLE_ELEMENTS = 1 << 20


def check(checker: WorkloadChecker) -> None:
    if checker.oracle.facts.has_dropout and not checker.oracle.workload.backward:
        with checker.record.noting("dropout"):
            _compare_statistics(checker)


def _compare_statistics(checker: WorkloadChecker) -> None:
    context, oracle, workers = checker.context, checker.oracle, checker.context.workers
    sample = oracle.next_sample(DEFAULT_INPUTS)
    measured: dict[WorkerHandle, dict[str, list[float]]] = {}
    form: Outputs = {}
    context.construct_models(oracle.models.init.model_copy(update={"dropout": True}))
    for worker in (workers.reference, workers.candidate):
        runs = []
        for call in range(_CALLS):
            oracle.set_inputs([sample], seed=context.seed("dropout", worker.role, call))
            outputs = oracle.runner.call(worker).outputs[0]
            form = form or {name: torch.empty_like(tensor, device="meta") for name, tensor in outputs.items()}
            checker.check_form(form, outputs)
            runs.append(_flat_sample(outputs))
        measured[worker] = _statistics(runs)
    size = statistics.fmean(measured[workers.reference]["size"])
    for name, expected in measured[workers.reference].items():
        actual = measured[workers.candidate][name]
        if _differ(expected, actual, least_scale=size if name == "mean" else 1e-3 * size):
            want, got = statistics.fmean(expected), statistics.fmean(actual)
            raise checker.refusal(
                f"With dropout on, the output's {name} is {got:.4g}, expected about {want:.4g}."
            )


def _flat_sample(outputs: Outputs) -> torch.Tensor:
    parts = []
    for tensor in outputs.values():
        while tensor.numel() > _SAMPLE_ELEMENTS:
            tensor = tensor[: len(tensor) // 2] if len(tensor) > 1 else tensor[0]
        parts.append(tensor.real.flatten().double())
    return torch.cat(parts)


def _statistics(runs: list[torch.Tensor]) -> dict[str, list[float]]:
    return {
        "mean": [float(run.mean()) for run in runs],
        "size": [float(run.square().mean().sqrt()) for run in runs],
        "change from call to call": [
            float((first - second).square().mean().sqrt())
            for first, second in zip(runs[::2], runs[1::2], strict=True)
        ],
    }


def _differ(expected: list[float], actual: list[float], *, least_scale: float) -> bool:
    if not all(map(math.isfinite, expected)):
        return False
    if not all(map(math.isfinite, actual)):
        return True
    centre = statistics.fmean(expected)
    # The reference's spread alone, or a candidate could widen its own tolerance.
    error = statistics.stdev(expected) * math.sqrt(2 / len(expected))
    return abs(statistics.fmean(actual) - centre) > _STANDARD_ERRORS * error + _RELATIVE_SLACK * max(
        abs(centre), least_scale
    )
