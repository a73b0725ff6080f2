"""Notices what a call does beside computing its result."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from assay.checks.observer import OperatorObserver
from assay.checks.randomness import generator_states
from assay.checks.valid_answers.selections import BY_ORDER
from assay.judging.protocol.worker import MAX_REASON, ChangedBuffer

_SAMPLE_ELEMENTS = 64
_MOST_BUFFERS = 1024
_LOSSES = ("nll_loss_forward", "nll_loss2d_forward")


class _Operators(OperatorObserver):
    def __init__(self, found: dict[str, Any]) -> None:
        super().__init__()
        self._found = found

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = func(*args, **(kwargs or {})), func.__name__.partition(".")[0]
        if name in BY_ORDER and (isinstance(result, tuple) or name.startswith("arg")):
            self._found["selects"] = True
            if name == "topk" and not (args[4] if args[4:] else (kwargs or {}).get("sorted", True)):
                self._found["has_free_order"] = True
        elif name in _LOSSES:
            self._found["ignored_label"] = args[4]
        return result


@contextmanager
def inspecting(model: torch.nn.Module, *, with_operators: bool) -> Iterator[dict[str, Any]]:
    """Gives fields for `Returned`, on exit."""
    found: dict[str, Any] = {}
    before, states = _samples(model), generator_states(with_torch=True)
    with _Operators(found) if with_operators else nullcontext():
        yield found
    found["draws_random"] = states != generator_states(with_torch=True)
    changed = [(name, sample) for name, sample in _samples(model).items() if sample != before.get(name)]
    found["changed_buffers"] = [
        ChangedBuffer(name=name[:MAX_REASON], sample=sample) for name, sample in changed[:_MOST_BUFFERS]
    ]


def _samples(model: torch.nn.Module) -> dict[str, tuple[float | None, ...]]:
    """Integers are left out: they count the calls, and no kernel is expected to do that."""
    floats = (
        (name, each)
        for name, each in model.named_buffers()
        if each.is_floating_point() and each.layout == torch.strided
    )
    heads = ((name, each.flatten()[:_SAMPLE_ELEMENTS].float().tolist()) for name, each in floats)
    return {name: tuple(each if math.isfinite(each) else None for each in head) for name, head in heads}
