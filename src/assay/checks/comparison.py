"""Compares two tensors piece by piece, under the tolerance rule."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from assay.checks.pieces import Piece, pieces
from assay.checks.tolerance import NOISE_FACTOR, Tolerance

_MOST_POSITIONS = 1 << 20
_SUMMED_NATIVELY = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_SIGNED_TWIN = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
# Measuring in float64 takes a dozen temporaries of a piece's size.
_EXACT_PIECE_ELEMENTS = 1 << 22

RowValues = list[torch.Tensor]
"""One number for each row, piece by piece."""


@dataclass
class Comparison:
    elements: int
    mismatched: int = 0
    non_finite: int = 0
    """Mismatches where the candidate gave NaN or infinity."""
    zeros: int = 0
    """Mismatches where the candidate gave zero."""
    largest_error: float = 0.0
    """Among the mismatches, as a share of the scale."""
    positions: list[torch.Tensor] = field(default_factory=list)
    """Of the first million mismatches, in the flattened tensor."""
    worst_position: int = 0
    expected: float = 0.0
    actual: float = 0.0
    allowed: float = 0.0
    zeros_would_pass: bool = True
    most_allowed: RowValues = field(default_factory=list)


@dataclass(frozen=True)
class Measured:
    piece: Piece
    right: torch.Tensor
    want: torch.Tensor
    got: torch.Tensor
    scale: torch.Tensor
    allowed: torch.Tensor


def certainly_close(expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance) -> bool:
    """A quick test that most right answers pass. Whatever passes it also passes `compare`."""
    if tolerance.elementwise or expected.dtype not in _SUMMED_NATIVELY:
        return expected.dtype.itemsize > 1 and all(torch.equal(*pair) for pair in _paired(expected, actual))
    wide = torch.promote_types(expected.dtype, torch.float32)
    excess = []
    for piece in pieces(expected.shape):
        want, got = piece.rows(expected), piece.rows(actual)
        error = (got - want).abs_().amax(1)
        norm = torch.linalg.vector_norm(want, dim=1, dtype=wide)
        # Dividing would hide an overflow of the norm; infinity times zero keeps it as NaN.
        excess.append(norm.mul(0).add_(error).sub_(norm, alpha=tolerance.relative / piece.row**0.5).max())
    return not excess or bool((torch.stack(excess).max() if excess[1:] else excess[0]) <= tolerance.absolute)


def all_close(reference: torch.Tensor, actual: torch.Tensor, tolerance: float) -> bool:
    """`torch.allclose` with one number for both tolerances, in pieces."""
    narrow = reference.is_floating_point() and reference.element_size() == 1
    return all(
        torch.allclose(want.float() if narrow else want, got.float() if narrow else got, tolerance, tolerance)
        for want, got in _paired(reference, actual)
    )


def count_further_than(distances: RowValues, expected: torch.Tensor, actual: torch.Tensor) -> int:
    """Among the elements that should be finite."""
    wide = torch.promote_types(expected.dtype, torch.float32)
    counts = []
    for piece, distance in zip(_exact_pieces(expected), distances, strict=True):
        want = piece.rows(expected).to(wide)
        near = (want - piece.rows(actual)).abs_() <= distance.to(wide)[:, None]
        counts.append(torch.count_nonzero(want.isfinite() > near))
    return int(sum(counts))


def compare(truth: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance) -> Comparison:
    return summary(measure(truth, actual, tolerance))


def summary(parts: Iterable[Measured]) -> Comparison:
    result = Comparison(elements=0)
    for part in parts:
        zeros_pass, all_right = torch.stack(
            [(part.want.abs() <= part.allowed).all(), part.right.all()]
        ).tolist()
        result.most_allowed.append(part.allowed.amax(1))
        result.elements += part.right.numel()
        result.zeros_would_pass &= bool(zeros_pass)
        if not all_right:
            _record(result, part)
    return result


def passes(parts: Iterable[Measured]) -> bool:
    """Whether `summary` would find no mismatch. It stops soon after one, and rarely waits."""
    unread = []
    for number, part in enumerate(parts, 1):
        unread.append(part.right.all())
        if number.bit_count() == 1:
            if not torch.stack(unread).all():
                return False
            unread.clear()
    return not unread or bool(torch.stack(unread).all())


def measure(
    truth: torch.Tensor,
    actual: torch.Tensor,
    tolerance: Tolerance,
    *,
    reference: torch.Tensor | None = None,
    noise: RowValues | None = None,
    least_scale: float = 0.0,
) -> Iterator[Measured]:
    """An element that equals the reference's is right too, be it infinite or NaN."""
    for number, piece in enumerate(_exact_pieces(truth)):
        want, got = _widened(piece, truth), _widened(piece, actual)
        scale = _magnitude(want)
        if not tolerance.elementwise:
            scale = torch.maximum(scale, _row_rms(scale).clamp_(min=least_scale)[:, None])
        allowed = tolerance.relative * scale + tolerance.absolute
        if noise is not None:
            allowed += NOISE_FACTOR * noise[number][:, None]
        right = _identical(want, got) | ((got - want).abs() <= allowed)
        if reference is not None and reference is not truth:
            right |= _identical(_widened(piece, reference), got)
        yield Measured(piece, right, want, got, scale, allowed)


def row_errors(truth: torch.Tensor, run: torch.Tensor, tolerance: Tolerance) -> RowValues:
    """The worst error in each row of one run of the reference."""
    errors = []
    for piece in _exact_pieces(truth):
        want = _widened(piece, truth)
        error = _magnitude(_widened(piece, run) - want) - tolerance.rounding * _magnitude(want)
        errors.append(error.amax(1).clamp_(min=0))
    return errors


def row_scales(truth: torch.Tensor, least_scale: float = 0.0) -> RowValues:
    return [
        _row_rms(_magnitude(_widened(piece, truth))).clamp_(min=least_scale) for piece in _exact_pieces(truth)
    ]


def row_maximum(first: RowValues, second: RowValues) -> RowValues:
    return [torch.maximum(*pair) for pair in zip(first, second, strict=True)]


def share_of_rows_above(errors: RowValues, scales: RowValues, limit: float, slack: float) -> float:
    above = sum((error > limit * scale + slack).sum() for error, scale in zip(errors, scales, strict=True))
    return int(above) / max(1, sum(map(len, errors)))


def count_non_finite(tensors: Sequence[torch.Tensor]) -> int:
    floats = [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
    # A finite sum is the common case, and takes one pass.
    doubtful = [tensor for tensor in floats if tensor.element_size() < 4 or not tensor.sum().isfinite()]
    parts = (tensor[piece.index] for tensor in doubtful for piece in pieces(tensor.shape))
    return sum(
        int((~(part.float() if part.element_size() == 1 else part).isfinite()).sum()) for part in parts
    )


def all_zero(tensors: Sequence[torch.Tensor]) -> bool:
    parts = (tensor[piece.index] for tensor in tensors for piece in pieces(tensor.shape))
    return not any(workable(part).any() for part in parts)


def workable(tensor: torch.Tensor) -> torch.Tensor:
    """In a type that every operator knows, with the same elements equal and the same ones zero."""
    if tensor.dtype in _SIGNED_TWIN:
        return tensor.view(_SIGNED_TWIN[tensor.dtype])
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def _paired(first: torch.Tensor, second: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
    return [(first[piece.index], second[piece.index]) for piece in pieces(first.shape)]


def _exact_pieces(tensor: torch.Tensor) -> list[Piece]:
    return list(pieces(tensor.shape, _EXACT_PIECE_ELEMENTS))


def _widened(piece: Piece, tensor: torch.Tensor) -> torch.Tensor:
    """Integers stay integers, which float64 would round."""
    rows = piece.rows(tensor)
    if rows.is_complex():
        return rows.to(torch.complex128)
    return rows.double() if rows.is_floating_point() else rows.long()


def _magnitude(values: torch.Tensor) -> torch.Tensor:
    """What is not finite sets no scale."""
    return values.abs().double().nan_to_num_(0.0, 0.0, 0.0)


def _row_rms(magnitudes: torch.Tensor) -> torch.Tensor:
    largest = magnitudes.amax(1).clamp_(min=1e-300)  # so that the squares stay in range
    return (magnitudes / largest[:, None]).square_().mean(1).sqrt_().mul_(largest)


def _identical(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return (first == second) | (first.isnan() & second.isnan())


def _record(result: Comparison, part: Measured) -> None:
    piece, where = part.piece, (~part.right).flatten().nonzero()[:, 0]
    want, got, scale, allowed = (
        values.flatten()[where] for values in (part.want, part.got, part.scale, part.allowed)
    )
    errors = ((got - want).abs() / scale).nan_to_num_(torch.inf, torch.inf)
    worst = int(errors.argmax())
    if not result.mismatched or errors[worst] > result.largest_error:
        result.largest_error = float(errors[worst])
        result.worst_position = piece.start + int(where[worst])
        result.expected, result.actual = want[worst].item(), got[worst].item()
        result.allowed = float(allowed[worst])
    if result.mismatched < _MOST_POSITIONS:
        result.positions.append(where[:_MOST_POSITIONS].cpu() + piece.start)
    result.mismatched += len(where)
    result.non_finite += int((~got.isfinite()).sum())
    result.zeros += int((got == 0).sum())
