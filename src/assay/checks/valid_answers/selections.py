"""Lets a candidate break a tie either way: in argmax, top-k or sort, or between two writes to one place."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from assay.checks.observer import OperatorObserver
from assay.checks.probes import PACKED_WIDTH

# The position of `dim` among each function's arguments, and its default.
_SELECTIONS = {
    **dict.fromkeys(("argmax", "argmin", "max", "min"), (1, None)),
    **dict.fromkeys(("sort", "argsort", "median", "cummax", "cummin"), (1, -1)),
    **dict.fromkeys(("topk", "kthvalue"), (2, -1)),
}
_MAY_REPEAT = ("cummax", "cummin")
# Each counts the writes of the operator that it is named after.
_ADDING_FORMS: dict[str, Any] = {
    "index_put": lambda counts, indices, *_: torch.ops.aten.index_put_(
        counts, indices, counts.new_ones(()), True
    ),
    "scatter": lambda counts, dim, index, source: counts.scatter_add_(
        dim, index, counts.new_ones(index.shape)
    ),
    "index_copy": lambda counts, dim, index, source: counts.index_add_(
        dim, index, counts.new_ones(source.shape)
    ),
    "put": lambda counts, index, *_: counts.put_(index, counts.new_ones(index.shape), True),
}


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

    def chooses_among_packed(self, truth: torch.Tensor) -> bool:
        """Whether `truth` was selected from closely packed values that no arithmetic has rounded."""
        for selection in self._selections:
            values = selection.values
            if truth.numel() == selection.indices.numel() and torch.equal(values, values.float().to(values)):
                low, high = values.abs().aminmax()
                chosen = (
                    _pointed_at(selection, selection.indices)
                    if truth.is_floating_point()
                    else selection.indices
                )
                if high <= low * (1 + 2 * PACKED_WIDTH) and (chosen.flatten() == truth.flatten()).all():
                    return True
        return False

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


class CollidingWrites(OperatorObserver):
    """Notices a scatter that writes twice to one place. Torch leaves open which value stays."""

    found = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name, kind = func.overloadpacket.__name__.strip("_"), func._overloadname
        accumulates = (kwargs or {}).get("accumulate") or (len(args) > 3 and args[3] is True)
        if name in _ADDING_FORMS and kind in ("default", "src") and not accumulates:
            counts = torch.zeros(args[0].shape, device=args[0].device)
            self.found |= bool((_ADDING_FORMS[name](counts, *args[1:]) > 1).any())
        return result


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
