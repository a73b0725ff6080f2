"""One call on a small workload, with its values shown."""

import math
from collections.abc import Iterable

import torch
from pydantic import JsonValue

from assay import pytree
from assay.checks.probes import DEFAULT_INPUTS
from assay.judging.referee.context import Court
from assay.judging.referee.workload_checker import Examiner
from assay.verdict import Values

_MOST_ELEMENTS = 4096
_DECIMALS = 6
_LARGEST_EXACT = 2**53 - 1


def show(court: Court) -> None:
    """The problem's home benchmark decides."""
    workload = court.workloads[0]
    with court.hearing(workload), court.stage("stock", "Calling it once"):
        examiner = Examiner(court, workload)
        court.findings.workloads.append(examiner.record)
        court.instance(court.reference)
        court.await_candidate()
        expected = examiner.expected(examiner.next_draw(DEFAULT_INPUTS)).outputs[0]
        actual = examiner.table.play(court.candidate).outputs[0]
        examiner.record.values = Values(
            inputs=_listed(court.program.inputs_among(pytree.unflatten(*examiner.table.inputs(0)))),
            outputs=_listed(actual.values()),
            expected=_listed(expected.values()),
        )
        if objection := examiner.home_opinion(expected, actual).error:
            raise examiner.refusal(objection)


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
