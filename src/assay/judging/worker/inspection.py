"""Notices what a call does beside computing its result."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch

from assay.checks.randomness import generator_states
from assay.checks.valid_answers.selections import BY_ORDER
from assay.judging.protocol.worker import MAX_REASON, ChangedBuffer
from assay.judging.runtime.model import Results
from assay.roof.counting import WorkCounter

_SAMPLE_ELEMENTS = 64
_MOST_BUFFERS = 1024
_LOSSES = ("nll_loss_forward", "nll_loss2d_forward")
_BY_CUDNN = ("convolution", "_cudnn_rnn")


class _Operators(WorkCounter):
    def __init__(self, inputs: Sequence[torch.Tensor], model: torch.nn.Module, found: dict[str, Any]) -> None:
        super().__init__(inputs, model)
        self._found = found

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = super().__torch_dispatch__(func, types, args, kwargs), func.__name__.partition(".")[0]
        if name in BY_ORDER and (isinstance(result, tuple) or name.startswith("arg")):
            self._found["selects"] = True
            if name == "topk" and not (args[4] if args[4:] else (kwargs or {}).get("sorted", True)):
                self._found["has_free_order"] = True
        elif name in _LOSSES:
            self._found["ignored_label"] = args[4]
        elif name in _BY_CUDNN and args[0].is_cuda and args[0].dtype is torch.float32:
            self._found["may_use_tf32"] = True
        return result


def inspected(
    call: Callable[[], Results],
    model: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    *,
    with_operators: bool,
) -> tuple[Results, dict[str, Any]]:
    """Also returns fields for `Returned`."""
    found: dict[str, Any] = {}
    before, states = _samples(model), generator_states(with_torch=True)
    operators = _Operators(inputs, model, found) if with_operators else None
    with operators or nullcontext():
        results = call()
    if operators:
        found["work"] = operators.work(tensor for _, tensor in results)
    found["draws_random"] = states != generator_states(with_torch=True)
    changed = [(name, sample) for name, sample in _samples(model).items() if sample != before.get(name)]
    found["changed_buffers"] = [
        ChangedBuffer(name=name[:MAX_REASON], sample=sample) for name, sample in changed[:_MOST_BUFFERS]
    ]
    return results, found


def _samples(model: torch.nn.Module) -> dict[str, tuple[float | None, ...]]:
    """Integers are left out: they count the calls, and no kernel is expected to do that."""
    floats = (
        (name, each)
        for name, each in model.named_buffers()
        if each.is_floating_point() and each.layout == torch.strided
    )
    heads = ((name, each.flatten()[:_SAMPLE_ELEMENTS].float().tolist()) for name, each in floats)
    return {name: tuple(each if math.isfinite(each) else None for each in head) for name, head in heads}
