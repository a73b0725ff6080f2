"""Poisons the tensors that a call allocates, and puts guard zones round them.

This runs in the candidate's process. It finds honest mistakes, and cannot bind code that means to hide one.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from assay.memory.layout import Layout

_GUARD_BYTES = 4096
_CANARY = 0xA5
_POISON = 0xFF
_MOST_HELD_BYTES = 1 << 30
_UNINITIALISED = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
_INITIALISED = {
    *(
        f"{prefix}{name}{suffix}"
        for name in ("zeros", "ones", "full")
        for prefix, suffix in (("", ""), ("", "_like"), ("new_", ""))
    ),
    "clone",
}


@dataclass(frozen=True)
class _Guarded:
    memory: torch.Tensor
    description: str


class RedZones(TorchDispatchMode):
    """Sees allocations made from C++ too, since they pass through torch's dispatcher."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._guarded: list[_Guarded] = []
        self._breaches: list[str] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would spend seconds on importing the compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__ if hasattr(func, "overloadpacket") else ""
        if name not in _UNINITIALISED and name not in _INITIALISED:
            return result
        if func._schema.is_mutable or type(result) is not torch.Tensor or result.layout != torch.strided:
            return result
        if not result.numel() or result.is_meta or result.is_quantized or result.is_pinned():
            return result
        layout, device = Layout.of(result), result.device
        if name in _UNINITIALISED:
            del result
            return self._allocate(layout, device)
        return self._allocate(layout, device).copy_(result)

    def breaches(self) -> list[str]:
        """Call this after the device has finished."""
        self._inspect()
        return self._breaches

    def _allocate(self, layout: Layout, device: torch.device) -> torch.Tensor:
        if sum(len(guarded.memory) for guarded in self._guarded) > _MOST_HELD_BYTES:
            self._inspect()  # let go of temporaries, or a deep model would keep them all
        end = _GUARD_BYTES + layout.span_bytes
        memory = torch.full((end + _GUARD_BYTES,), _CANARY, dtype=torch.uint8, device=device)
        memory[_GUARD_BYTES:end] = _POISON
        self._guarded.append(_Guarded(memory, str(layout)))
        storage = memory.untyped_storage()[_GUARD_BYTES:end]
        return torch.empty(0, dtype=layout.element, device=device).set_(
            storage, 0, layout.shape, layout.strides
        )

    def _inspect(self) -> None:
        for guarded in self._guarded:
            before, after = (
                guarded.memory[:_GUARD_BYTES] != _CANARY,
                guarded.memory[-_GUARD_BYTES:] != _CANARY,
            )
            if not (before | after).any():
                continue
            if after.any():
                reach = f"{int(after.nonzero()[-1]) + 1} bytes past the end"
            else:
                reach = f"{_GUARD_BYTES - int(before.nonzero()[0])} bytes before the start"
            self._breaches.append(f"{reach} of a {guarded.description} tensor")
        self._guarded.clear()
