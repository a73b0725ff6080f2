"""With dropout on, no two runs agree. What can be compared is how far it moves the output."""

import torch

from assay.checks.probes import DEFAULT_INPUTS
from assay.checks.reruns import Outputs
from assay.checks.valid_answers import dropout_statistics
from assay.judging.referee.workload_checker import WorkloadChecker

_CALLS = 10
_TRIALS = 3  # on a small output, up to one trial in a hundred finds a difference by chance
_SAMPLE_ELEMENTS = 1 << 20


def check(checker: WorkloadChecker) -> None:
    if checker.oracle.facts.has_dropout and not checker.oracle.workload.backward:
        with checker.record.noting("dropout"):
            _compare_statistics(checker)


def _compare_statistics(checker: WorkloadChecker) -> None:
    checker.context.construct_models(checker.oracle.models.init.model_copy(update={"dropout": True}))
    for trial in range(_TRIALS):
        if not (difference := dropout_statistics.difference(*_runs(checker, trial))):
            return
    raise checker.refusal(f"With dropout on, {difference}.")


def _runs(checker: WorkloadChecker, trial: int) -> tuple[list[Outputs], list[Outputs]]:
    """The reference's outputs and the candidate's."""
    context, oracle, workers = checker.context, checker.oracle, checker.context.workers
    sample = oracle.next_sample(DEFAULT_INPUTS)
    runs: tuple[list[Outputs], list[Outputs]] = [], []
    form: Outputs = {}
    for worker, kept in zip((workers.reference, workers.candidate), runs, strict=True):
        for call in range(_CALLS):
            oracle.set_inputs([sample], seed=context.seed("dropout", worker.role, trial, call))
            outputs = oracle.runner.call(worker).outputs[0]
            form = form or {name: torch.empty_like(tensor, device="meta") for name, tensor in outputs.items()}
            checker.check_form(form, outputs)
            kept.append({name: _corner(outputs[name]) for name in form})
    return runs


def _corner(tensor: torch.Tensor) -> torch.Tensor:
    """A copy that keeps the axes."""
    while tensor.numel() > _SAMPLE_ELEMENTS:
        axis = max(range(tensor.dim()), key=tensor.size)
        tensor = tensor.narrow(axis, 0, tensor.size(axis) // 2)
    return tensor.real.to(torch.float64, copy=True)
