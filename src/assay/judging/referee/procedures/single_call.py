"""Procedures of one checked call."""

import math
from collections.abc import Iterable

import torch
from pydantic import JsonValue

from assay import pytree
from assay.checks.probes import DEFAULT_INPUTS
from assay.judging.referee.context import EvalContext
from assay.judging.referee.steps import weights
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Values

_MOST_ELEMENTS = 4096
_DECIMALS = 6
_LARGEST_EXACT = 2**53 - 1


def check(context: EvalContext) -> None:
    """On the largest workload, or else the last."""
    workload = max(reversed(context.workloads), key=context.program.input_bytes)
    with context.workload_scope(workload), context.stages.stage("stock", "Calling it once"):
        checker = WorkloadChecker.unvalidated(context, workload)
        context.await_candidate(workload)
        if context.spec.is_strict:
            weights.load_if_different(checker)
        with checker.record.noting(DEFAULT_INPUTS.id):
            checker.check_probe(DEFAULT_INPUTS)


def show_values(context: EvalContext) -> None:
    """On the first workload, whose values go into the verdict. The upstream benchmark's rules decide."""
    workload = context.workloads[0]
    with context.workload_scope(workload), context.stages.stage("stock", "Calling it once"):
        checker = WorkloadChecker.unvalidated(context, workload)
        context.await_candidate(workload)
        oracle = checker.oracle
        expected = oracle.expected(oracle.next_sample(DEFAULT_INPUTS)).outputs[0]
        actual = checker.call_candidate().outputs[0]
        checker.record.values = Values(
            inputs=_listed(context.program.inputs_among(pytree.unflatten(*oracle.runner.inputs(0)))),
            outputs=_listed(actual.values()),
            expected=_listed(expected.values()),
        )
        if error := checker.check_upstream(expected, actual).error:
            raise checker.refusal(error)


def _listed(values: Iterable[object]) -> list[JsonValue]:
    return [_plain(value) for value in values]


def _plain(value: object) -> JsonValue:
    if isinstance(value, torch.Tensor):
        if math.prod(max(size, 1) for size in value.shape) > _MOST_ELEMENTS:
            return f"a tensor of shape {list(value.shape)}"
        is_packed = value.dtype == torch.float4_e2m1fn_x2
        return _plain((value.view(torch.uint8) if is_packed else value).tolist())
    if isinstance(value, list | tuple):
        return _listed(value)
    if isinstance(value, float):
        return round(value, _DECIMALS) if math.isfinite(value) else None
    return value if isinstance(value, int) and abs(value) <= _LARGEST_EXACT else str(value)
