"""Reproduces tensors as they lie in memory: with their strides, their offsets and their shared storages."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch

from assay.memory.layout import NAN_BYTE, Layout, raw_bytes
from assay.memory.records import PlacementRecord

Cast = Callable[[torch.dtype], torch.dtype]


class Placement:
    def __init__(self, record: PlacementRecord) -> None:
        self.record = record
        self.layouts = tuple(map(Layout.from_record, record.layouts))
        self.members: list[list[int]] = [[] for _ in record.storage_bytes]
        """For each storage, the positions of its tensors."""
        for position, (storage, _) in enumerate(record.places):
            self.members[storage].append(position)
        self.is_filled = [self._is_filled(storage) for storage in range(len(self.members))]
        """For each storage, whether it holds one tensor and nothing else."""

    @classmethod
    def of(cls, tensors: Sequence[torch.Tensor], cast: Cast, *, dense: bool = False) -> "Placement":
        """With `dense`, or where the cast would change what overlaps, a tensor gets a storage to itself."""
        growth: dict[int, set[float]] = defaultdict(set)
        for tensor in tensors:
            growth[_storage_key(tensor)].add(cast(tensor.dtype).itemsize / tensor.dtype.itemsize)
        numbers: dict[object, int] = {}
        layouts, places, sizes = [], [], list[int]()
        for position, tensor in enumerate(tensors):
            key, dtype = _storage_key(tensor), cast(tensor.dtype)
            if is_alone := dense or len(growth[key]) > 1 or not tensor.numel():
                tensor = torch.empty_like(tensor, device="meta")
            if (number := numbers.setdefault((position,) if is_alone else key, len(numbers))) == len(sizes):
                sizes.append(tensor.untyped_storage().nbytes() * dtype.itemsize // tensor.dtype.itemsize)
            layouts.append(Layout(dtype=str(dtype)[6:], shape=tuple(tensor.shape), strides=tensor.stride()))
            places.append((number, int(tensor.storage_offset())))
        return cls(PlacementRecord(layouts=tuple(layouts), places=tuple(places), storage_bytes=tuple(sizes)))

    def storage_of(self, position: int) -> int:
        return self.record.places[position][0]

    def view(self, position: int, storage: torch.UntypedStorage) -> torch.Tensor:
        layout = self.layouts[position]
        tensor = torch.empty(0, dtype=layout.element, device=storage.device)
        return tensor.set_(storage, self.record.places[position][1], layout.shape, layout.strides)

    def allocate(self, device: torch.device) -> list[torch.Tensor]:
        sizes = self.record.storage_bytes
        storages = [torch.empty(size, dtype=torch.uint8, device=device).untyped_storage() for size in sizes]
        return [
            self.view(position, storages[number]) for position, (number, _) in enumerate(self.record.places)
        ]

    def poison_gaps(self, tensors: Sequence[torch.Tensor]) -> None:
        """Comes before the tensors are written, and spoils them too."""
        for members, is_filled in zip(self.members, self.is_filled, strict=True):
            if not is_filled:
                raw_bytes(tensors[members[0]]).fill_(NAN_BYTE)

    def has_written_gaps(self, tensors: Sequence[torch.Tensor], storage: int) -> bool:
        if self.is_filled[storage]:
            return False
        copy = raw_bytes(tensors[self.members[storage][0]]).clone()
        for position in self.members[storage]:
            as_bytes(distinct(self.view(position, copy.untyped_storage()))).fill_(NAN_BYTE)
        return bool((copy != NAN_BYTE).any())

    def _is_filled(self, storage: int) -> bool:
        layout, *others = (self.layouts[position] for position in self.members[storage])
        elements = torch.Size(layout.shape).numel() * layout.element.itemsize
        return not others and elements == layout.span_bytes == self.record.storage_bytes[storage]


def copies(tensors: Sequence[torch.Tensor], cast: Cast = lambda dtype: dtype) -> list[torch.Tensor]:
    """They have the strides of the originals, and share memory with each other as those do."""
    made = Placement.of(tensors, cast).allocate(tensors[0].device) if tensors else []
    for copy, original in zip(made, tensors, strict=True):
        write(copy, original)
    return made


def write(destination: torch.Tensor, source: torch.Tensor) -> None:
    """As `copy_`, but also into an expanded tensor."""
    if destination.dtype is torch.float4_e2m1fn_x2:  # few operators support this dtype
        destination, source = destination.view(torch.uint8), source.view(torch.uint8)
    index = _first_of_repeats(destination)
    destination[index].copy_(source[index])


def distinct(tensor: torch.Tensor) -> torch.Tensor:
    """A view without the repeats of an expanded tensor."""
    return tensor[_first_of_repeats(tensor)]


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """With a last axis for each element's bytes."""
    return tensor.unsqueeze(-1).view(torch.uint8)


def _first_of_repeats(tensor: torch.Tensor) -> tuple[slice, ...]:
    return tuple(slice(None) if stride else slice(1) for stride in tensor.stride())


def _storage_key(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
