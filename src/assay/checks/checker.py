"""Decides whether one call's outputs are right. Costly reruns happen only if the plain comparison fails."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from enum import Enum
from typing import Protocol

import torch

from assay.checks import comparison
from assay.checks.chunks import LEAST_ROW
from assay.checks.comparison import RowValues, TensorComparison, compare, row_errors, row_maximum
from assay.checks.probes import DEFAULT_INPUTS, PACKED, Probe
from assay.checks.scales import SmallElements, small_elements
from assay.checks.tolerance import Tolerance, Tolerances
from assay.checks.valid_answers.quantisation import check_codes
from assay.checks.valid_answers.selections import CollidingWrites, SelectionRecorder

Outputs = Mapping[str, torch.Tensor]

_PERTURBED_RUNS = 2
# Any rounding flips a few results of a step function after a sum, and two perturbed runs may miss those.
_RARE_FLIP_FACTORS = (1, 2, 2, 4, 4, 8)
_RARE_SHARE = 0.02
_MOST_NOISY_ROWS = 0.1
_SCALE_SAMPLES = 4
_TF32_ERROR = 0.03
_MOST_SCALES = 3
_TIE_WIDTH = 0.1
"""Values count as tied if they differ by less than this share of the tolerance."""


class Reruns(Protocol):
    """Runs the reference again, in the referee, on variations of the inputs that are being checked."""

    def in_float64(self) -> Outputs | None:
        """None if the reference cannot run in float64."""

    def perturbed(self, amount: float, attempt: int) -> Outputs | None: ...

    def on_other_sample(self, attempt: int) -> Outputs | None: ...

    def observed(self, observer: AbstractContextManager[object]) -> Outputs | None:
        """In float64 if possible. None if the reference does not run in torch."""


@dataclass(frozen=True)
class _PartialReruns:
    """For some elements of one output."""

    whole: Reruns
    name: str
    part: SmallElements

    def in_float64(self) -> Outputs | None:
        return self._of(self.whole.in_float64())

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        return self._of(self.whole.perturbed(amount, attempt))

    def on_other_sample(self, attempt: int) -> Outputs | None:
        return None  # there, other elements may be the large ones

    def observed(self, observer: AbstractContextManager[object]) -> Outputs | None:
        return self._of(self.whole.observed(observer))

    def _of(self, outputs: Outputs | None) -> Outputs | None:
        return outputs and {self.name: self.part.of(outputs[self.name])}


class Decision(Enum):
    RIGHT = "right"
    UNDECIDED = "undecided"
    """On these inputs the reference's own error is too large to tell."""


@dataclass(frozen=True)
class Allowance:
    """An upper bound on each row's distance from the reference's output, for one input sample."""

    output: str
    distances: RowValues
    is_final: bool
    """False if more perturbed runs could still widen it, for a result with few mismatches."""

    def rules_out(self, expected: Outputs, actual: Outputs) -> bool:
        """Whether `check` is certain to find a mismatch. This is much faster than calling it."""
        want = expected[self.output]
        tolerated = 0 if self.is_final else _RARE_SHARE * want.numel()
        return comparison.count_further_than(self.distances, want, actual[self.output]) > tolerated


@dataclass(frozen=True)
class Mismatch:
    output: str
    comparison: TensorComparison
    allowance: Allowance | None = None


@dataclass
class _Pending:
    """An output that failed the quick comparison. `truth` is the best result known: float64 if possible."""

    name: str
    reference: torch.Tensor
    actual: torch.Tensor
    tolerance: Tolerance
    truth: torch.Tensor
    latest: TensorComparison
    least_scale: float = 0.0
    trusts_float64: bool = True
    has_tried_all_runs: bool = False

    def mismatch(self) -> Mismatch:
        is_plain_float = self.reference.is_floating_point() and self.reference.element_size() > 1
        # Twice, since the reference itself lies within the allowance around the truth.
        distances = [2 * rows for rows in self.latest.most_allowed]
        allowance = Allowance(self.name, distances, self.has_tried_all_runs)
        return Mismatch(self.name, self.latest, allowance if is_plain_float and self.trusts_float64 else None)

    def passes_in_full(self, noise: RowValues | None = None) -> bool:
        """Also keeps the details of the comparison in `latest`."""
        self.latest = comparison.summary(self._measure(noise))
        return not self.latest.mismatched

    def passes(self, noise: RowValues | None = None) -> bool:
        return comparison.passes(self._measure(noise))

    def _measure(self, noise: RowValues | None) -> Iterator[comparison.ChunkComparison]:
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
    expected: Outputs,
    actual: Outputs,
    probe: Probe,
    tolerances: Tolerances,
    reruns: Reruns | None,
    uneven: Collection[str] = (),
) -> Decision | Mismatch:
    """Needs equal names, shapes and types. Without `reruns`, the plain comparison decides.

    In the `uneven` outputs, small elements are also compared without their large neighbours.
    """
    rules = {name: tolerances.of(reference.dtype, probe) for name, reference in expected.items()}
    outcome = _check_outputs(expected, actual, rules, probe, tolerances, reruns)
    for name in (name for name in uneven if name in rules and not rules[name].elementwise):
        if outcome is Decision.RIGHT and probe is not PACKED:
            outcome = (
                _check_small(name, expected[name], actual[name], rules[name], tolerances, reruns) or outcome
            )
    if isinstance(outcome, Mismatch) and probe.integers and reruns:
        reruns.observed(writes := CollidingWrites())
        return Decision.UNDECIDED if writes.found else outcome
    return outcome


def _check_small(
    name: str,
    reference: torch.Tensor,
    actual: torch.Tensor,
    usual: Tolerance,
    tolerances: Tolerances,
    reruns: Reruns | None,
    depth: int = 1,
) -> Mismatch | None:
    if depth > _MOST_SCALES or (part := small_elements(reference, usual)) is None:
        return None
    want, got, reruns = part.of(reference), part.of(actual), reruns and _PartialReruns(reruns, name, part)
    rule = {name: part.tolerance(usual, want)}
    outcome = _check_outputs({name: want}, {name: got}, rule, DEFAULT_INPUTS, tolerances, reruns)
    if not isinstance(outcome, Mismatch):
        if (deeper := _check_small(name, want, got, rule[name], tolerances, reruns, depth + 1)) is None:
            return None
        outcome = deeper
    found, positions = outcome.comparison, part.positions()
    in_whole = [positions[each] for each in found.positions]
    worst = int(positions[found.worst_position])
    return Mismatch(
        name, replace(found, elements=reference.numel(), positions=in_whole, worst_position=worst)
    )


def _check_outputs(
    expected: Outputs,
    actual: Outputs,
    rules: Mapping[str, Tolerance],
    probe: Probe,
    tolerances: Tolerances,
    reruns: Reruns | None,
) -> Decision | Mismatch:
    pending = [
        _Pending(name, reference, actual[name], rules[name], reference, TensorComparison(0))
        for name, reference in expected.items()
        if not comparison.certainly_close(reference, actual[name], rules[name])
    ]
    if reruns is None:
        failed = next((output for output in pending if not output.passes_in_full()), None)
        return Mismatch(failed.name, failed.latest) if failed else Decision.RIGHT
    undecided = []
    for output in pending:
        codes = _check_codes(output, probe, tolerances, reruns)
        if codes and codes.mismatched and output.reference.element_size() == 1:
            return Mismatch(output.name, codes)
        if (codes is None or codes.mismatched) and not output.passes():
            undecided.append(output)
    return _check_with_reruns(undecided, probe, tolerances, reruns) if undecided else Decision.RIGHT


def _check_codes(
    output: _Pending, probe: Probe, tolerances: Tolerances, reruns: Reruns
) -> TensorComparison | None:
    reference, actual = output.reference, output.actual
    is_code = (
        reference.numel()
        and reference.dtype is not torch.bool
        and (_is_exact(reference) or reference.element_size() == 1)
    )
    if not is_code or output.tolerance.elementwise or probe is PACKED:
        return None
    if reference.element_size() == 1 and torch.equal(reference.view(torch.uint8), actual.view(torch.uint8)):
        return TensorComparison(reference.numel())
    return check_codes(
        reference,
        actual,
        tolerances.of(torch.float32, probe).relative,
        lambda observer: (reruns.observed(observer) or {}).get(output.name),
        is_ordinary=not probe.least_tolerance,
    )


def _check_with_reruns(
    pending: list[_Pending], probe: Probe, tolerances: Tolerances, reruns: Reruns
) -> Decision | Mismatch:
    selections = SelectionRecorder()
    may_select = probe is PACKED or any(_is_exact(output.reference) for output in pending)
    truths = (may_select and reruns.observed(selections)) or reruns.in_float64() or {}
    decision = Decision.RIGHT
    for output in pending:
        output.truth = _within_range(truths.get(output.name, output.reference), output.reference)
        if probe is PACKED and not selections.chooses_among_packed(output.truth):
            outcome: Decision | None = Decision.UNDECIDED  # arithmetic on such values loses most digits
        elif _is_exact(output.reference):
            outcome = _check_integers(output, selections, tolerances, reruns)
        else:
            outcome = _check_floats(output, probe, tolerances, reruns)
        if outcome is None:
            return output.mismatch()
        decision = Decision.UNDECIDED if outcome is Decision.UNDECIDED else decision
    return decision


def _within_range(truth: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """A sentinel such as `finfo(x.dtype).min` is another in float64."""
    if truth.dtype is not torch.float64 or reference.dtype is torch.float64 or not truth.numel():
        return truth
    largest, (low, high) = torch.finfo(torch.float32).max, truth.aminmax()
    return (
        truth if -largest <= low and high <= largest else torch.where(truth.abs() > largest, reference, truth)
    )


def _is_exact(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def _check_floats(output: _Pending, probe: Probe, tolerances: Tolerances, reruns: Reruns) -> Decision | None:
    if output.truth is not output.reference and _close_to_truth(output):
        return Decision.RIGHT
    if output.tolerance.elementwise:
        return Decision.RIGHT if output.passes_in_full() else None
    own_error = output.errors_of(output.reference)
    if not output.noisy_share(own_error, _TF32_ERROR) and output.passes(own_error):
        return Decision.RIGHT
    if output.reference.numel() < LEAST_ROW:
        output.least_scale = _typical_size(output.name, reruns.on_other_sample)
    perturbed = [
        run[output.name]
        for attempt in range(_PERTURBED_RUNS)
        if (run := reruns.perturbed(tolerances.perturbation, attempt))
    ]
    if perturbed and _depends_on_dtype(output, own_error, perturbed[0]):
        output.truth, output.trusts_float64 = output.reference, False
        own_error = output.errors_of(output.reference)
    sensitivity = [torch.zeros_like(rows) for rows in own_error]
    while perturbed:
        sensitivity = row_maximum(sensitivity, output.errors_of(perturbed.pop()))
    noise = row_maximum(own_error, sensitivity)
    if (
        probe is not DEFAULT_INPUTS
        and output.noisy_share(sensitivity, output.tolerance.noise_limit) > _MOST_NOISY_ROWS
    ):
        return Decision.UNDECIDED
    if output.passes_in_full(noise) or _passes_with_more_runs(output, noise, tolerances, reruns):
        return Decision.UNDECIDED if output.latest.zeros_would_pass else Decision.RIGHT
    return None


def _close_to_truth(output: _Pending) -> bool:
    """Tries the truth rounded to float32 first: much faster, and costs a thousandth of the tolerance."""
    quick = output.reference.dtype is torch.float32 and output.tolerance.relative >= 1e-5
    return (
        quick and comparison.certainly_close(output.truth.float(), output.actual, output.tolerance)
    ) or output.passes()


def _depends_on_dtype(output: _Pending, own_error: RowValues, perturbed: torch.Tensor) -> bool:
    """A stable reference that is far from its float64 run depends on the dtype, by an epsilon or the RNG."""
    spread = row_errors(output.reference, perturbed, output.tolerance)
    limit = max(_TF32_ERROR, output.tolerance.noise_limit)
    return (
        output.noisy_share(own_error, 4 * limit) > 0.5
        and output.noisy_share(spread, limit) < _MOST_NOISY_ROWS
    )


def _passes_with_more_runs(
    output: _Pending, noise: RowValues, tolerances: Tolerances, reruns: Reruns
) -> bool:
    if output.latest.mismatched > _RARE_SHARE * output.latest.elements or output.latest.non_finite:
        return False
    # Only discontinuities count: the smooth response to a larger perturbation must not loosen the rule.
    least_jumps = [output.tolerance.noise_limit * scale for scale in comparison.row_scales(output.truth)]
    for attempt, factor in enumerate(_RARE_FLIP_FACTORS, _PERTURBED_RUNS):
        if (run := reruns.perturbed(factor * tolerances.perturbation, attempt)) is None:
            return False
        errors = zip(output.errors_of(run[output.name]), least_jumps, strict=True)
        before, noise = noise, row_maximum(noise, [error * (error > least) for error, least in errors])
        if not torch.equal(torch.cat(before), torch.cat(noise)) and output.passes_in_full(noise):
            return True
    output.has_tried_all_runs = True
    return False


def _typical_size(name: str, other_sample: Callable[[int], Outputs | None]) -> float:
    """The output's RMS over other inputs. A sum may be near zero by chance, while its error is not."""
    runs = [run[name].flatten() for attempt in range(_SCALE_SAMPLES) if (run := other_sample(attempt))]
    return float(comparison.row_scales(torch.cat(runs)[None])[0].max()) if runs else 0.0


def _check_integers(
    output: _Pending, selections: SelectionRecorder, tolerances: Tolerances, reruns: Reruns
) -> Decision | None:
    """Integers must be equal, except where they depend on floats that are tied within rounding."""
    if output.passes_in_full():
        return Decision.RIGHT
    if values := selections.values_at(output.truth, output.actual):
        rule = tolerances.of(torch.float32, DEFAULT_INPUTS)
        tied = compare(*values, Tolerance(_TIE_WIDTH * rule.relative, rule.absolute))
        if tied.mismatched:
            output.latest = _at_positions(output, torch.cat(tied.positions))
        return None if tied.mismatched else Decision.RIGHT
    explained = (output.actual == output.truth) | (output.actual == output.reference)
    unstable = torch.zeros_like(explained)
    for attempt, factor in enumerate(_RARE_FLIP_FACTORS):
        if run := reruns.perturbed(4 * factor * tolerances.perturbation, attempt):
            explained |= output.actual == run[output.name]
            unstable |= output.truth != run[output.name]
        if explained.all():
            return Decision.RIGHT
    # With many ties, a few perturbed runs do not show every way to break them.
    return Decision.UNDECIDED if unstable.sum() > _MOST_NOISY_ROWS * unstable.numel() else None


def _at_positions(output: _Pending, positions: torch.Tensor) -> TensorComparison:
    """Compares the indices themselves, ignoring those that only break a tie differently."""
    positions = positions.to(output.truth.device)
    mismatched = output.truth.flatten().index_copy(0, positions, output.actual.flatten()[positions])
    result = compare(output.truth, mismatched.view(output.truth.shape), output.tolerance)
    return result if result.mismatched else output.latest
