"""The arena: shared memory in which the referee writes inputs and a worker reads them."""

from collections.abc import Sequence

import torch

from assay.memory import blocks
from assay.memory.layout import NAN_BYTE, Layout, raw_bytes
from assay.memory.records import ArenaPlan

_ALIGNMENT = 256
_WORDS_PER_SUM = 4096


class Arena:
    def __init__(self, plan: ArenaPlan, memory: Sequence[blocks.Block]) -> None:
        self.plan = plan
        self.blocks = list(memory)
        self._layouts = [Layout.from_record(record) for record in plan.layouts]
        self.slots = [
            [
                layout.view(memory[position], self._offset(position, slot))
                for position, layout in enumerate(self._layouts)
            ]
            for slot in range(plan.slots)
        ]

    @classmethod
    def create(cls, plan: ArenaPlan, device: torch.device) -> "Arena":
        sizes = (
            _slot_bytes(Layout.from_record(record)) * plan.slots + plan.padding for record in plan.layouts
        )
        memory: list[blocks.Block] = []
        try:
            memory.extend(blocks.create(device, size) for size in sizes)
        except BaseException:
            for block in memory:
                block.release()
            raise
        arena = cls(plan, memory)
        for position in range(len(plan.layouts)):  # so that a read just past the end gives NaN
            arena._slack(position, plan.slots).fill_(NAN_BYTE)
        return arena

    def copy_from(self, other: "Arena", calls: int) -> None:
        for position in range(len(self.blocks)):
            self._bytes(position, calls).copy_(other._bytes(position, calls))

    def is_overrun(self, position: int, calls: int) -> bool:
        """Whether the slack that alignment leaves after an input has been written to."""
        slack = self._slack(position, calls)
        return bool(slack.numel() and (slack != NAN_BYTE).any())

    def fingerprints(self, calls: int) -> list[torch.Tensor]:
        """For each input, checksums that change when it, or the slack after it, is written to."""
        return [_sums(self._bytes(position, calls).view(torch.int64)) for position in range(len(self.blocks))]

    def release(self) -> None:
        self.slots.clear()
        while self.blocks:
            self.blocks.pop().release()

    def _offset(self, position: int, slot: int) -> int:
        return (
            self.blocks[position].size - self.plan.padding - (slot + 1) * _slot_bytes(self._layouts[position])
        )

    def _slack(self, position: int, calls: int) -> torch.Tensor:
        return self._bytes(position, calls).view(calls, -1)[:, self._layouts[position].span_bytes :]

    def _bytes(self, position: int, calls: int) -> torch.Tensor:
        block = self.blocks[position]
        address = block.base + self._offset(position, calls - 1)
        storage = blocks.bytes_at(address, calls * _slot_bytes(self._layouts[position]), block.device)
        return torch.empty(0, dtype=torch.uint8, device=block.device).set_(storage)


def fingerprint(tensor: torch.Tensor) -> torch.Tensor:
    """Checksums of the storage of a tensor that `Layout.view` made."""
    raw = raw_bytes(tensor)
    whole = len(raw) - len(raw) % 8 if raw.data_ptr() % 8 == 0 else 0
    return torch.cat([_sums(raw[:whole].view(torch.int64)), _sums(raw[whole:])])


def _slot_bytes(layout: Layout) -> int:
    return max(1, -(-layout.span_bytes // _ALIGNMENT)) * _ALIGNMENT


def _sums(words: torch.Tensor) -> torch.Tensor:
    whole = len(words) - len(words) % _WORDS_PER_SUM
    return torch.cat([words[:whole].view(-1, _WORDS_PER_SUM).sum(1), words[whole:]])
