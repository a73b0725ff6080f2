"""Decides whether one call's outputs are right. Costly reruns happen only if the plain comparison fails."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import partial

import torch

from assay.checks import comparison
from assay.checks.accuracy import AccuracyMeter
from assay.checks.chunks import LEAST_ROW
from assay.checks.comparison import RowValues, TensorComparison, row_errors, row_maximum
from assay.checks.narrow_types import RoundedProducts, RoundedValues
from assay.checks.probes import DEFAULT_INPUTS, PACKED, Probe
from assay.checks.reruns import Observer, Outputs, Reruns
from assay.checks.scales import SmallElements, small_elements
from assay.checks.tolerance import Tolerance, Tolerances
from assay.checks.valid_answers.choices import valid_choices
from assay.checks.valid_answers.collisions import CollidingWrites
from assay.checks.valid_answers.quantisation import check_codes
from assay.checks.valid_answers.selections import Selections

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
_TAIL = 4  # normal values reach about so many times their usual size
_NARROW_FACTOR = 3
"""A candidate may err this many times as much as the reference does in an allowed narrow type."""


@dataclass(frozen=True)
class OutputTraits:
    """What the reference's outputs on the default inputs have shown."""

    uneven: Collection[str] = ()
    """They hold a sentinel, or columns of different scales. Their small elements are also compared alone."""
    sizes: Mapping[str, float] = field(default_factory=dict)
    """The mean magnitudes of the other float outputs."""
    has_free_order: bool = False
    """The reference uses a top-k that does not sort."""
    ignores_order: bool = False
    """The problem says that the order of a top-k never matters."""


@dataclass(frozen=True)
class _PartialReruns(Reruns):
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

    def observed(self, observer: Observer, *, wide: bool = True) -> Outputs | None:
        return self._of(self.whole.observed(observer, wide=wide))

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
    """An output that is being compared. `truth` is the best result known: float64 if possible."""

    name: str
    reference: torch.Tensor
    actual: torch.Tensor
    tolerance: Tolerance
    truth: torch.Tensor
    latest: TensorComparison
    least_scale: float = 0.0
    noise: RowValues | None = None
    """The reference's own error, as far as it had to be measured."""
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
    traits: OutputTraits | None = None,
    meter: AccuracyMeter | None = None,
) -> Decision | Mismatch:
    """Needs equal names, shapes and types. Without `reruns`, the plain comparison decides."""
    traits = traits or OutputTraits()
    rules = {name: tolerances.of(reference.dtype, probe) for name, reference in expected.items()}
    if reruns and _may_have_chosen_otherwise(expected, actual, rules, traits):
        expected, reruns = _with_candidates_choices(expected, actual, tolerances, reruns, traits)
    outputs = [
        _Pending(name, reference, actual[name], rules[name], reference, TensorComparison(0))
        for name, reference in expected.items()
    ]
    outcome = _check_outputs(outputs, probe, tolerances, reruns, traits)
    if meter:
        _measure_accuracy(outputs, meter, reruns if "tf32" in tolerances.allowed else None)
    for name in (name for name in traits.uneven if name in rules and not rules[name].elementwise):
        if outcome is Decision.RIGHT and probe is not PACKED:
            outcome = (
                _check_small(name, expected[name], actual[name], rules[name], tolerances, reruns) or outcome
            )
    if isinstance(outcome, Mismatch) and probe.integers and reruns:
        reruns.observed(writes := CollidingWrites())
        return Decision.UNDECIDED if writes.found else outcome
    return outcome


def _measure_accuracy(outputs: list[_Pending], meter: AccuracyMeter, reruns: Reruns | None) -> None:
    """With `reruns` against the truth alone, for a reference that is coarser than it was written."""
    truths = (reruns and reruns.in_float64()) or {}
    for each in (each for each in outputs if not _is_exact(each.reference) and each.reference.numel()):
        truth, noise = each.truth, each.noise
        if each.name in truths:
            truth, noise = _within_range(truths[each.name], each.reference), None
        share = partial(comparison.worst_share, truth, each.actual, noise, each.least_scale)
        meter.measure(each.reference.dtype, each.tolerance, share)


def _may_have_chosen_otherwise(
    expected: Outputs, actual: Outputs, rules: Mapping[str, Tolerance], traits: OutputTraits
) -> bool:
    return any(
        not comparison.certainly_close(want, actual[name], rules[name])
        for name, want in expected.items()
        if want.element_size() > 1 and (traits.has_free_order or _is_exact(want))
    )


def _with_candidates_choices(
    expected: Outputs, actual: Outputs, tolerances: Tolerances, reruns: Reruns, traits: OutputTraits
) -> tuple[Outputs, Reruns]:
    """The reference breaks ties, and orders what it need not sort, as the candidate has."""
    rule = tolerances.of(torch.float32, DEFAULT_INPUTS)
    ties = Tolerance(_TIE_WIDTH * rule.relative, rule.absolute)
    if choices := valid_choices(actual, reruns, ties, ignores_order=traits.ignores_order):
        alike = reruns.under(Selections(choices))
        outputs = alike.observed(nullcontext(), wide=False) or {}
        if all(name in outputs and outputs[name].shape == want.shape for name, want in expected.items()):
            return {name: outputs[name].to(want.dtype) for name, want in expected.items()}, alike
    return expected, reruns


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
    rule = part.tolerance(usual, want)
    small = _Pending(name, want, got, rule, want, TensorComparison(0))
    outcome = _check_outputs([small], DEFAULT_INPUTS, tolerances, reruns, OutputTraits())
    if not isinstance(outcome, Mismatch):
        if (deeper := _check_small(name, want, got, rule, tolerances, reruns, depth + 1)) is None:
            return None
        outcome = deeper
    found, positions = outcome.comparison, part.positions()
    in_whole = [positions[each] for each in found.positions]
    worst = int(positions[found.worst_position])
    return Mismatch(
        name, replace(found, elements=reference.numel(), positions=in_whole, worst_position=worst)
    )


def _check_outputs(
    outputs: list[_Pending], probe: Probe, tolerances: Tolerances, reruns: Reruns | None, traits: OutputTraits
) -> Decision | Mismatch:
    pending = [
        each
        for each in outputs
        if not comparison.certainly_close(each.reference, each.actual, each.tolerance)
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
    return _check_with_reruns(undecided, probe, tolerances, reruns, traits) if undecided else Decision.RIGHT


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
    pending: list[_Pending], probe: Probe, tolerances: Tolerances, reruns: Reruns, traits: OutputTraits
) -> Decision | Mismatch:
    selections = Selections()
    truths = (probe is PACKED and reruns.observed(selections)) or reruns.in_float64() or {}
    decision = Decision.RIGHT
    for output in pending:
        output.truth = _within_range(truths.get(output.name, output.reference), output.reference)
        if probe is PACKED and not any(each.holds_packed(output.truth) for each in selections.recorded):
            outcome: Decision | None = Decision.UNDECIDED  # arithmetic on such values loses most digits
        elif _is_exact(output.reference):
            outcome = _check_integers(output, tolerances, reruns)
        else:
            outcome = _check_floats(output, probe, tolerances, reruns)
            outcome = outcome or _check_in_narrow_types(output, probe, tolerances, reruns)
            if outcome is None and _is_below_input_rounding(output, probe, tolerances, traits):
                outcome = Decision.UNDECIDED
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
    # Eight times the error of a reference in TF32 would admit bfloat16.
    weight = _NARROW_FACTOR / output.tolerance.noise_factor if "tf32" in tolerances.allowed else 1
    own_error = output.noise = [weight * rows for rows in output.errors_of(output.reference)]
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
    noise = output.noise = row_maximum(own_error, sensitivity)
    if (
        probe is not DEFAULT_INPUTS
        and output.noisy_share(sensitivity, output.tolerance.noise_limit) > _MOST_NOISY_ROWS
    ):
        return Decision.UNDECIDED
    if output.passes_in_full(noise) or _passes_with_more_runs(output, noise, tolerances, reruns):
        return Decision.UNDECIDED if output.latest.zeros_would_pass else Decision.RIGHT
    return None


def _check_in_narrow_types(
    output: _Pending, probe: Probe, tolerances: Tolerances, reruns: Reruns
) -> Decision | None:
    """Where such arithmetic is allowed, a probe only counts as far as the reference survives it there."""
    if (noise := output.noise) is None:
        return None
    weight, is_probe = _NARROW_FACTOR / output.tolerance.noise_factor, probe is not DEFAULT_INPUTS
    for name in (name for name in tolerances.allowed if name != "fp8"):  # whose r is wide enough
        observer = RoundedValues(name) if is_probe and name != "tf32" else RoundedProducts(name)
        if run := reruns.observed(observer, wide=False):
            non_finite = (
                comparison.count_non_finite([each]) for each in (run[output.name], output.reference)
            )
            if is_probe and next(non_finite) > next(non_finite):
                return Decision.UNDECIDED
            noise = row_maximum(noise, [weight * rows for rows in output.errors_of(run[output.name])])
    if noise is not output.noise and output.passes_in_full(noise):
        return Decision.UNDECIDED if output.latest.zeros_would_pass else Decision.RIGHT
    return None


def _is_below_input_rounding(
    output: _Pending, probe: Probe, tolerances: Tolerances, traits: OutputTraits
) -> bool:
    """As where x * (1 + tanh(u)) gives not quite 0 at -120. Outputs that are usually small get less."""
    if probe.magnitude <= 1 or output.tolerance.elementwise:
        return False
    largest, size = _TAIL * probe.magnitude, _TAIL * traits.sizes.get(output.name, 0.0)
    rounding = tolerances.input_rounding / 2 * largest * min(size, 1.0)
    wider = replace(output.tolerance, absolute=output.tolerance.absolute + rounding)
    return replace(output, tolerance=wider).passes(output.noise)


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
            output.noise = noise
            return True
    output.has_tried_all_runs = True
    return False


def _typical_size(name: str, other_sample: Callable[[int], Outputs | None]) -> float:
    """The output's RMS over other inputs. A sum may be near zero by chance, while its error is not."""
    runs = [run[name].flatten() for attempt in range(_SCALE_SAMPLES) if (run := other_sample(attempt))]
    return float(comparison.row_scales(torch.cat(runs)[None])[0].max()) if runs else 0.0


def _check_integers(output: _Pending, tolerances: Tolerances, reruns: Reruns) -> Decision | None:
    """Integers must be equal, except where they depend on floats that are tied within rounding."""
    if output.passes_in_full():
        return Decision.RIGHT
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
