"""Tells a kernel's author what kind of mismatch it is, and where to look."""

from collections.abc import Sequence
from typing import Literal

import torch

from assay.checks.comparison import TensorComparison
from assay.checks.probes import Probe
from assay.verdict import Evidence

_SMALL_ERROR = 0.05
_WIDESPREAD = 0.5
_LONGEST_TAIL = 0.25


def explain(
    comparison: TensorComparison, shape: Sequence[int], *, output: str, probe: Probe, call: int
) -> Evidence:
    return Evidence(
        kind=_kind(comparison, probe),
        probe=probe.id,
        call=call,
        output=output,
        index=tuple(int(part) for part in _coordinates(torch.tensor(comparison.worst_position), shape)),
        expected=_number(comparison.expected),
        actual=_number(comparison.actual),
        allowed_error=f"{comparison.allowed:.2g}",
        mismatched=comparison.mismatched,
        elements=comparison.elements,
        pattern=_pattern(comparison, shape),
    )


def summarise(evidence: Evidence, inputs: str) -> str:
    place = _place(evidence.output, evidence.index)
    margin = f" ± {evidence.allowed_error}" if float(evidence.allowed_error) else ""
    return (
        f"{evidence.kind.capitalize()} on {inputs}: {place} is {evidence.actual}, "
        f"expected {evidence.expected}{margin}. {evidence.pattern}"
    )


def briefly(output: str, expected: torch.Tensor, actual: torch.Tensor, least: int, inputs: str) -> str:
    """For float outputs that are known to be wrong, without a full comparison."""
    distances = (expected - actual).abs_().nan_to_num_(torch.inf).masked_fill_(~expected.isfinite(), 0)
    index = tuple(map(int, _coordinates(distances.argmax().cpu(), expected.shape)))
    got, want = (_number(float(each[index])) for each in (actual, expected))
    return (
        f"Wrong on {inputs}: {_place(output, index)} is {got}, expected {want}. "
        f"Of {expected.numel():,} elements, {least:,} or more differ."
    )


def _place(output: str, index: Sequence[int] | None) -> str:
    return output + (f"[{', '.join(map(str, index))}]" if index else "")


def _kind(comparison: TensorComparison, probe: Probe) -> Literal["imprecise", "fragile", "wrong"]:
    # A single mismatch is a logic error, unless it only just exceeds the tolerance.
    just_over = abs(comparison.actual - comparison.expected) <= 2 * comparison.allowed
    small = comparison.largest_error <= _SMALL_ERROR and comparison.allowed
    if small and (comparison.mismatched > 1 or just_over):
        return "imprecise"
    extreme = probe.least_tolerance > 0  # such probes run only after the ordinary ones have passed
    overflowed = (
        comparison.non_finite + comparison.zeros >= comparison.mismatched / 2 and comparison.non_finite
    )
    return "fragile" if extreme and overflowed else "wrong"


def _pattern(comparison: TensorComparison, shape: Sequence[int]) -> str:
    count, total = comparison.mismatched, comparison.elements
    if count == 1:
        return "It is the only element that differs." if total > 1 else ""
    sentences = [
        f"All {total:,} elements differ" if count == total else f"{count:,} of {total:,} elements differ"
    ]
    positions = torch.cat(comparison.positions)
    if len(positions) == count and count < total and (place := _region(positions, shape, total)):
        sentences[0] += f", all in {place}"
    if comparison.non_finite == count:
        sentences.append("They are NaN or infinite")
    elif comparison.zeros == count:
        sentences.append("They are zero")
    elif comparison.largest_error <= _SMALL_ERROR:
        extent = "everywhere " if count >= _WIDESPREAD * total else ""
        sentences.append(
            f"They are off {extent}by a little: at most {comparison.largest_error:.1e} of the scale"
        )
    return ". ".join(sentences) + "."


def _region(positions: torch.Tensor, shape: Sequence[int], total: int) -> str:
    if len(positions) == total - int(positions[0]) and len(positions) % shape[-1]:
        return f"the last {len(positions):,} elements"
    names = {len(shape) - 1: "column", len(shape) - 2: "row"}
    parts = [
        _range_in_words(along, shape[axis], names.get(axis, f"slice of axis {axis}"))
        for axis, along in enumerate(_coordinates(positions, shape))
    ]
    return " and ".join(filter(None, parts))


def _range_in_words(indices: torch.Tensor, size: int, name: str) -> str:
    first, last = int(indices.min()), int(indices.max())
    count = last - first + 1
    if count == size or (count > 1 and count > _LONGEST_TAIL * size):
        return ""
    if count == 1:
        return f"the last {name}" if last == size - 1 else f"{name} {first}"
    plural = name.replace("slice", "slices") if "slice" in name else f"{name}s"
    return f"the last {count} {plural}" if last == size - 1 else f"{plural} {first} to {last}"


def _coordinates(positions: torch.Tensor, shape: Sequence[int]) -> list[torch.Tensor]:
    """As torch.unravel_index, which imports sympy on its first call."""
    coordinates = []
    for size in reversed(shape):
        coordinates.append(positions % size)
        positions = positions // size
    return coordinates[::-1]


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.7g}"
