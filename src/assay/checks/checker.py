"""Decides whether one call's outputs are right. Costly reruns happen only if the plain comparison fails."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import compress

import torch

from assay.checks import comparison
from assay.checks.accuracy import AccuracyMeter
from assay.checks.compared import ComparedOutput, Decision, Mismatch, OutputTraits, UsualErrors
from assay.checks.comparison import TensorComparison
from assay.checks.floats import MOST_NOISY_ROWS, RARE_FLIP_FACTORS, TF32_ERROR, check_floats
from assay.checks.probes import DEFAULT_INPUTS, PACKED, Probe
from assay.checks.reruns import MappedReruns, Outputs, Reruns, shaped_like
from assay.checks.scales import small_elements
from assay.checks.tolerance import Tolerance, Tolerances
from assay.checks.valid_answers.choices import valid_choices
from assay.checks.valid_answers.collisions import CollidingWrites
from assay.checks.valid_answers.quantisation import check_codes
from assay.checks.valid_answers.selections import Selections

_MOST_SCALES = 3
_TIE_WIDTH = 0.1
"""Values count as tied if they differ by less than this share of the tolerance."""


def check(
    expected: Outputs,
    actual: Outputs,
    probe: Probe,
    tolerances: Tolerances,
    reruns: Reruns | None,
    traits: OutputTraits | None = None,
    meter: AccuracyMeter | None = None,
    usual: UsualErrors | None = None,
) -> Decision | Mismatch:
    """Needs equal names, shapes and types. Without `reruns`, the plain comparison decides."""
    traits = traits or OutputTraits()
    reruns = reruns and MappedReruns(reruns, partial(shaped_like, expected))
    rules = {name: tolerances.of(reference.dtype, probe) for name, reference in expected.items()}
    if reruns and _may_have_chosen_otherwise(expected, actual, rules, traits):
        expected, reruns = _with_candidates_choices(expected, actual, tolerances, reruns, traits)
    outputs = [
        ComparedOutput(name, reference, actual[name], rules[name], reference, TensorComparison(0))
        for name, reference in expected.items()
    ]
    outcome = _check_outputs(outputs, probe, tolerances, reruns, traits, None if meter else usual)
    if usual and outcome is Decision.RIGHT:
        for output in outputs:
            usual.learn(output)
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


def _measure_accuracy(outputs: list[ComparedOutput], meter: AccuracyMeter, reruns: Reruns | None) -> None:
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
    def differs(name: str, want: torch.Tensor) -> bool:
        if want.element_size() == 1:  # mostly quantised codes, and seldom indices
            return traits.selects and _is_exact(want) and not torch.equal(want, actual[name])
        is_choice = traits.has_free_order or _is_exact(want)
        return is_choice and not comparison.certainly_close(want, actual[name], rules[name])

    return any(differs(name, want) for name, want in expected.items())


def _with_candidates_choices(
    expected: Outputs, actual: Outputs, tolerances: Tolerances, reruns: Reruns, traits: OutputTraits
) -> tuple[Outputs, Reruns]:
    """The reference breaks ties, and orders what it need not sort, as the candidate has."""
    rule = tolerances.of(torch.float32, DEFAULT_INPUTS)
    ties = Tolerance(_TIE_WIDTH * rule.relative, rule.absolute)
    if choices := valid_choices(actual, reruns, ties, ignores_order=traits.ignores_order):
        alike = reruns.under(Selections(choices))
        if outputs := alike.observed(nullcontext(), wide=False):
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
    want, got = part.of(reference), part.of(actual)
    reruns = reruns and MappedReruns(
        reruns, lambda outputs: {name: part.of(outputs[name])}, keeps_sample=True
    )
    rule = part.tolerance(usual, want)
    small = ComparedOutput(name, want, got, rule, want, TensorComparison(0))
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
    outputs: list[ComparedOutput],
    probe: Probe,
    tolerances: Tolerances,
    reruns: Reruns | None,
    traits: OutputTraits,
    usual: UsualErrors | None = None,
) -> Decision | Mismatch:
    close = comparison.which_certainly_close(
        (each.reference, each.actual, each.tolerance) for each in outputs
    )
    pending = [each for each, is_close in zip(outputs, close, strict=True) if not is_close]
    pending = [each for each in pending if not (usual and usual.explain(each))]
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
    if traits.may_use_tf32 and probe is not PACKED and not tolerances.allowed:
        undecided = _unexplained_by_tf32(undecided, reruns)
    return _check_with_reruns(undecided, probe, tolerances, reruns, traits) if undecided else Decision.RIGHT


def _unexplained_by_tf32(pending: list[ComparedOutput], reruns: Reruns) -> list[ComparedOutput]:
    """A convolution without TF32 takes a small part of the time of one in float64."""
    loosely = (
        (each.reference, each.actual, replace(each.tolerance, relative=TF32_ERROR)) for each in pending
    )
    is_near = pending and all(comparison.which_certainly_close(loosely))
    if not (is_near and (run := reruns.perturbed(0.0, 0))):
        return pending
    close = comparison.which_certainly_close(
        (run[each.name], each.actual, each.tolerance) for each in pending
    )
    for output in compress(pending, close):
        output.truth = run[output.name]
    return [each for each, is_close in zip(pending, close, strict=True) if not is_close]


def _check_codes(
    output: ComparedOutput, probe: Probe, tolerances: Tolerances, reruns: Reruns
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
    pending: list[ComparedOutput], probe: Probe, tolerances: Tolerances, reruns: Reruns, traits: OutputTraits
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
            outcome = check_floats(output, probe, tolerances, reruns, traits)
        if outcome is None:
            return output.mismatch()
        decision = Decision.UNDECIDED if outcome is Decision.UNDECIDED else decision
    return decision


def _within_range(truth: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    """A sentinel such as `finfo(x.dtype).min` is another in float64."""
    if truth.dtype is not torch.float64 or reference.dtype is torch.float64 or not truth.numel():
        return truth
    largest = torch.finfo(torch.float32).max
    fits = comparison.largest_magnitude([truth]) <= largest
    return truth if fits else torch.where(truth.abs() > largest, reference, truth)


def _is_exact(tensor: torch.Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex())


def _check_integers(output: ComparedOutput, tolerances: Tolerances, reruns: Reruns) -> Decision | None:
    """Integers must be equal, except where they depend on floats that are tied within rounding."""
    if output.passes_in_full():
        return Decision.RIGHT
    explained = (output.actual == output.truth) | (output.actual == output.reference)
    unstable = torch.zeros_like(explained)
    for attempt, factor in enumerate(RARE_FLIP_FACTORS):
        if run := reruns.perturbed(4 * factor * tolerances.perturbation, attempt):
            explained |= output.actual == run[output.name]
            unstable |= output.truth != run[output.name]
        if explained.all():
            return Decision.RIGHT
    # With many ties, a few perturbed runs do not show every way to break them.
    return Decision.UNDECIDED if unstable.sum() > MOST_NOISY_ROWS * unstable.numel() else None
