"""Stores tensors with their types, their strides and the memory that they share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch

_ALIGNMENT = 16  # the widest element


class StoredTensor(NamedTuple):
    span: int
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class TensorTable(NamedTuple):
    span_bytes: list[int]
    tensors: list[StoredTensor]

    def restore(self, data: bytes | None, device: str) -> list[torch.Tensor]:
        """Without data, their values are undefined."""
        spans, start = [], 0
        for size in self.span_bytes:
            spans.append(torch.empty(size, dtype=torch.uint8, device=device))
            if data and size and not spans[-1].is_meta:
                part = bytearray(memoryview(data)[start : start + size])
                spans[-1].copy_(torch.frombuffer(part, dtype=torch.uint8))
            start += size
        return [
            torch.empty(0, dtype=each.dtype, device=device).set_(
                spans[each.span].untyped_storage(), each.offset, each.shape, each.strides
            )
            for each in self.tensors
        ]


def tabulate(tensors: Sequence[torch.Tensor]) -> tuple[TensorTable, list[torch.Tensor]]:
    """Also returns the spans: of each storage, the bytes from the first that is used to the last."""
    values = [each.detach().resolve_conj().resolve_neg() for each in tensors]
    groups: dict[object, list[int]] = defaultdict(list)
    for number, tensor in enumerate(values):
        groups[tensor.device, tensor.untyped_storage().data_ptr() if tensor.numel() else None].append(number)
    spans: list[torch.Tensor] = []
    stored = {}
    for numbers in groups.values():
        starts, ends = zip(*(_byte_range(values[number]) for number in numbers), strict=True)
        first = min(starts) // _ALIGNMENT * _ALIGNMENT
        for number, start in zip(numbers, starts, strict=True):
            tensor = values[number]
            offset = (start - first) // tensor.element_size()
            stored[number] = StoredTensor(len(spans), tensor.dtype, offset, (*tensor.shape,), tensor.stride())
        largest = max((values[number].untyped_storage() for number in numbers), key=len)
        whole = torch.empty(0, dtype=torch.uint8, device=largest.device).set_(largest)
        spans.append(whole[first : max(ends)])
    return TensorTable([len(span) for span in spans], [stored[n] for n in range(len(values))]), spans


def contents(spans: Sequence[torch.Tensor]) -> bytes:
    return b"".join(span.cpu().numpy().data for span in spans)


def _byte_range(tensor: torch.Tensor) -> tuple[int, int]:
    if not tensor.numel():
        return 0, 0
    first = int(tensor.storage_offset())
    last = first + sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return first * tensor.element_size(), (last + 1) * tensor.element_size()
