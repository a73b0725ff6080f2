"""Splits a tensor into chunks of whole rows, so that temporaries stay small."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

LEAST_ROW = 64
_CHUNK_ELEMENTS = 1 << 24
_LEAST_SPREAD_ROWS, _LEAST_SAVING = 16, 4


@dataclass(frozen=True)
class Chunk:
    index: tuple[int | slice, ...]
    row: int
    """Elements in a row: the trailing axes, merged until there are enough for a stable RMS."""
    start: int
    """The position of its first element in the flattened tensor."""

    def rows(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor[self.index].reshape(-1, self.row)


def chunks(shape: Sequence[int], limit: int = _CHUNK_ELEMENTS) -> Iterator[Chunk]:
    """Chunks of at most `limit` elements. A longer row is split, and counts as several rows."""
    trailing = [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]
    if trailing[0] == 0:
        return
    row = next((size for size in reversed(trailing) if size >= LEAST_ROW), trailing[0])
    if trailing[0] <= limit:
        yield Chunk((), row, 0)
        return
    axis = next(axis for axis in range(len(shape)) if trailing[axis + 1] <= limit)
    step = limit // trailing[axis + 1]
    for outer, prefix in enumerate(itertools.product(*map(range, shape[:axis]))):
        for first in range(0, shape[axis], step):
            size = min(step, shape[axis] - first) * trailing[axis + 1]
            start = outer * trailing[axis] + first * trailing[axis + 1]
            row_here = row if row <= trailing[axis + 1] else size
            yield Chunk((*prefix, slice(first, first + step)), row_here, start)


def spread(count: int, total: int, device: torch.device) -> torch.Tensor:
    """So many positions from all over `total`. A large prime stride shares no period with a shape."""
    return torch.arange(count, device=device) * 2_654_435_761 % total


def spread_rows(tensor: torch.Tensor, elements: int) -> torch.Tensor | None:
    """The flat positions of whole rows from all over it, about so many in all. None if that saves little."""
    row = next(chunks(tensor.shape, tensor.numel())).row if tensor.numel() else 1
    count = max(_LEAST_SPREAD_ROWS, elements // row)
    if row > elements or tensor.numel() < _LEAST_SAVING * count * row:
        return None
    rows = spread(count, tensor.numel() // row, tensor.device)
    return rows[:, None] * row + torch.arange(row, device=tensor.device)


def split(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    """A view of each chunk."""
    return (tensor[chunk.index] for chunk in chunks(tensor.shape))
