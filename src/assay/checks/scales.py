"""Finds the elements of an output whose errors would hide beside much larger ones in their row.

The larger ones are a mask's sentinel, or whole columns of another scale, such as coordinates beside scores.
"""

import math
from dataclasses import dataclass, replace

import torch

from assay.checks.chunks import LEAST_ROW, split, spread
from assay.checks.comparison import largest_magnitude
from assay.checks.tolerance import Tolerance

_LEAST_GAP_OCTAVES = 3
_LEAST_SENTINEL = 1e3
_LEAST_COLUMN = 4
_RARE_SHARE = 0.01
_OCTAVES = 1100  # on either side of 1, in float64
_LEAST_SAMPLED, _SAMPLE_ELEMENTS = 1 << 24, 1 << 21
_FLOOR = 1 / 64
_FINE_NOISE_FACTOR = 32


@dataclass(frozen=True)
class SmallElements:
    mask: torch.Tensor
    large_scale: float

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        """In one row."""
        return torch.cat([part[mask] for part, mask in zip(split(tensor), split(self.mask), strict=True)])

    def positions(self) -> torch.Tensor:
        return self.mask.flatten().nonzero()[:, 0].cpu()

    def tolerance(self, usual: Tolerance, values: torch.Tensor) -> Tolerance:
        """They may be small by cancellation, or as a function's tail, and then have fewer right digits."""
        squares, count = float(_finite(values).double().square().sum()), int(values.count_nonzero())
        among_zeros = math.sqrt(squares / max(count, 1)) - math.sqrt(squares / len(values))
        floor = usual.relative * (_FLOOR * min(self.large_scale, 1.0) + among_zeros)
        factor = usual.noise_factor if usual.rounding else _FINE_NOISE_FACTOR
        return replace(usual, absolute=usual.absolute + floor, noise_factor=factor)


def small_elements(output: torch.Tensor, tolerance: Tolerance) -> SmallElements | None:
    if not (output.is_floating_point() and output.element_size() > 1 and output.numel() > 1):
        return None
    # A coarse type's tolerance swallows a smaller column.
    below = _below_a_gap(output) if _may_have_a_gap(output) else None
    return below or _small_columns(output, 8 if tolerance.relative > 1e-3 else 64)


def _may_have_a_gap(output: torch.Tensor) -> bool:
    """Without a sentinel, a gap counts only above common values. A sample and the largest show those."""
    if output.numel() <= _LEAST_SAMPLED or not (largest := largest_magnitude([output])) < _LEAST_SENTINEL:
        return True
    sample = output.take(spread(_SAMPLE_ELEMENTS, output.numel(), output.device))
    is_sparse = 2 * sample.count_nonzero() < _RARE_SHARE * _SAMPLE_ELEMENTS
    return bool(is_sparse or _below_a_gap(torch.cat([sample, sample.new_full([1], largest)])))


def _below_a_gap(output: torch.Tensor) -> SmallElements | None:
    """Those under the highest range of magnitudes in which there is no element."""
    counts = torch.zeros(2 * _OCTAVES, dtype=torch.int64, device=output.device)
    for part in map(_finite, split(output)):
        octaves = torch.frexp(part).exponent.add_(_OCTAVES).masked_fill_(part == 0, 0)
        counts += torch.histc(octaves.float(), len(counts), 0, len(counts)).long()
    counts = counts.cpu()
    used = counts[1:].nonzero()[:, 0].add_(1).tolist()
    if len(used) == 1 and counts[0] and 2.0 ** (used[0] - _OCTAVES) > _LEAST_SENTINEL:
        used.insert(0, 0)  # an additive mask has nothing but zeros beside its sentinel
    for above, below in zip(used[:0:-1], used[-2::-1], strict=True):
        is_large = 2.0 ** (above - _OCTAVES - 1) >= _LEAST_SENTINEL
        # Any distribution has gaps among its few smallest values.
        is_common = counts[1 : below + 1].sum() >= max(_RARE_SHARE * int(counts[1:].sum()), _LEAST_COLUMN)
        if above - below > _LEAST_GAP_OCTAVES and (is_common or is_large):
            return SmallElements(
                output.abs() < 2.0 ** (above - _OCTAVES - 1), 2.0 ** (used[-1] - _OCTAVES - 1)
            )
    return None


def _small_columns(output: torch.Tensor, ratio: int) -> SmallElements | None:
    """Along the axes that make up a row. Elsewhere each row has its own scale already."""
    row = 1
    for axis in reversed(range(output.dim())):
        size = output.shape[axis]
        if size > 1 and output.numel() >= _LEAST_COLUMN * size:
            columns = _column_rms(output, axis)
            overall = float(columns.square().mean().sqrt())
            is_small = columns < overall / ratio
            if (columns[is_small] > 0).any():
                shape = [size if each == axis else 1 for each in range(output.dim())]
                return SmallElements(is_small.view(shape).expand(output.shape), overall)
        if (row := row * size) >= LEAST_ROW:
            break
    return None


def _column_rms(output: torch.Tensor, axis: int) -> torch.Tensor:
    moved = output.movedim(axis, -1)
    if moved.shape[-1] > len(next(split(moved)).flatten()):  # a single row is longer than a chunk
        return torch.ones(moved.shape[-1], device=output.device)
    sums = sum(
        _finite(part).reshape(-1, moved.shape[-1]).square_().sum(0, dtype=torch.float64)
        for part in split(moved)
    )
    return torch.as_tensor(sums / (output.numel() // moved.shape[-1])).sqrt()


def _finite(values: torch.Tensor) -> torch.Tensor:
    return values.to(torch.promote_types(values.dtype, torch.float32)).nan_to_num(0.0, 0.0, 0.0)
