"""Quantised outputs: a code may differ only where the value that was rounded lies near a boundary.

The reference runs twice more, with each value moved down, and then up, just before it is rounded.
Whatever follows the rounding, such as a clamp or a zero point, is thereby taken into account.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from assay.checks import comparison
from assay.checks.chunks import split
from assay.checks.comparison import TensorComparison
from assay.checks.observer import OperatorObserver
from assay.checks.tolerance import Tolerance

_MOST_CODES = 1.5  # a few roundings in bfloat16 add up to one step of an 8-bit code
_NARROW_SHARE = 1 / 4
_MOST_OUTSIDE_NARROW, _LEAST_OUTSIDE_NARROW = 0.05, 8
_MOST_OF_REFERENCE_OUTSIDE = 1e-3

Rerun = Callable[[OperatorObserver], torch.Tensor | None]
_aten = torch.ops.aten


class ShiftedRounding(OperatorObserver):
    def __init__(self, relative: float, most_codes: float) -> None:
        """A negative `relative` moves values down."""
        super().__init__()
        self.rounded_to: set[torch.dtype | None] = set()
        """The float8 types, and None for whole numbers."""
        self._relative, self._most_codes = relative, most_codes

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is _aten.round.default:
            return func(self._shifted(args[0], None)).to(args[0].dtype)
        if func is _aten.round_.default:
            return args[0].copy_(self._shifted(args[0], None).round())
        if func is _aten._to_copy.default:
            args = self._before_cast(args[0], kwargs.get("dtype") or args[0].dtype), *args[1:]
        elif func is _aten.copy_.default and isinstance(args[1], torch.Tensor):
            args = args[0], self._before_cast(args[1], args[0].dtype), *args[2:]
        return func(*args, **kwargs)

    def _before_cast(self, values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        if not (values.is_floating_point() and values.element_size() > 1 and dtype.itemsize == 1):
            return values
        if dtype.is_floating_point:
            return self._shifted(values, dtype)
        return (
            values
            if dtype is torch.bool or torch.equal(values, values.round())
            else self._shifted(values, None)
        )

    def _shifted(self, values: torch.Tensor, float8: torch.dtype | None) -> torch.Tensor:
        if not (values.is_floating_point() and values.numel()):
            return values
        self.rounded_to.add(float8)
        values = values.to(torch.promote_types(values.dtype, torch.float32))
        sizes = values.abs().nan_to_num_(0.0, 0.0, 0.0)
        largest = sizes.max()
        shift = torch.maximum(sizes, sizes.square().mean().sqrt()).mul_(self._relative)
        if float8 is None:
            shift.clamp_(-self._most_codes, self._most_codes)
        # No value leaves the range, or the cast might overflow.
        moved = (values + shift).clamp_(-largest if (values < 0).any() else largest * 0, largest)
        return torch.where(values.isfinite(), moved, values)


@dataclass(frozen=True)
class _Bounds:
    """The reference's own codes count as right too."""

    runs: tuple[torch.Tensor, torch.Tensor]
    dtype: torch.dtype

    def outside(self, codes: torch.Tensor, reference: torch.Tensor | None = None) -> torch.Tensor:
        tensors = (codes, *self.runs, *([] if reference is None else [reference]))
        masks = []
        for parts in zip(*(split(each.view(self.dtype)) for each in tensors), strict=True):
            got, *others = (comparison.workable(part).flatten() for part in parts)
            low, high = torch.stack(others).aminmax(dim=0)
            masks.append(~(((low <= got) & (got <= high)) | (got.isnan() & low.isnan())))
        return torch.cat(masks)


def check_codes(
    reference: torch.Tensor, actual: torch.Tensor, relative: float, rerun: Rerun, *, is_ordinary: bool
) -> TensorComparison | None:
    """The mismatches. None if the output is not quantised, or the bounds do not hold for the reference."""
    most_codes = _MOST_CODES if is_ordinary else torch.inf
    if (narrow := _bounds(reference, _NARROW_SHARE * relative, most_codes, rerun)) is None:
        return None
    wrong = narrow.outside(actual, reference)
    if wrong.any():
        wide = _bounds(reference, relative, most_codes, rerun)
        if wide is None or wide.outside(reference).sum() > _MOST_OF_REFERENCE_OUTSIDE * reference.numel():
            return None
        # Rounding errors seldom come near the tolerance. Truncation does all the time.
        if wrong.sum() <= max(_MOST_OUTSIDE_NARROW * len(wrong), _LEAST_OUTSIDE_NARROW):
            wrong = wide.outside(actual, reference)
    expected, got = (comparison.workable(each.view(narrow.dtype)) for each in (reference, actual))
    return comparison.compare(
        expected, torch.where(wrong.view(expected.shape), got, expected), Tolerance(0, 0)
    )


def _bounds(reference: torch.Tensor, relative: float, most_codes: float, rerun: Rerun) -> _Bounds | None:
    down, up = ShiftedRounding(-relative, most_codes), ShiftedRounding(relative, most_codes)
    if (low := rerun(down)) is None or not down.rounded_to or (high := rerun(up)) is None:
        return None
    if (low.shape, low.dtype) != (reference.shape, reference.dtype) or high.shape != low.shape:
        return None
    # Wide integers may be indices that have nothing to do with the rounding, or that follow from it.
    if reference.element_size() > 1 and not 0 < (high.long() - low.long()).abs().max() <= 2 * _MOST_CODES + 1:
        return None
    only = next(iter(down.rounded_to)) if len(down.rounded_to) == 1 else None
    return _Bounds((low, high), only if only and reference.dtype is torch.uint8 else reference.dtype)
