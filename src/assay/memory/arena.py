"""The arena: shared memory in which the referee writes inputs and a worker reads them."""

from collections.abc import Sequence

import torch

from assay.memory import blocks
from assay.memory.layout import NAN_BYTE, raw_bytes
from assay.memory.placement import Placement
from assay.memory.records import ArenaPlan

SHIFTS = 3
"""Slot 0 has so many places, which overlap. So inputs can move between calls without taking more memory."""
_SHIFT_BYTES = 512
_MARGIN_BYTES = (SHIFTS - 1) * _SHIFT_BYTES
_ALIGNMENT = 256
_WORDS_PER_SUM = 4096


class Arena:
    def __init__(self, plan: ArenaPlan, memory: Sequence[blocks.Block]) -> None:
        self.plan = plan
        self.blocks = list(memory)
        self.placement = Placement(plan.placement)
        self._shifted = [self._views(0, shift) for shift in range(SHIFTS)]
        self.slots = [self._shifted[0], *(self._views(slot, 0) for slot in range(1, plan.slots))]
        self.shifts: Sequence[int] = (0,) * len(self.blocks)

    @classmethod
    def create(cls, plan: ArenaPlan, device: torch.device) -> "Arena":
        sizes = (
            _slot_bytes(size) * plan.slots + _MARGIN_BYTES + plan.padding
            for size in plan.placement.storage_bytes
        )
        memory: list[blocks.Block] = []
        try:
            memory.extend(blocks.create(device, size) for size in sizes)
        except BaseException:
            for block in memory:
                block.release()
            raise
        arena = cls(plan, memory)
        arena.poison_slack(plan.slots)
        return arena

    def move(self, shifts: Sequence[int]) -> None:
        """Gives slot 0 another place in each block. Its contents do not follow."""
        self.shifts, places = shifts, self.plan.placement.places
        self.slots[0] = [self._shifted[shifts[block]][position] for position, (block, _) in enumerate(places)]

    def poison_slack(self, calls: int) -> None:
        """So that a read just outside an input gives NaN."""
        for block in range(len(self.blocks)):
            for slack in self._slack(block, calls):
                slack.fill_(NAN_BYTE)

    def copy_from(self, other: "Arena", calls: int) -> None:
        for block in range(len(self.blocks)):
            self._bytes(block, calls).copy_(other._bytes(block, calls))

    def is_overrun(self, block: int, calls: int) -> bool:
        """Whether anything around or between its inputs has been written to."""
        return any((slack != NAN_BYTE).any() for slack in self._slack(block, calls)) or any(
            self.placement.has_written_gaps(slot, block) for slot in self.slots[:calls]
        )

    def fingerprints(self, calls: int) -> list[torch.Tensor]:
        """For each block, checksums that change when its inputs, or the slack around them, are written to."""
        return [_sums(self._bytes(block, calls).view(torch.int64)) for block in range(len(self.blocks))]

    def release(self) -> None:
        self.slots.clear()
        self._shifted.clear()
        while self.blocks:
            self.blocks.pop().release()

    def _views(self, slot: int, shift: int) -> list[torch.Tensor]:
        storages = [
            blocks.bytes_at(self._start(block, slot) - shift * _SHIFT_BYTES, size, self.blocks[block].device)
            for block, size in enumerate(self.plan.placement.storage_bytes)
        ]
        places = enumerate(self.plan.placement.places)
        return [self.placement.view(position, storages[block]) for position, (block, _) in places]

    def _start(self, block: int, slot: int) -> int:
        """A block ends with slot 0. Before that lie the margin for its shifts, and slots 1, 2 and so on."""
        memory, size = self.blocks[block], _slot_bytes(self.plan.placement.storage_bytes[block])
        return memory.base + memory.size - self.plan.padding - (slot + 1) * size - _MARGIN_BYTES * bool(slot)

    def _slack(self, block: int, calls: int) -> list[torch.Tensor]:
        memory, size = self._bytes(block, calls), self.plan.placement.storage_bytes[block]
        others = (calls - 1) * _slot_bytes(size)
        start = others + _MARGIN_BYTES - self.shifts[block] * _SHIFT_BYTES
        parts = (
            memory[:others].view(-1, _slot_bytes(size))[:, size:],
            memory[others:start],
            memory[start + size :],
        )
        return [part for part in parts if part.numel()]

    def _bytes(self, block: int, calls: int) -> torch.Tensor:
        memory = self.blocks[block]
        size = calls * _slot_bytes(self.plan.placement.storage_bytes[block]) + _MARGIN_BYTES
        storage = blocks.bytes_at(memory.base + memory.size - self.plan.padding - size, size, memory.device)
        return torch.empty(0, dtype=torch.uint8, device=memory.device).set_(storage)


def fingerprint(tensor: torch.Tensor) -> torch.Tensor:
    """Checksums of the storage of a tensor that `Layout.view` made."""
    raw = raw_bytes(tensor)
    whole = len(raw) - len(raw) % 8 if raw.data_ptr() % 8 == 0 else 0
    return torch.cat([_sums(raw[:whole].view(torch.int64)), _sums(raw[whole:])])


def _slot_bytes(storage_bytes: int) -> int:
    return max(1, -(-storage_bytes // _ALIGNMENT)) * _ALIGNMENT


def _sums(words: torch.Tensor) -> torch.Tensor:
    whole = len(words) - len(words) % _WORDS_PER_SUM
    return torch.cat([words[:whole].view(-1, _WORDS_PER_SUM).sum(1), words[whole:]])
