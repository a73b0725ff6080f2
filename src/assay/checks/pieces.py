"""Cuts a tensor into pieces of whole rows, so that working on it takes little memory."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

LEAST_ROW = 64
_PIECE_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class Piece:
    index: tuple[int | slice, ...]
    row: int
    """Elements in a row: the trailing axes, merged until they hold enough for a scale."""
    start: int
    """The position of its first element in the flattened tensor."""

    def rows(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor[self.index].reshape(-1, self.row)


def pieces(shape: Sequence[int], limit: int = _PIECE_ELEMENTS) -> Iterator[Piece]:
    """A row longer than the limit counts as several."""
    trailing = [math.prod(shape[axis:]) for axis in range(len(shape) + 1)]
    if trailing[0] == 0:
        return
    row = next((size for size in reversed(trailing) if size >= LEAST_ROW), trailing[0])
    if trailing[0] <= limit:
        yield Piece((), row, 0)
        return
    axis = next(axis for axis in range(len(shape)) if trailing[axis + 1] <= limit)
    step = limit // trailing[axis + 1]
    for outer, prefix in enumerate(itertools.product(*map(range, shape[:axis]))):
        for first in range(0, shape[axis], step):
            size = min(step, shape[axis] - first) * trailing[axis + 1]
            start = outer * trailing[axis] + first * trailing[axis + 1]
            yield Piece(
                (*prefix, slice(first, first + step)), row if row <= trailing[axis + 1] else size, start
            )
