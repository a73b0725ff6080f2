"""Finds out whether a reference multiplies its inputs with each other, so that their scales compound."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from assay.checks.observer import OperatorObserver

# Their result is about as large as their largest operand.
_ADDITIVE = {
    *("add", "sub", "rsub", "cat", "stack", "maximum", "minimum", "fmax", "fmin", "where", "clamp", "copy"),
    *("index_put", "index_add", "index_copy", "scatter", "scatter_add", "scatter_reduce", "masked_scatter"),
    *("hypot", "atan2", "logaddexp", "mse_loss", "smooth_l1_loss", "huber_loss", "complex"),
}


class MultipliedInputs(OperatorObserver):
    """An input is any float tensor that no operator has made, and that is no parameter."""

    found = False

    def __enter__(self) -> Any:
        self._origins: dict[int, frozenset[int]] = {}
        return super().__enter__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        origins = [each for tensor in _floats([args, kwargs]) if (each := self._origin(tensor))]
        joined = frozenset[int]().union(*origins)
        is_additive = func.overloadpacket.__name__.strip("_") in _ADDITIVE
        self.found |= len(set(origins)) > 1 and not is_additive
        for tensor in () if func.is_view else _floats(result):
            self._origins[_key(tensor)] = joined
        if func.is_view:  # which no longer shows that it is a parameter
            self._origins.update({_key(tensor): joined for tensor in _floats(args[:1])})
        return result

    def _origin(self, tensor: torch.Tensor) -> frozenset[int]:
        is_input = tensor.numel() > 1 and not isinstance(tensor, torch.nn.Parameter)
        return self._origins.get(_key(tensor), frozenset([_key(tensor)] * is_input))


def _floats(values: object) -> list[torch.Tensor]:
    tensors = (each for each in tree_leaves(values) if isinstance(each, torch.Tensor))
    return [
        each for each in tensors if each.layout == torch.strided and each.dtype.to_real().is_floating_point
    ]


def _key(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)
