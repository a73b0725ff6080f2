"""Widens the bound on a float output by the errors that the reference makes itself."""

from collections.abc import Callable
from dataclasses import replace

import torch

from assay.checks import comparison
from assay.checks.chunks import LEAST_ROW, spread_rows
from assay.checks.compared import RARE_SHARE, ComparedOutput, Decision, OutputTraits
from assay.checks.comparison import RowValues, TensorComparison, row_errors, row_maximum
from assay.checks.narrow_types import RoundedProducts, RoundedValues
from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.checks.reruns import MappedReruns, Outputs, Reruns
from assay.checks.tolerance import Tolerances

_PERTURBED_RUNS = 2
_SAMPLED_ELEMENTS = 1 << 20
_FAR_OFF, _WIDESPREAD = 0.1, 5 * RARE_SHARE
# Any rounding flips a few results of a step function after a sum, and two perturbed runs may miss those.
RARE_FLIP_FACTORS = (1, 2, 2, 4, 4, 8)
MOST_NOISY_ROWS = 0.1
_SCALE_SAMPLES = 4
TF32_ERROR = 0.03
_TAIL = 4  # normal values reach about so many times their usual size
_NARROW_ROUNDING = {"tf32": 2.0**-11, "fp16": 2.0**-11, "bf16": 2.0**-8}
_SMOOTH_GAIN = 8  # a result that moves by more than so many times its inputs' change has jumped
_NARROW_FACTOR = 3
"""A candidate may err this many times as much as the reference does in an allowed narrow type."""


def check_floats(
    output: ComparedOutput, probe: Probe, tolerances: Tolerances, reruns: Reruns, traits: OutputTraits
) -> Decision | None:
    """None for a mismatch."""
    if probe is DEFAULT_INPUTS and _is_wrong_in_some_rows(output, tolerances, reruns, traits):
        return None
    decision = _check_with_own_error(output, probe, tolerances, reruns)
    decision = decision or _check_in_narrow_types(output, probe, tolerances, reruns)
    if decision is None and _is_below_input_rounding(output, probe, tolerances, traits):
        return Decision.UNDECIDED
    return decision


def _is_wrong_in_some_rows(
    output: ComparedOutput, tolerances: Tolerances, reruns: Reruns, traits: OutputTraits
) -> bool:
    """Each row has its own bound, so a large output that is far off needs only a sample of them."""
    if (
        output.reference.element_size() == 1
        or (positions := spread_rows(output.reference, _SAMPLED_ELEMENTS)) is None
    ):
        return False
    want, got, truth = (each.take(positions) for each in (output.reference, output.actual, output.truth))
    far = comparison.compare(truth, got, replace(output.tolerance, relative=_FAR_OFF))
    if far.mismatched < _WIDESPREAD * far.elements:
        return False
    truth = want if output.truth is output.reference else truth
    sample = ComparedOutput(output.name, want, got, output.tolerance, truth, far)
    mapped = MappedReruns(
        reruns, lambda run: {output.name: run[output.name].take(positions)}, keeps_sample=True
    )
    if check_floats(sample, DEFAULT_INPUTS, tolerances, mapped, traits):
        return False
    if sample.latest.mismatched < _WIDESPREAD * far.elements or not sample.trusts_float64:
        return False
    # The other rows are only counted, for the evidence. They get the sample's usual bound.
    usual = torch.cat(sample.noise).median()[None] if sample.noise else None
    output.noise = None if usual is None else [usual] * comparison.count_chunks(output.truth)
    if output.passes_in_full(output.noise):
        return False
    worst = sample.latest
    output.latest = replace(
        output.latest,
        worst_position=int(positions.flatten()[worst.worst_position]),
        expected=worst.expected,
        actual=worst.actual,
        allowed=worst.allowed,
    )
    output.is_sampled = True
    return True


def _check_with_own_error(
    output: ComparedOutput, probe: Probe, tolerances: Tolerances, reruns: Reruns
) -> Decision | None:
    if output.truth is not output.reference and _close_to_truth(output):
        return Decision.RIGHT
    if output.tolerance.elementwise:
        return Decision.RIGHT if output.passes_in_full() else None
    # Eight times the error of a reference in TF32 would admit bfloat16.
    weight = _NARROW_FACTOR / output.tolerance.noise_factor if "tf32" in tolerances.allowed else 1
    own_error = output.noise = [weight * rows for rows in output.errors_of(output.reference)]
    if not output.noisy_share(own_error, TF32_ERROR) and output.passes(own_error):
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
    noise = output.noise = row_maximum(row_maximum(own_error, sensitivity), _for_rows_of_zeros(output))
    if (
        probe is not DEFAULT_INPUTS
        and output.noisy_share(sensitivity, output.tolerance.noise_limit) > MOST_NOISY_ROWS
    ):
        return Decision.UNDECIDED
    if output.passes_in_full(noise) or _passes_with_more_runs(
        output, noise, tolerances.perturbation, output.tolerance.noise_limit, reruns
    ):
        return Decision.UNDECIDED if output.latest.zeros_would_pass else Decision.RIGHT
    return None


def _check_in_narrow_types(
    output: ComparedOutput, probe: Probe, tolerances: Tolerances, reruns: Reruns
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
    if noise is output.noise:
        return None
    amount = max(_NARROW_ROUNDING[name] for name in tolerances.allowed if name != "fp8")
    least_jump = _SMOOTH_GAIN * max(RARE_FLIP_FACTORS) * amount
    if output.passes_in_full(noise) or (
        not is_probe and _passes_with_more_runs(output, noise, amount, least_jump, reruns)
    ):
        return Decision.UNDECIDED if output.latest.zeros_would_pass else Decision.RIGHT
    return Decision.UNDECIDED if is_probe and _jumps_as_far(output, amount, reruns) else None


def _jumps_as_far(output: ComparedOutput, amount: float, reruns: Reruns) -> bool:
    """Large values turn a gate into a step, which each way of rounding flips in a few other places."""
    scales = comparison.row_scales(output.truth)
    for attempt, factor in enumerate(RARE_FLIP_FACTORS if _are_rare(output.latest) else (), _PERTURBED_RUNS):
        least = max(output.latest.largest_error / 2, _SMOOTH_GAIN * factor * amount)
        if run := reruns.perturbed(factor * amount, attempt):
            jumps = output.errors_of(run[output.name])
            if comparison.share_of_rows_above(jumps, scales, least, output.tolerance.absolute):
                return True
    return False


def _are_rare(mismatches: TensorComparison) -> bool:
    return mismatches.mismatched <= RARE_SHARE * mismatches.elements and not mismatches.non_finite


def _for_rows_of_zeros(output: ComparedOutput) -> RowValues:
    """They have no scale, and take the usual row's: a kernel may reach such a zero by cancellation."""
    scales = comparison.row_scales(output.truth)
    usual = (every := torch.cat(scales)).where(every > 0, torch.nan).nanmedian().nan_to_num()
    noise = usual * output.tolerance.relative / output.tolerance.noise_factor
    return [(rows == 0) * noise for rows in scales]


def _is_below_input_rounding(
    output: ComparedOutput, probe: Probe, tolerances: Tolerances, traits: OutputTraits
) -> bool:
    """As where x * (1 + tanh(u)) gives not quite 0 at -120. Outputs that are usually small get less."""
    if probe.magnitude <= 1 or output.tolerance.elementwise:
        return False
    largest, size = _TAIL * probe.magnitude, _TAIL * traits.sizes.get(output.name, 0.0)
    rounding = tolerances.input_rounding / 2 * largest * min(size, 1.0)
    wider = replace(output.tolerance, absolute=output.tolerance.absolute + rounding)
    return replace(output, tolerance=wider).passes(output.noise)


def _close_to_truth(output: ComparedOutput) -> bool:
    """Tries the truth rounded to float32 first: much faster, and costs a thousandth of the tolerance."""
    quick = output.reference.dtype is torch.float32 and output.tolerance.relative >= 1e-5
    return (
        quick and comparison.certainly_close(output.truth.float(), output.actual, output.tolerance)
    ) or output.passes()


def _depends_on_dtype(output: ComparedOutput, own_error: RowValues, perturbed: torch.Tensor) -> bool:
    """A stable reference that is far from its float64 run depends on the dtype, by an epsilon or the RNG."""
    spread = row_errors(output.reference, perturbed, output.tolerance)
    limit = max(TF32_ERROR, output.tolerance.noise_limit)
    return (
        output.noisy_share(own_error, 4 * limit) > 0.5 and output.noisy_share(spread, limit) < MOST_NOISY_ROWS
    )


def _passes_with_more_runs(
    output: ComparedOutput, noise: RowValues, amount: float, least_jump: float, reruns: Reruns
) -> bool:
    if not _are_rare(output.latest):
        return False
    # Only discontinuities count: the smooth response to a larger perturbation must not loosen the rule.
    least_jumps = [least_jump * scale for scale in comparison.row_scales(output.truth)]
    has_grown = False
    for attempt, factor in enumerate(RARE_FLIP_FACTORS, _PERTURBED_RUNS):
        if (run := reruns.perturbed(factor * amount, attempt)) is None:
            break
        errors = zip(output.errors_of(run[output.name]), least_jumps, strict=True)
        before, noise = noise, row_maximum(noise, [error * (error > least) for error, least in errors])
        if not torch.equal(torch.cat(before), torch.cat(noise)):
            has_grown = True
            if output.passes(noise):
                output.noise = noise
                return output.passes_in_full(noise)
    else:
        output.has_tried_all_runs = True
    return has_grown and output.passes_in_full(noise)  # for the evidence


def _typical_size(name: str, other_sample: Callable[[int], Outputs | None]) -> float:
    """The output's RMS over other inputs. A sum may be near zero by chance, while its error is not."""
    runs = [run[name].flatten() for attempt in range(_SCALE_SAMPLES) if (run := other_sample(attempt))]
    return float(comparison.row_scales(torch.cat(runs)[None])[0].max()) if runs else 0.0
