"""Compares two tensors under the tolerance rule, chunk by chunk to bound memory.

On a shared GPU each result that the host waits for costs a turn of all other processes, so it waits seldom.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

from assay.checks.chunks import Chunk, chunks, split
from assay.checks.tolerance import Tolerance

_MOST_POSITIONS = 1 << 20
_SUMMED_NATIVELY = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_SIGNED_TYPES = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
# Comparing in float64 takes a dozen temporaries of a chunk's size.
_FLOAT64_CHUNK_ELEMENTS = 1 << 22

RowValues = list[torch.Tensor]
"""One number for each row, as one tensor for each chunk."""


@dataclass
class TensorComparison:
    elements: int
    mismatched: int = 0
    non_finite: int = 0
    """Mismatches where the candidate gave NaN or infinity."""
    zeros: int = 0
    """Mismatches where the candidate gave zero."""
    largest_error: float = 0.0
    """Among the mismatches, relative to the larger of the element's magnitude and its row's RMS."""
    positions: list[torch.Tensor] = field(default_factory=list)
    """Of the first million mismatches, in the flattened tensor."""
    worst_position: int = 0
    expected: float = 0.0
    actual: float = 0.0
    allowed: float = 0.0
    zeros_would_pass: bool = True
    most_allowed: RowValues = field(default_factory=list)


@dataclass(frozen=True)
class ChunkComparison:
    chunk: Chunk
    right: torch.Tensor
    want: torch.Tensor
    got: torch.Tensor
    scale: torch.Tensor
    allowed: torch.Tensor


def certainly_close(expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance) -> bool:
    """A quick test that most right answers pass. Whatever passes it also passes `compare`."""
    return which_certainly_close([(expected, actual, tolerance)])[0]


def which_certainly_close(cases: Iterable[tuple[torch.Tensor, torch.Tensor, Tolerance]]) -> list[bool]:
    flags = [_all(_close_chunks(*case), case[0].device) for case in cases]
    return torch.stack(flags).tolist() if flags else []


def _close_chunks(
    expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance
) -> Iterator[torch.Tensor]:
    if expected.dtype.itemsize == 1:
        yield expected.new_zeros((), dtype=torch.bool)
    elif tolerance.elementwise or expected.dtype not in _SUMMED_NATIVELY:
        yield from ((workable(want) == workable(got)).all() for want, got in _paired(expected, actual))
    else:
        yield from (_rows_close(chunk, expected, actual, tolerance) for chunk in chunks(expected.shape))


def close_with_slack(
    expected: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance, slack: RowValues
) -> bool:
    """As `certainly_close` for floats, where each row may be off by a further share of its RMS."""
    pairs = zip(_float64_chunks(expected), slack, strict=True)
    flags = (_rows_close(chunk, expected, actual, tolerance, shares) for chunk, shares in pairs)
    return bool(_all(flags, expected.device))


def _rows_close(
    chunk: Chunk,
    expected: torch.Tensor,
    actual: torch.Tensor,
    tolerance: Tolerance,
    slack: torch.Tensor | None = None,
) -> torch.Tensor:
    want, got = chunk.rows(expected), chunk.rows(actual)
    error = (got - want).abs_().amax(1)
    norm = torch.linalg.vector_norm(want, dim=1, dtype=torch.promote_types(want.dtype, torch.float32))
    # Dividing would hide an overflow of the norm; infinity times zero keeps it as NaN.
    excess: torch.Tensor = norm.mul(0).add_(error).sub_(norm, alpha=tolerance.relative / chunk.row**0.5)
    if slack is not None:
        excess.addcmul_(norm, slack, value=-(chunk.row**-0.5))
    return excess.max() <= tolerance.absolute


def _all(flags: Iterable[torch.Tensor], device: torch.device) -> torch.Tensor:
    first, *others = list(flags) or [torch.ones((), dtype=torch.bool, device=device)]
    return torch.stack([first, *others]).all() if others else first


def all_close(reference: torch.Tensor, actual: torch.Tensor, rtol: float, atol: float) -> bool:
    """`torch.allclose`, chunk by chunk."""
    narrow = reference.is_floating_point() and reference.element_size() == 1
    pairs = _paired(reference, actual)
    is_large = pairs[1:] and reference.dtype is actual.dtype is torch.float32
    if is_large and _all(((got - want).abs_().max() < atol for want, got in pairs), reference.device):
        return True  # with a third of the passes
    flags = (
        torch.isclose(want.float() if narrow else want, got.float() if narrow else got, rtol, atol).all()
        for want, got in pairs
    )
    return bool(_all(flags, reference.device))


def count_further_than(distances: RowValues, expected: torch.Tensor, actual: torch.Tensor) -> int:
    """How many elements with a finite expected value are off by more than their row's distance."""
    wide = torch.promote_types(expected.dtype, torch.float32)
    counts = []
    for chunk, distance in zip(_float64_chunks(expected), distances, strict=True):
        want = chunk.rows(expected).to(wide)
        near = (want - chunk.rows(actual)).abs_() <= distance.to(wide)[:, None]
        counts.append(torch.count_nonzero(want.isfinite() > near))
    return int(sum(counts))


def worst_share(
    truth: torch.Tensor,
    actual: torch.Tensor,
    noise: RowValues | None,
    least_scale: float,
    tolerance: Tolerance,
) -> float:
    """The worst error as a share of what `measure` allows, or just one above 1. It is much faster."""
    wide = torch.promote_types(actual.dtype if actual.element_size() > 1 else torch.float32, torch.float32)
    shares = [torch.zeros((), device=truth.device)]
    for number, chunk in enumerate(_float64_chunks(truth)):
        want, got = chunk.rows(truth).to(wide), chunk.rows(actual).to(wide)
        sizes = want.abs().nan_to_num_(0.0, 0.0, 0.0)
        rms = (
            torch.linalg.vector_norm(sizes, dim=1, keepdim=True).div_(chunk.row**0.5).clamp_(min=least_scale)
        )
        allowed = torch.maximum(sizes, rms).mul_(tolerance.relative).add_(tolerance.absolute)
        if noise is not None:
            allowed += tolerance.noise_factor * noise[number][:, None]
        share = (got - want).abs().div_(allowed).masked_fill_(_identical(want, got), 0)
        shares.append(share.max().nan_to_num(torch.inf).float())
        if number == 1 and torch.stack(shares).max() > 1:
            break
    return float(torch.stack(shares).max())


def compare(truth: torch.Tensor, actual: torch.Tensor, tolerance: Tolerance) -> TensorComparison:
    return summary(measure(truth, actual, tolerance))


def summary(parts: Iterable[ChunkComparison]) -> TensorComparison:
    """Once it has enough positions of mismatches, it waits for the device only at the end."""
    result, located = TensorComparison(elements=0), 0
    zeros_pass, tallies = [], []
    for part in parts:
        zeros_pass.append((part.want.abs() <= part.allowed).all())
        result.most_allowed.append(part.allowed.amax(1))
        result.elements += part.right.numel()
        if located < _MOST_POSITIONS:
            if part.right.all():
                continue
            where = (~part.right).flatten().nonzero()[:_MOST_POSITIONS, 0]
            result.positions.append(where.cpu() + part.chunk.start)
            located += len(where)
        tallies.append(_tally(part))
    result.zeros_would_pass = not zeros_pass or bool(torch.stack(zeros_pass).all())
    if tallies:
        counts, errors, positions, want, got, allowed = map(torch.stack, zip(*tallies, strict=True))
        result.mismatched, result.non_finite, result.zeros = counts.sum(0).tolist()
        worst = int(errors.argmax())
        result.largest_error, result.worst_position = float(errors[worst]), int(positions[worst])
        result.expected, result.actual = want[worst].item(), got[worst].item()
        result.allowed = float(allowed[worst])
    return result


def passes(parts: Iterable[ChunkComparison]) -> bool:
    """Whether `summary` would find no mismatch. It synchronizes only after chunks 1, 2, 4, 8 and so on."""
    unchecked = []
    for number, part in enumerate(parts, 1):
        unchecked.append(part.right.all())
        if number.bit_count() == 1:
            if not torch.stack(unchecked).all():
                return False
            unchecked.clear()
    return not unchecked or bool(torch.stack(unchecked).all())


def measure(
    truth: torch.Tensor,
    actual: torch.Tensor,
    tolerance: Tolerance,
    *,
    reference: torch.Tensor | None = None,
    noise: RowValues | None = None,
    least_scale: float = 0.0,
) -> Iterator[ChunkComparison]:
    """Applies the rule to each chunk. An element equal to the reference's passes, even if it is NaN."""
    for number, chunk in enumerate(_float64_chunks(truth)):
        want, got = _widened(chunk, truth), _widened(chunk, actual)
        scale = _magnitude(want)
        if not tolerance.elementwise:
            scale = torch.maximum(scale, _row_rms(scale).clamp_(min=least_scale)[:, None])
        allowed = tolerance.relative * scale + tolerance.absolute
        if noise is not None:
            allowed += tolerance.noise_factor * noise[number][:, None]
        right = _identical(want, got) | ((got - want).abs() <= allowed)
        if reference is not None and reference is not truth:
            right |= _identical(_widened(chunk, reference), got)
        yield ChunkComparison(chunk, right, want, got, scale, allowed)


def count_chunks(tensor: torch.Tensor) -> int:
    """The length of its `RowValues`."""
    return len(_float64_chunks(tensor))


def row_errors(truth: torch.Tensor, run: torch.Tensor, tolerance: Tolerance) -> RowValues:
    """The worst error in each row of one run of the reference."""
    errors = []
    for chunk in _float64_chunks(truth):
        want = _widened(chunk, truth)
        error = _magnitude(_widened(chunk, run) - want) - tolerance.rounding * _magnitude(want)
        errors.append(error.amax(1).clamp_(min=0))
    return errors


def row_scales(truth: torch.Tensor, least_scale: float = 0.0) -> RowValues:
    return [
        _row_rms(_magnitude(_widened(chunk, truth))).clamp_(min=least_scale)
        for chunk in _float64_chunks(truth)
    ]


def row_maximum(first: RowValues, second: RowValues) -> RowValues:
    return [torch.maximum(*pair) for pair in zip(first, second, strict=True)]


def share_of_rows_above(errors: RowValues, scales: RowValues, limit: float, slack: float) -> float:
    above = sum((error > limit * scale + slack).sum() for error, scale in zip(errors, scales, strict=True))
    return int(above) / max(1, sum(map(len, errors)))


def count_non_finite(tensors: Sequence[torch.Tensor]) -> int:
    floats = [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]
    if math.isfinite(largest_magnitude(floats)):  # the common case, which takes one pass
        return 0
    return int(sum((~workable(part).isfinite()).sum() for tensor in floats for part in split(tensor)))


def largest_magnitude(tensors: Sequence[torch.Tensor]) -> float:
    """NaN if there is one. The two parts of a complex number count apart."""
    ends = []
    for part in (workable(part) for tensor in tensors for part in split(tensor)):
        real = torch.view_as_real(part.resolve_conj()) if part.is_complex() else part
        ends.append(torch.stack(real.aminmax()).double())
    return float(torch.cat(ends).abs().max()) if ends else 0.0


def workable(tensor: torch.Tensor) -> torch.Tensor:
    """Converts to a dtype that all operators support, preserving equality and zeros."""
    if tensor.dtype in _SIGNED_TYPES:
        return tensor.view(_SIGNED_TYPES[tensor.dtype])
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def _paired(first: torch.Tensor, second: torch.Tensor) -> list[tuple[torch.Tensor, torch.Tensor]]:
    return [(first[chunk.index], second[chunk.index]) for chunk in chunks(first.shape)]


def _float64_chunks(tensor: torch.Tensor) -> list[Chunk]:
    return list(chunks(tensor.shape, _FLOAT64_CHUNK_ELEMENTS))


def _widened(chunk: Chunk, tensor: torch.Tensor) -> torch.Tensor:
    """The chunk's rows in 64 bits. Integers stay integers, since float64 would round them."""
    rows = chunk.rows(tensor)
    if rows.is_complex():
        return rows.to(torch.complex128)
    return rows.double() if rows.is_floating_point() else rows.long()


def _magnitude(values: torch.Tensor) -> torch.Tensor:
    """Absolute values, with zero for NaN and infinity so that they do not affect the scale."""
    return values.abs().double().nan_to_num_(0.0, 0.0, 0.0)


def _row_rms(magnitudes: torch.Tensor) -> torch.Tensor:
    largest = magnitudes.amax(1).clamp_(min=1e-300)  # so that the squares stay in range
    return (magnitudes / largest[:, None]).square_().mean(1).sqrt_().mul_(largest)


def _identical(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return (first == second) | (first.isnan() & second.isnan())


def _tally(part: ChunkComparison) -> tuple[torch.Tensor, ...]:
    """The counts of mismatches. Then the worst one's error, position, two values and allowed error."""
    wrong = ~part.right
    kinds = wrong, wrong & ~part.got.isfinite(), wrong & (part.got == 0)
    errors = ((part.got - part.want).abs() / part.scale).nan_to_num_(torch.inf, torch.inf)
    error, worst = errors.masked_fill_(part.right, -1).flatten().max(0)
    values = (each.take(worst) for each in (part.want, part.got, part.allowed))
    return torch.stack([each.count_nonzero() for each in kinds]), error, worst + part.chunk.start, *values
