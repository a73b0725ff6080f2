"""Notices what a call does beside computing its result."""

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.nn import functional

from assay.judging.protocol.worker import MAX_REASON, ChangedBuffer

_SAMPLE_ELEMENTS = 64
_MOST_BUFFERS = 1024
_LOSSES = ("cross_entropy", "nll_loss")


@contextmanager
def inspecting(model: torch.nn.Module) -> Iterator[dict[str, Any]]:
    """Gives fields for `Returned`, on exit."""
    found: dict[str, Any] = {}

    def watched(loss: Callable[..., object]) -> Callable[..., object]:
        def call(*args: Any, **kwargs: Any) -> object:
            (bound := inspect.signature(loss).bind(*args, **kwargs)).apply_defaults()
            found["ignored_label"] = bound.arguments.get("ignore_index")
            return loss(*args, **kwargs)

        return call

    before = _samples(model)
    with ExitStack() as stack:
        for name in _LOSSES:
            stack.enter_context(patch.object(functional, name, watched(getattr(functional, name))))
        yield found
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
