"""Records what a reference selects with top-k, sort, argmax or max pooling, and makes it select otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from assay.checks import comparison
from assay.checks.observer import OperatorObserver
from assay.checks.probes import PACKED_WIDTH
from assay.checks.tolerance import Tolerance

BY_ORDER = (
    "topk",
    "sort",
    "argsort",
    "argmax",
    "argmin",
    "max",
    "min",
    "kthvalue",
    "median",
    "cummax",
    "cummin",
)
_POOLS = {
    f"{kind}{axes}d{ending}": axes
    for axes in (2, 3)
    for kind, ending in (("max_pool", "_with_indices"), ("adaptive_max_pool", ""))
}
_DISTINCT = ("topk", "sort", "argsort")


@dataclass(frozen=True)
class Selection:
    """In `values` and `chosen`, each row is one selection."""

    func: Any
    arguments: Mapping[str, Any]
    values: torch.Tensor
    indices: torch.Tensor
    """As the operator gave them."""

    @classmethod
    def of(cls, func: Any, args: Any, kwargs: Any, result: Any) -> "Selection | None":
        name = func.overloadpacket.__name__
        gives_indices = isinstance(result, tuple) or name.startswith("arg")
        if not ((name in BY_ORDER or name in _POOLS) and gives_indices and args[0].dim() and args[0].numel()):
            return None
        schema = func._schema.arguments
        arguments = (
            {each.name: each.default_value for each in schema}
            | dict(zip((each.name for each in schema), args, strict=False))
            | kwargs
        )
        source, indices = arguments["self"], result[1] if isinstance(result, tuple) else result
        if arguments.get("stable") or not indices.numel():  # a stable sort has one right order
            return None
        if name in _POOLS:
            values = source.flatten(-_POOLS[name])
        else:
            values = source.flatten() if arguments["dim"] is None else source.movedim(arguments["dim"], -1)
        return cls(func, arguments, values.reshape(-1, values.shape[-1]).clone(), indices.clone())

    @property
    def name(self) -> str:
        return str(self.func.overloadpacket.__name__)

    @property
    def has_free_order(self) -> bool:
        return self.name == "topk" and not self.arguments["sorted"]

    @property
    def chosen(self) -> torch.Tensor:
        return self.to_rows(self.indices)

    def to_rows(self, tensor: torch.Tensor) -> torch.Tensor:
        """For a tensor with as many elements as the indices."""
        return tensor.reshape(self.indices.shape).movedim(self._axis, -1).reshape(len(self.values), -1)

    def from_rows(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.reshape(self.indices.movedim(self._axis, -1).shape).movedim(-1, self._axis).contiguous()

    def ranked(self, group: int) -> torch.Tensor:
        """For a top-k: the best k, the next k, and so on. Where too few are left, the best come again."""
        order = self.values.argsort(dim=1, descending=self.arguments["largest"], stable=True)
        count = self.chosen.shape[1]
        return order[:, (group * count + torch.arange(count, device=order.device)) % order.shape[1]]

    def is_valid(self, rows: torch.Tensor, ties: Tolerance, *, any_order: bool) -> torch.Tensor:
        """For each index of another choice. In any order, only whole rows are."""
        inside = rows.clamp(0, self.values.shape[1] - 1)
        valid = (rows == inside) & self._is_in_reach(inside)
        if self.name in _DISTINCT:
            ordered, order = rows.sort(dim=1, stable=True)
            is_first = ordered.diff(dim=1, prepend=ordered[:, :1] - 1) != 0
            valid &= torch.empty_like(valid).scatter_(1, order, is_first)
        want, got = (self.values.gather(1, each).double() for each in (self.chosen, inside))
        if any_order := any_order and self.name == "topk":
            want, got = want.sort(1).values, got.sort(1).values
        width = ties if self.values.is_floating_point() else Tolerance(0, 0)
        valid &= torch.cat([part.right.flatten() for part in comparison.measure(want, got, width)]).view_as(
            valid
        )
        return valid.all(1, keepdim=True).expand_as(valid) if any_order else valid

    def holds_packed(self, truth: torch.Tensor) -> bool:
        """Whether `truth` was selected from closely packed values that no arithmetic has rounded."""
        values = self.values
        if truth.numel() != self.indices.numel() or not torch.equal(values, values.float().to(values)):
            return False
        low, high = values.abs().aminmax()
        chosen = values.gather(1, self.chosen) if truth.is_floating_point() else self.chosen
        return bool(high <= low * (1 + 2 * PACKED_WIDTH) and (chosen == self.to_rows(truth)).all())

    @property
    def _axis(self) -> int:
        has_axis = self.name not in _POOLS and self.indices.dim() == self.arguments["self"].dim()
        return int(self.arguments["dim"] or 0) if has_axis else -1

    def _is_in_reach(self, rows: torch.Tensor) -> torch.Tensor:
        """Of a pooling window, or of a running maximum."""
        valid = torch.ones_like(rows, dtype=torch.bool)
        if self.name.startswith("cum"):
            return rows <= torch.arange(rows.shape[1], device=rows.device)
        sizes = self.arguments["self"].shape[-_POOLS[self.name] :] if self.name in _POOLS else ()
        steps = self.arguments.get("dilation", 1)
        steps = [steps] if isinstance(steps, int) else steps
        grids = (
            torch.meshgrid(*(torch.arange(n, device=rows.device) for n in sizes), indexing="ij")
            if sizes
            else ()
        )
        for axis, grid in enumerate(grids):
            # Pooling the coordinates themselves gives each window's ends.
            last, first = (
                sign * self.func(**{**self.arguments, "self": sign * grid[None].double()})[0].flatten().long()
                for sign in (1, -1)
            )
            at = grid.flatten()[rows]
            valid &= (first <= at) & (at <= last) & ((at - first) % steps[axis % len(steps)] == 0)
        return valid


class Selections(OperatorObserver):
    def __init__(self, choices: Mapping[int, torch.Tensor] | None = None) -> None:
        """`choices` replace the rows of indices of the selections with these numbers."""
        super().__init__()
        self._choices = choices or {}
        self.recorded: list[Selection] = []

    def __enter__(self) -> Any:
        self.recorded = []
        return super().__enter__()  # type: ignore[no-untyped-call]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if (selection := Selection.of(func, args, kwargs or {}, result)) is None:
            return result
        rows = self._choices.get(len(self.recorded))
        self.recorded.append(selection)
        if rows is not None and rows.shape == selection.chosen.shape:
            *values, indices = result if isinstance(result, tuple) else (result,)
            indices.copy_(selection.from_rows(rows))
            for each in values:
                each.copy_(selection.from_rows(selection.values.gather(1, rows)))
        return result
