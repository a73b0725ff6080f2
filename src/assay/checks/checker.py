"""Decides whether one call's outputs are right. The dearer steps run only when the cheaper ones object."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import torch

from assay.checks import comparison
from assay.checks.comparison import Comparison, RowValues, compare, row_errors, row_maximum
from assay.checks.pieces import LEAST_ROW
from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.checks.ties import SelectionRecorder
from assay.checks.tolerance import Tolerance, Tolerances

Outputs = Mapping[str, torch.Tensor]

_NUDGED_RUNS = 2
# A step function after a sum flips in a few places for any rounding, and two nudges may miss those.
_NUDGES_FOR_RARE_FLIPS = (1, 2, 2, 4, 4, 8)
_RARE = 0.02
_MOST_NOISY_ROWS = 0.1
_SCALE_DRAWS = 4
_TF32_ERROR = 0.03
_TIE_WIDTH = 0.1
"""Values count as tied within this share of the tolerance."""


class Reruns(Protocol):
    """The reference, run again by the referee on the inputs of the call being checked."""

    def in_float64(self) -> Outputs | None:
        """None where it cannot run."""

    def perturbed(self, amount: float, attempt: int) -> Outputs | None: ...

    def on_other_sample(self, attempt: int) -> Outputs | None: ...


class Decision(Enum):
    RIGHT = "right"
    UNDECIDED = "undecided"
    """On these inputs the reference's own error is too large to tell."""


@dataclass(frozen=True)
class Allowance:
    """How far from the reference's output a result on certain inputs may be, at the very most."""

    output: str
    distances: RowValues
    is_final: bool
    """Otherwise further nudges may widen it, for a result with few mismatches."""

    def rules_out(self, expected: Outputs, actual: Outputs) -> bool:
        """If so, `check` would find a mismatch, only much more slowly."""
        want = expected[self.output]
        excusable = 0 if self.is_final else _RARE * want.numel()
        return comparison.count_further_than(self.distances, want, actual[self.output]) > excusable


@dataclass(frozen=True)
class Mismatch:
    output: str
    comparison: Comparison
    allowance: Allowance | None = None


@dataclass
class _Doubt:
    """One output that has not been cleared yet."""

    name: str
    reference: torch.Tensor
    actual: torch.Tensor
    tolerance: Tolerance
    truth: torch.Tensor
    latest: Comparison
    least_scale: float = 0.0
    has_one_truth: bool = True
    is_out_of_nudges: bool = False

    def mismatch(self) -> Mismatch:
        is_plain_float = self.reference.is_floating_point() and self.reference.element_size() > 1
        # Twice, since the reference itself lies within the allowance around the truth.
        distances = [2 * rows for rows in self.latest.most_allowed]
        allowance = Allowance(self.name, distances, self.is_out_of_nudges)
        return Mismatch(self.name, self.latest, allowance if is_plain_float and self.has_one_truth else None)

    def cleared(self, noise: RowValues | None = None) -> bool:
        self.latest = comparison.summary(self._measure(noise))
        return not self.latest.mismatched

    def passes(self, noise: RowValues | None = None) -> bool:
        """As `cleared`, but quicker, since it keeps no evidence."""
        return comparison.passes(self._measure(noise))

    def _measure(self, noise: RowValues | None) -> Iterator[comparison.Measured]:
        return comparison.measure(
            self.truth,
            self.actual,
            self.tolerance,
            reference=self.reference,
            noise=noise,
            least_scale=self.least_scale,
        )

    def errors_of(self, run: torch.Tensor) -> RowValues:
        return row_errors(self.truth, run, self.tolerance)

    def noisy_share(self, errors: RowValues, limit: float) -> float:
        scales = comparison.row_scales(self.truth, self.least_scale)
        return comparison.share_of_rows_above(errors, scales, limit, self.tolerance.absolute)


def check(
    expected: Outputs, actual: Outputs, probe: Probe, tolerances: Tolerances, reruns: Reruns | None
) -> Decision | Mismatch:
    """The outputs agree in names, shapes and types. Without `reruns`, the plain comparison decides."""
    doubts = []
    for name, reference in expected.items():
        tolerance = tolerances.of(reference.dtype, probe)
        if not comparison.certainly_close(reference, actual[name], tolerance):
            doubts.append(_Doubt(name, reference, actual[name], tolerance, reference, Comparison(0)))
    if reruns is None:
        return next(
            (Mismatch(doubt.name, doubt.latest) for doubt in doubts if not doubt.cleared()), Decision.RIGHT
        )
    doubts = [doubt for doubt in doubts if not doubt.passes()]
    return _second_opinion(doubts, probe, tolerances, reruns) if doubts else Decision.RIGHT


def _second_opinion(
    doubts: list[_Doubt], probe: Probe, tolerances: Tolerances, reruns: Reruns
) -> Decision | Mismatch:
    has_indices = any(_is_exact(doubt.reference) for doubt in doubts)
    selections = SelectionRecorder()
    with selections if has_indices else nullcontext():
        truths = reruns.in_float64() or {}
    finding = Decision.RIGHT
    for doubt in doubts:
        doubt.truth = truths.get(doubt.name, doubt.reference)
        if _is_exact(doubt.reference):
            outcome = _settle_exact(doubt, selections, tolerances, reruns)
        else:
            outcome = _settle_float(doubt, probe, tolerances, reruns)
        if outcome is None:
            return doubt.mismatch()
        finding = Decision.UNDECIDED if outcome is Decision.UNDECIDED else finding
    return finding


def _is_exact(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def _settle_float(doubt: _Doubt, probe: Probe, tolerances: Tolerances, reruns: Reruns) -> Decision | None:
    if doubt.truth is not doubt.reference and _close_to_truth(doubt):
        return Decision.RIGHT
    if doubt.tolerance.elementwise:
        return Decision.RIGHT if doubt.cleared() else None
    own_error = doubt.errors_of(doubt.reference)
    if not doubt.noisy_share(own_error, _TF32_ERROR) and doubt.passes(own_error):
        return Decision.RIGHT
    if doubt.reference.numel() < LEAST_ROW:
        doubt.least_scale = _typical_size(doubt.name, reruns.on_other_sample)
    perturbed = [
        run[doubt.name]
        for attempt in range(_NUDGED_RUNS)
        if (run := reruns.perturbed(tolerances.perturbation, attempt))
    ]
    if perturbed and _truth_is_another_function(doubt, own_error, perturbed[0]):
        doubt.truth, doubt.has_one_truth = doubt.reference, False
        own_error = doubt.errors_of(doubt.reference)
    sensitivity = [torch.zeros_like(rows) for rows in own_error]
    while perturbed:
        sensitivity = row_maximum(sensitivity, doubt.errors_of(perturbed.pop()))
    noise = row_maximum(own_error, sensitivity)
    if (
        probe is not DEFAULT_INPUTS
        and doubt.noisy_share(sensitivity, doubt.tolerance.noise_limit) > _MOST_NOISY_ROWS
    ):
        return Decision.UNDECIDED
    if doubt.cleared(noise) or _cleared_by_more_nudges(doubt, noise, tolerances, reruns):
        return Decision.UNDECIDED if doubt.latest.zeros_would_pass else Decision.RIGHT
    return None


def _close_to_truth(doubt: _Doubt) -> bool:
    """Rounding the truth first costs a thousandth of the tolerance, and most of the time of `compare`."""
    quick = doubt.reference.dtype is torch.float32 and doubt.tolerance.relative >= 1e-5
    return (
        quick and comparison.certainly_close(doubt.truth.float(), doubt.actual, doubt.tolerance)
    ) or doubt.passes()


def _truth_is_another_function(doubt: _Doubt, own_error: RowValues, perturbed: torch.Tensor) -> bool:
    """A steady reference that is far from its float64 twin depends on the type: an epsilon, a random draw."""
    spread = row_errors(doubt.reference, perturbed, doubt.tolerance)
    limit = max(_TF32_ERROR, doubt.tolerance.noise_limit)
    return (
        doubt.noisy_share(own_error, 4 * limit) > 0.5 and doubt.noisy_share(spread, limit) < _MOST_NOISY_ROWS
    )


def _cleared_by_more_nudges(doubt: _Doubt, noise: RowValues, tolerances: Tolerances, reruns: Reruns) -> bool:
    if doubt.latest.mismatched > _RARE * doubt.latest.elements or doubt.latest.non_finite:
        return False
    # Only jumps count: the smooth response to a larger nudge must not loosen the rule.
    least_jumps = [doubt.tolerance.noise_limit * scale for scale in comparison.row_scales(doubt.truth)]
    for attempt, factor in enumerate(_NUDGES_FOR_RARE_FLIPS, _NUDGED_RUNS):
        if (run := reruns.perturbed(factor * tolerances.perturbation, attempt)) is None:
            return False
        errors = zip(doubt.errors_of(run[doubt.name]), least_jumps, strict=True)
        before, noise = noise, row_maximum(noise, [error * (error > least) for error, least in errors])
        if not torch.equal(torch.cat(before), torch.cat(noise)) and doubt.cleared(noise):
            return True
    doubt.is_out_of_nudges = True
    return False


def _typical_size(name: str, other_draw: Callable[[int], Outputs | None]) -> float:
    """A sum that cancels is sometimes near zero by chance, while its error stays as it is."""
    runs = [run[name].flatten() for attempt in range(_SCALE_DRAWS) if (run := other_draw(attempt))]
    return float(comparison.row_scales(torch.cat(runs)[None])[0].max()) if runs else 0.0


def _settle_exact(
    doubt: _Doubt, selections: SelectionRecorder, tolerances: Tolerances, reruns: Reruns
) -> Decision | None:
    """Integers must be equal, except where they hang on floats that are tied within rounding."""
    if doubt.cleared():
        return Decision.RIGHT
    if values := selections.values_at(doubt.truth, doubt.actual):
        rule = tolerances.of(torch.float32, DEFAULT_INPUTS)
        tied = compare(*values, Tolerance(_TIE_WIDTH * rule.relative, rule.absolute))
        if tied.mismatched:
            doubt.latest = _at_positions(doubt, torch.cat(tied.positions))
        return None if tied.mismatched else Decision.RIGHT
    excused = (doubt.actual == doubt.truth) | (doubt.actual == doubt.reference)
    unsteady = torch.zeros_like(excused)
    for attempt, factor in enumerate(_NUDGES_FOR_RARE_FLIPS):
        if run := reruns.perturbed(4 * factor * tolerances.perturbation, attempt):
            excused |= doubt.actual == run[doubt.name]
            unsteady |= doubt.truth != run[doubt.name]
        if excused.all():
            return Decision.RIGHT
    # With ties all over, a few nudges do not show every way to settle them.
    return Decision.UNDECIDED if unsteady.sum() > _MOST_NOISY_ROWS * unsteady.numel() else None


def _at_positions(doubt: _Doubt, positions: torch.Tensor) -> Comparison:
    """The comparison of the indices themselves, without those that a tie excuses."""
    positions = positions.to(doubt.truth.device)
    blamed = doubt.truth.flatten().index_copy(0, positions, doubt.actual.flatten()[positions])
    result = compare(doubt.truth, blamed.view(doubt.truth.shape), doubt.tolerance)
    return result if result.mismatched else doubt.latest
