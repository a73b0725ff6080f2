"""Makes a native function do nothing of its own, while the ATen operators that it calls still work.

The function cannot be skipped, since it may allocate the result, or only wrap ATen. So it runs, but
every tensor holds zeros whenever it looks, and what it writes into one is undone.
"""

import ctypes
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from assay.checks.observer import OperatorObserver
from assay.checks.red_zones import UNINITIALISED
from assay.memory.layout import NAN_BYTE
from assay.own_kernels.native_calls import is_torchs

_MOST_COPIED_BYTES = 2 << 30
_CONSTANT_BYTES = 64  # torch::tensor({1, 2}) writes its values itself

Storages = dict[int, torch.UntypedStorage]


class HiddenTensors(OperatorObserver):
    def __init__(self, tensors: Iterable[torch.Tensor]) -> None:
        """It also hides the tensors that any operator is given or returns."""
        super().__init__()
        self.was_written = False
        self.gave_up = False
        """Some calls saw the true values, since to hide them would have taken too long."""
        self._known = weakref.WeakValueDictionary(_storages(list(tensors)))
        self._hidden: dict[int, tuple[torch.UntypedStorage, bytes, int]] | None = None
        self._copied_bytes = 0

    @contextmanager
    def hiding(self, _: str) -> Iterator[None]:
        storages = dict(self._known)
        too_large = (
            self._copied_bytes + sum(each.nbytes() for each in storages.values()) > 2 * _MOST_COPIED_BYTES
        )
        self.gave_up |= too_large or self._copied_bytes > _MOST_COPIED_BYTES
        if self.gave_up or self._hidden is not None:
            yield
            return
        self._hidden = {}
        self._hide(storages, 0)
        try:
            yield
        finally:
            self._reveal(list(self._hidden))
            self._hidden = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        operands = _storages([args, kwargs])
        if not is_torchs(name := func._schema.name):  # the candidate's own, whose operators must be seen too
            with self:
                return func.redispatch(
                    torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), *args, **kwargs or {}
                )
        if self._hidden is None:
            result = func(*args, **kwargs or {})
            self._known.update(operands | _storages(result))
            return result
        revealed = self._reveal([key for key in operands if key in self._hidden])
        try:
            result = func(*args, **kwargs or {})
        finally:
            self._hide(revealed, 0)
        made = {key: each for key, each in _storages(result).items() if key not in operands}
        self._known.update(made)
        if name.removeprefix("aten::") in UNINITIALISED:
            self._hide({key: each for key, each in made.items() if each.nbytes() > _CONSTANT_BYTES}, NAN_BYTE)
        else:
            self._hide(made, 0)
        return result

    def _hide(self, storages: Storages, fill: int) -> None:
        assert self._hidden is not None
        for key, each in storages.items():  # all are saved first, since two may overlap
            self._hidden[key] = each, bytes(_memory(each)), fill
            self._copied_bytes += each.nbytes()
        for each in storages.values():
            ctypes.memset(each.data_ptr(), fill, each.nbytes())

    def _reveal(self, keys: list[int]) -> Storages:
        assert self._hidden is not None
        entries = {key: self._hidden.pop(key) for key in keys}
        for each, saved, fill in entries.values():
            self.was_written = self.was_written or bytes(_memory(each)) != bytes([fill]) * len(saved)
        for each, saved, _ in entries.values():
            ctypes.memmove(each.data_ptr(), saved, min(len(saved), each.nbytes()))
        return {key: entry[0] for key, entry in entries.items()}


def _memory(storage: torch.UntypedStorage) -> "ctypes.Array[ctypes.c_char]":
    return (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())


def _storages(values: object) -> Storages:
    tensors = (each for each in tree_leaves(values) if type(each) in (torch.Tensor, torch.nn.Parameter))
    storages = (each.untyped_storage() for each in tensors if each.is_cpu and each.layout == torch.strided)
    return {each._cdata: each for each in storages if each.nbytes()}
