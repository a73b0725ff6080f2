"""A worker reports where its outputs are in shared memory. The referee validates and maps them."""

from collections.abc import Sequence

import torch

from assay.memory import blocks, native
from assay.memory.arena import Arena
from assay.memory.blocks import BadBlock, Block, DeviceBlock
from assay.memory.layout import Layout
from assay.memory.records import Mappings, OutputLocation

_MAX_MAPPINGS = 2048
_HOST_HEAP = 0


class Exporter:
    """Runs in the worker, and describes where its outputs are."""

    def __init__(self, device: torch.device, host_heap: Block | None) -> None:
        self._device = device
        self._host_heap = host_heap
        self._known: dict[int, DeviceBlock] = {}
        self._unsent: list[DeviceBlock] = []
        self._copies: dict[tuple[int, str, int], tuple[Block, int]] = {}
        if host_heap:
            native.library().assay_host_share(host_heap.base, host_heap.size)
        else:
            native.library().assay_device_share()

    @property
    def has_copies(self) -> bool:
        return bool(self._copies)

    def shared(self, call: int, name: str, tensor: torch.Tensor, arena: Arena) -> torch.Tensor:
        """The tensor, or a copy of it that the referee can read."""
        is_shared = any(_holds(block, tensor) for block in arena.blocks) or self._holder(tensor)
        return tensor if is_shared else self._copy(call, name, tensor)[1]

    def place(self, call: int, name: str, tensor: torch.Tensor, arena: Arena) -> OutputLocation:
        address = tensor.data_ptr()
        for position, block in enumerate(arena.blocks):
            if _holds(block, tensor):
                offset = address - block.base
                return OutputLocation(
                    name=name, layout=Layout.of(tensor), area="arena", block=position, offset=offset
                )
        if (holder := self._holder(tensor)) is None:
            holder, tensor = self._copy(call, name, tensor)
            address = tensor.data_ptr() or holder.base
        number = self._number(holder)
        return OutputLocation(
            name=name, layout=Layout.of(tensor), area="heap", block=number, offset=address - holder.base
        )

    def take_mappings(self) -> tuple[Mappings, list[int]]:
        """The blocks added and freed since the last call. The caller closes the descriptors."""
        if not self._unsent:
            return Mappings(), []
        added, self._unsent = self._unsent, []
        freed = [number for number, block in self._known.items() if not _still_mapped(block)]
        for number in freed:
            del self._known[number]
        mappings = Mappings(added=tuple((block.serial, block.size) for block in added), freed=tuple(freed))
        return mappings, [block.export() for block in added]

    def forget(self) -> None:
        """Call this once the referee has unmapped all device memory and will read no output again."""
        for block, offset in self._copies.values():
            if block is self._host_heap:
                native.library().assay_host_release(block.base + offset)
            else:
                block.release()
        self._known, self._unsent, self._copies = {}, [], {}

    def _holder(self, tensor: torch.Tensor) -> Block | None:
        block = self._host_heap or DeviceBlock.containing(tensor.data_ptr())
        return block if block and _holds(block, tensor) else None

    def _number(self, block: Block) -> int:
        if not isinstance(block, DeviceBlock):
            return _HOST_HEAP
        if block.serial not in self._known:
            self._known[block.serial] = block
            self._unsent.append(block)
        return block.serial

    def _copy(self, call: int, name: str, tensor: torch.Tensor) -> tuple[Block, torch.Tensor]:
        """For memory that torch did not allocate. The copy is part of the call, and is timed with it."""
        layout = Layout.of(torch.empty_like(tensor, device="meta"))
        key = (call, name, layout.span_bytes)
        if key not in self._copies:
            self._copies[key] = self._allocate(layout.span_bytes)
        block, offset = self._copies[key]
        return block, layout.view(block, offset).copy_(tensor)

    def _allocate(self, size: int) -> tuple[Block, int]:
        if self._host_heap is None:
            return blocks.create(self._device, size), 0
        if address := native.library().assay_host_allocate(size):
            return self._host_heap, address - self._host_heap.base
        raise MemoryError(f"Too little memory for an output of {size} bytes.")


def _holds(block: Block, tensor: torch.Tensor) -> bool:
    return 0 <= tensor.data_ptr() - block.base < block.size


def _still_mapped(block: DeviceBlock) -> bool:
    current = DeviceBlock.containing(block.base)
    return current is not None and current.serial == block.serial


class Importer:
    """Runs in the referee, and maps a worker's outputs. Raises BadBlock for a false description."""

    def __init__(self, device: torch.device, host_heap: Block | None) -> None:
        self._device = device
        self._mapped: dict[int, Block] = {_HOST_HEAP: host_heap} if host_heap else {}

    def update(self, mappings: Mappings, descriptors: Sequence[int]) -> None:
        if self._device.type != "cuda" and (mappings.added or mappings.freed):
            raise BadBlock("it names device memory where there is none")
        if len(descriptors) != len(mappings.added) or len(self._mapped) + len(descriptors) > _MAX_MAPPINGS:
            raise BadBlock("it names the wrong number of blocks")
        for number in (*mappings.freed, *(number for number, _ in mappings.added)):
            if stale := self._mapped.pop(number, None):
                stale.release()
        for (number, size), descriptor in zip(mappings.added, descriptors, strict=True):
            self._mapped[number] = blocks.receive(self._device, descriptor, size)

    def release(self, *, keep_heap: bool) -> None:
        """No output that was viewed may be used afterwards."""
        if not (keep_heap and self._device.type == "cpu"):
            while self._mapped:
                self._mapped.popitem()[1].release()

    def is_mapped(self, place: OutputLocation) -> bool:
        return place.area == "arena" or place.block in self._mapped

    def view(self, place: OutputLocation, arena: Arena) -> torch.Tensor:
        available = self._mapped if place.area == "heap" else dict(enumerate(arena.blocks))
        if place.block not in available:
            raise BadBlock("it names memory that was never shared")
        return Layout.from_record(place.layout).view(available[place.block], place.offset)
