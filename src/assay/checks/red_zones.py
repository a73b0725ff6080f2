"""Fills the uninitialised tensors that a call allocates with NaN, and puts red zones around all.

A red zone is padding with a known pattern. This runs in the candidate's process, so it only finds mistakes.
"""

from dataclasses import dataclass
from typing import Any

import torch

from assay.checks.observer import OperatorObserver
from assay.memory.layout import NAN_BYTE, Layout

_ZONE_BYTES = 4096
_CANARY = 0xA5
_MOST_HELD_BYTES = 1 << 30
UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_INITIALISED = {
    *(form.format(name) for name in ("zeros", "ones", "full") for form in ("{}", "{}_like", "new_{}")),
    "clone",
}


@dataclass(frozen=True)
class _Allocation:
    memory: torch.Tensor
    description: str


class RedZones(OperatorObserver):
    def __init__(self) -> None:
        super().__init__()
        self._allocations: list[_Allocation] = []
        self._breaches: list[str] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__ if hasattr(func, "overloadpacket") else ""
        if name not in UNINITIALISED and name not in _INITIALISED:
            return result
        if func._schema.is_mutable or type(result) is not torch.Tensor or result.layout != torch.strided:
            return result
        if not result.numel() or result.is_meta or result.is_quantized or result.is_pinned():
            return result
        layout, device = Layout.of(result), result.device
        if name in UNINITIALISED:
            del result
            return self._allocate(layout, device)
        return self._allocate(layout, device).copy_(result)

    def breaches(self) -> list[str]:
        """Describes each write into a red zone. Call it after the device has finished."""
        self._inspect()
        return self._breaches

    def _allocate(self, layout: Layout, device: torch.device) -> torch.Tensor:
        if sum(len(allocation.memory) for allocation in self._allocations) > _MOST_HELD_BYTES:
            self._inspect()  # let go of temporaries, or a deep model would keep them all
        end = _ZONE_BYTES + layout.span_bytes
        memory = torch.full((end + _ZONE_BYTES,), _CANARY, dtype=torch.uint8, device=device)
        memory[_ZONE_BYTES:end] = NAN_BYTE
        self._allocations.append(_Allocation(memory, str(layout)))
        storage = memory.untyped_storage()[_ZONE_BYTES:end]
        return torch.empty(0, dtype=layout.element, device=device).set_(
            storage, 0, layout.shape, layout.strides
        )

    def _inspect(self) -> None:
        for allocation in self._allocations:
            before = allocation.memory[:_ZONE_BYTES] != _CANARY
            after = allocation.memory[-_ZONE_BYTES:] != _CANARY
            if not (before | after).any():
                continue
            if after.any():
                reach = f"{int(after.nonzero()[-1]) + 1} bytes past the end"
            else:
                reach = f"{_ZONE_BYTES - int(before.nonzero()[0])} bytes before the start"
            self._breaches.append(f"{reach} of a {allocation.description} tensor")
        self._allocations.clear()
