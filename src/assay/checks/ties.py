"""Lets a candidate break a tie in argmax, top-k or sort either way."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

# The position of `dim` among each function's arguments, and its default.
_SELECTIONS = {
    **dict.fromkeys(("argmax", "argmin", "max", "min"), (1, None)),
    **dict.fromkeys(("sort", "argsort", "median", "cummax", "cummin"), (1, -1)),
    **dict.fromkeys(("topk", "kthvalue"), (2, -1)),
}
_MAY_REPEAT = ("cummax", "cummin")


@dataclass(frozen=True)
class _Selection:
    values: torch.Tensor
    dim: int
    indices: torch.Tensor
    distinct: bool


class SelectionRecorder(TorchFunctionMode):
    """Records, during a run of the reference, the values that its index outputs point into."""

    def __init__(self) -> None:
        super().__init__()
        self._selections: list[_Selection] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = getattr(func, "__name__", "")
        if name in _SELECTIONS and args and not kwargs.get("stable"):  # a stable sort has one right order
            indices = result[1] if isinstance(result, tuple) else result if "arg" in name else None
            position, default = _SELECTIONS[name]
            dim = kwargs.get("dim", kwargs.get("axis", args[position] if len(args) > position else default))
            if indices is not None and args[0].dim():
                values = args[0].detach().flatten() if dim is None else args[0].detach()
                self._selections.append(
                    _Selection(values, (dim or 0) % values.dim(), indices, name not in _MAY_REPEAT)
                )
        return result

    def values_at(
        self, truth: torch.Tensor, actual: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor] | None:
        """What the two index tensors point at, if `truth` came from a selection.

        An index that is out of range, or chosen twice, points at NaN.
        """
        for selection in reversed(self._selections):
            indices = selection.indices.flatten()
            if len(indices) == truth.numel() and (indices == truth.flatten()).all():
                return _pointed_at(selection, truth), _pointed_at(selection, actual)
        return None


def _pointed_at(selection: _Selection, indices: torch.Tensor) -> torch.Tensor:
    shape = list(selection.values.shape)
    length, shape[selection.dim] = shape[selection.dim], -1
    chosen = indices.long().reshape(shape)
    invalid = (chosen < 0) | (chosen >= length)
    if selection.distinct:
        ordered, order = chosen.sort(selection.dim)
        repeated = ordered.diff(dim=selection.dim, prepend=ordered.narrow(selection.dim, 0, 1) - 1) == 0
        invalid |= torch.zeros_like(invalid).scatter_(selection.dim, order, repeated)
    values = selection.values.gather(selection.dim, chosen.clamp(0, length - 1)).double()
    return values.masked_fill_(invalid, torch.nan).reshape(indices.shape)
