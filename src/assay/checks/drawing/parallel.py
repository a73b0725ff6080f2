"""Draws large weights on all cores, with exactly the values that torch draws on one.

Each part of a tensor gets a copy of the generator, moved on to where that part begins.
"""

import ctypes
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch

from assay.memory import native

_PART_ELEMENTS = 1 << 22  # a multiple of the 16 that `normal_` transforms together
_LEAST_PARTS, _MOST_THREADS = 4, 16
_ONE_NUMBER_EACH = (torch.float32, torch.bfloat16, torch.float16)
_WORDS = 624

_Draw = Callable[..., torch.Tensor]


class _Twister(ctypes.Structure):
    """The start of what `Generator.get_state` returns."""

    _fields_ = [
        ("seed", ctypes.c_uint64),
        ("left", ctypes.c_int32),
        ("is_seeded", ctypes.c_int32),
        ("next", ctypes.c_uint64),
        ("words", ctypes.c_uint64 * _WORDS),
    ]


@contextmanager
def drawing_on_all_cores() -> Iterator[None]:
    base = torch._C.TensorBase
    with patch.multiple(torch.Tensor, uniform_=_in_parts(base.uniform_), normal_=_in_parts(base.normal_)):
        yield


def _in_parts(draw: _Draw) -> _Draw:
    def method(tensor: torch.Tensor, *args: Any, generator: Any = None, **kwargs: Any) -> torch.Tensor:
        def draw_part(part: torch.Tensor, source: torch.Generator | None) -> torch.Tensor:
            return draw(part, *args, generator=source, **kwargs)

        if _can_split(tensor) and _draw_parts(tensor, draw_part, generator or torch.default_generator):
            return tensor
        return draw_part(tensor, generator)

    return method


def _can_split(tensor: torch.Tensor) -> bool:
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and tensor.dtype in _ONE_NUMBER_EACH
        and tensor.numel() >= _LEAST_PARTS * _PART_ELEMENTS
        and tensor.is_contiguous()
        and not (tensor.is_inference() or (tensor.requires_grad and torch.is_grad_enabled()))
    )


def _draw_parts(tensor: torch.Tensor, draw: _Draw, generator: torch.Generator) -> bool:
    """False, with the generator unchanged, if a part does not end where the next begins."""
    ends = range(_PART_ELEMENTS, tensor.numel() - _PART_ELEMENTS + 1, _PART_ELEMENTS)
    parts, states = tensor.detach().view(-1).tensor_split(list(ends)), [generator.get_state()]

    def draw_from(part: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        own = torch.Generator().set_state(state)
        draw(part, own)
        return own.get_state()

    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS)) as threads:
        drawing = [threads.submit(draw_from, parts[0], states[0])]
        for part in parts[1:]:
            states.append(_skipped(states[-1], _PART_ELEMENTS))
            drawing.append(threads.submit(draw_from, part, states[-1]))
    *reached, last = (each.result() for each in drawing)
    if is_seamless := all(map(torch.equal, reached, states[1:])):
        generator.set_state(last)
    return is_seamless


def _skipped(state: torch.Tensor, numbers: int) -> torch.Tensor:
    moved = state.clone()
    twister = _Twister.from_address(moved.data_ptr())
    rounds, before_last = divmod(_WORDS - twister.left + numbers, _WORDS)
    native.library().assay_twister_skip(twister.words, rounds)
    twister.next, twister.left = before_last + 1, _WORDS - before_last
    return moved
