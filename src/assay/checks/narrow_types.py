"""Runs the reference as a kernel in a narrower type would, by rounding values and keeping their types.

Unlike autocast, this works on code that names its types, and on code that switches autocast off.
"""

from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves, tree_map

from assay.checks.chunks import split
from assay.checks.observer import OperatorObserver
from assay.checks.tolerance import HALF_TYPES
from assay.verdict import Arithmetic

_TF32_BITS = -1 << 13
_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "convolution")
_FUSED_PRODUCTS = ("attention", "_rnn")


class RoundedProducts(OperatorObserver):
    """Rounds the factors of matrix products, as tensor cores need. Sums stay wide."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        super().__init__()
        self._arithmetic = arithmetic

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name in _PRODUCTS or any(part in name for part in _FUSED_PRODUCTS):
            args = tree_map(lambda each: rounded(each, self._arithmetic), args)
        return func(*args, **(kwargs or {}))


class RoundedValues(OperatorObserver):
    """Rounds what each operator reads and what it makes."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        super().__init__()
        self._arithmetic = arithmetic
        self._made: set[StorageWeakRef] = set()
        """These hold rounded values, which spares most of the passes."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func._schema.is_mutable:
            self._made -= _storages([args, kwargs])
        if func.is_view or func._schema.is_mutable or not any(map(torch.is_tensor, tree_leaves(args))):
            return func(*args, **(kwargs or {}))
        result = tree_map(self._rounded, func(*tree_map(self._rounded, args), **(kwargs or {})))
        self._made |= _storages(result)
        return result

    def _rounded(self, value: Any) -> Any:
        return value if _storages(value) & self._made else rounded(value, self._arithmetic)


def _storages(values: object) -> set[StorageWeakRef]:
    tensors = (each for each in tree_leaves(values) if isinstance(each, torch.Tensor))
    return {StorageWeakRef(each.untyped_storage()) for each in tensors if each.layout == torch.strided}


def rounded(value: Any, arithmetic: Arithmetic) -> Any:
    """Whole numbers stay, and none passes its tensor's finite extremes, since they may become indices."""
    is_wide = isinstance(value, torch.Tensor) and value.is_floating_point() and value.element_size() > 1
    if not is_wide or value.layout != torch.strided or not value.numel():
        return value
    if arithmetic == "tf32":  # cut off, as Triton does, which errs more than rounding
        is_fine = value.element_size() > 2
        return (
            (value.float().view(torch.int32) & _TF32_BITS).view(torch.float32).to(value.dtype)
            if is_fine
            else value
        )
    if arithmetic == "fp8":  # scaled by a power of two, so that values which came from float8 stay
        largest = value.abs().nan_to_num(0.0, 0.0, 0.0).max().float().clamp(min=1e-30)
        scale = (largest / torch.finfo(torch.float8_e4m3fn).max).log2().ceil().exp2()
        return ((value.float() / scale).to(torch.float8_e4m3fn).float() * scale).to(value.dtype)
    if value.dtype is (dtype := HALF_TYPES[arithmetic]):
        return value
    result = torch.empty_like(value)
    for source, destination in zip(split(value), split(result), strict=True):
        narrow = source.to(dtype).to(source.dtype)
        kept = torch.where(source == source.round(), source, narrow.clamp(*source.nan_to_num().aminmax()))
        torch.where(narrow.isfinite(), kept, narrow, out=destination)
    return result
