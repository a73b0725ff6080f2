"""Descriptions of shared memory that cross a process boundary. They need no torch."""

from typing import Annotated, Literal

from pydantic import Field

from assay.problem import Record

_Count = Annotated[int, Field(ge=0, lt=1 << 48)]
_Axes = Annotated[tuple[_Count, ...], Field(max_length=32)]


class LayoutRecord(Record):
    dtype: str
    shape: _Axes
    strides: _Axes


class PlacementRecord(Record):
    """Where some tensors lie in their storages, which they may share and need not fill."""

    layouts: tuple[LayoutRecord, ...]
    places: tuple[tuple[int, int], ...]
    """For each tensor, the number of its storage and its offset there in elements."""
    storage_bytes: tuple[int, ...]


class ArenaPlan(Record):
    """Each storage of the inputs has a block, with one slot for each call of a timing round."""

    placement: PlacementRecord
    slots: int
    padding: int = 0
    """Bytes after slot 0, which is last in its block. With none, an overrun of it faults."""


class OutputLocation(Record):
    name: Annotated[str, Field(max_length=400)]
    layout: LayoutRecord
    area: Literal["heap", "arena"]
    block: _Count
    offset: _Count


class Mappings(Record):
    """Changes to the device memory that the referee should have mapped. Descriptors come alongside."""

    added: tuple[tuple[_Count, _Count], ...] = ()
    """The number and size of each new block."""
    freed: tuple[_Count, ...] = ()
