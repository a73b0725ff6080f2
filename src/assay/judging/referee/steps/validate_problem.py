"""Asks whether a problem can tell right from wrong at all. The candidate builds meanwhile."""

from dataclasses import replace

import torch

from assay.checks import comparison
from assay.checks.compared import Mismatch, OutputTraits
from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS, VALUE_PROBES, Probe
from assay.checks.reruns import Outputs
from assay.checks.scales import small_elements
from assay.errors import ProblemError
from assay.judging.protocol.worker import CallMode
from assay.judging.referee.call_runner import CallResult, returned
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.reference.cache import ProblemFacts
from assay.judging.referee.reference.oracle import Oracle
from assay.memory.layout import Layout

_KEPT_ELEMENTS = 1 << 20
_MOST_INPUTS_TRIED = 6
_MORE_SEEDS, _FEW_ELEMENTS = 32, 4096
_RANDOM = "The reference draws random numbers. A candidate that draws others is compared by distribution."
_LARGE_CHANGE = 0.5
# TF32 errs by a thousandth, and by some sixty times as much as perturbed inputs move the result.
_LOOSE_RELATIVE, _LOOSE_NOISE = 0.02, 64
_MOST_DOUBTFUL_SAMPLES = 2
_DEFAULT_SAMPLES = 4  # a small answer in whole numbers may repeat by chance


def validate(oracle: Oracle) -> Oracle:
    """Returns it with the facts. Raises ProblemError if it cannot be judged, and warns of lesser flaws."""
    context, known = oracle.context, oracle.context.cache.facts
    context.workers.reference.use_model(oracle.models.init)
    facts = known.get(oracle.workload.id) or _find_facts(oracle)
    if not facts.has_state:
        known[oracle.workload.id] = facts
    context.workers.reference.await_model()
    context.findings.warnings |= facts.warnings
    oracle.sequence.count = facts.samples_used
    oracle.runner.updated |= facts.updated_inputs
    return replace(oracle, facts=facts)


def _find_facts(oracle: Oracle) -> ProblemFacts:
    context, findings = oracle.context, oracle.context.findings
    earlier = set(findings.warnings)
    sample = oracle.next_sample(DEFAULT_INPUTS)
    result = _first_call(oracle, sample)
    if not (outputs := result.outputs[0]):
        raise ProblemError("The reference returns no tensor, and changes none of its inputs.")
    if oracle.runner.source.loses_sharing:
        findings.warn("inputs-not-shared", "Inputs of different types share memory, which the cast undoes.")
    if oracle.runner.source.is_perturbed:
        findings.warn(
            "inputs-perturbed",
            "Nothing in the inputs is random, so their floats are perturbed for each call.",
        )
    first = _thinned(outputs)
    facts = ProblemFacts(
        outputs=tuple(map(Layout.of, returned(outputs).values())),
        non_finite=_non_finite(oracle, outputs),
        traits=_traits(oracle, outputs, first),
    )
    again = _call(oracle, sample, seed=2)
    if not _agree(oracle, first, _thinned(again.outputs[0]), DEFAULT_INPUTS):
        facts = replace(facts, is_random=True, has_state=_has_state(oracle, sample, first))
    if not facts.has_state:
        facts = _inspect(oracle, facts, sample, first)
    oracle = replace(oracle, facts=facts)
    varies_with: Probe | None = DEFAULT_INPUTS
    if oracle.workload.stored and not oracle.can_probe:
        findings.warn(
            "fixed-inputs", "The inputs are given, and cannot be varied. Answers could be remembered."
        )
    elif not facts.has_state and (varies_with := _check_variety(oracle, sample, first)) is DEFAULT_INPUTS:
        _check_inputs_matter(oracle, sample, first)
    _check_upstream_tolerance(oracle, first)
    has_layers = context.workers.reference.await_model().has_dropout
    return replace(
        facts,
        updated_inputs=frozenset(oracle.runner.updated),
        call_s=again.wall_ns / 1e9,
        has_dropout=has_layers or result.reply.skipped_dropout or context.program.takes_dropout_rate(),
        is_constant_on_default_inputs=varies_with is not DEFAULT_INPUTS,
        is_constant=varies_with is None,
        samples_used=oracle.sequence.count,
        warnings={name: note for name, note in findings.warnings.items() if name not in earlier},
    )


def _first_call(oracle: Oracle, sample: InputSample) -> CallResult:
    try:
        return _call(oracle, sample)
    except WorkerFault as fault:
        types, program = oracle.tolerances.input_types, oracle.context.program
        has_other_floats = any(each.is_floating_point and each is not torch.float32 for each in types)
        if program.is_cast_upstream and program.cast is None and has_other_floats:
            fault.add_context("It may rely on its benchmark's cast, which `--precision fp32` makes. ")
        raise


def _traits(oracle: Oracle, outputs: Outputs, thinned: Outputs) -> OutputTraits:
    rules = {name: oracle.tolerances.of(each.dtype, DEFAULT_INPUTS) for name, each in outputs.items()}
    uneven = frozenset(name for name, each in outputs.items() if small_elements(each, rules[name]))
    floats = {name: each for name, each in thinned.items() if rules[name].relative and name not in uneven}
    return OutputTraits(
        uneven=uneven,
        sizes={
            name: float(each.abs().nan_to_num(0.0, 0.0, 0.0).mean())
            for name, each in floats.items()
            if len(each)
        },
        ignores_order=oracle.context.upstream.ignores_order,
    )


def _call(oracle: Oracle, sample: InputSample, *, seed: int = 1, mode: CallMode = "plain") -> CallResult:
    reference = oracle.context.workers.reference
    reference.await_model()
    oracle.set_inputs([sample], seed=seed)
    return oracle.runner.call(reference, mode=mode)


def _thinned_output(oracle: Oracle, sample: InputSample) -> Outputs:
    return _thinned(_call(oracle, sample).outputs[0])


def _thinned(outputs: Outputs) -> Outputs:
    """A copy of elements spread evenly over each output."""
    kept = {}
    for name, tensor in outputs.items():
        values = comparison.workable(tensor)
        if tensor.numel() <= _KEPT_ELEMENTS:
            kept[name] = values.flatten().clone()
        else:  # a large prime stride shares no period with the shape
            positions = torch.arange(_KEPT_ELEMENTS, device=tensor.device) * 2_654_435_761 % tensor.numel()
            kept[name] = values.take(positions)
    return kept


def _agree(
    oracle: Oracle,
    first: Outputs,
    second: Outputs,
    probe: Probe,
    *noisy: tuple[Outputs, Outputs],
    loosely: bool = False,
) -> bool:
    """Each of `noisy` is a pair of runs that differ by rounding alone.

    What disagrees even `loosely` is further apart than a run in float64 could explain.
    """
    for name, expected in first.items():
        if name not in second or second[name].shape != expected.shape:
            return False
        tolerance = oracle.tolerances.of(expected.dtype, probe)
        if loosely and tolerance.relative:
            tolerance = replace(tolerance, relative=max(tolerance.relative, _LOOSE_RELATIVE))
        if comparison.certainly_close(expected, second[name], tolerance):
            continue
        noise = None
        for run, twin in noisy if tolerance.relative else ():
            errors = comparison.row_errors(run[name], twin[name], tolerance)
            errors = [rows * _LOOSE_NOISE for rows in errors] if loosely else errors
            noise = comparison.row_maximum(noise or errors, errors)
        if not comparison.passes(comparison.measure(expected, second[name], tolerance, noise=noise)):
            return False
    return True


def _non_finite(oracle: Oracle, outputs: Outputs) -> int:
    tensors = list(outputs.values())
    count = comparison.count_non_finite(tensors)
    if count and count == sum(tensor.numel() for tensor in tensors):
        raise ProblemError("The reference gives only NaN or infinity on its own inputs.")
    if count:
        message = f"{count:,} of the reference's outputs on its own inputs are NaN or infinite."
        oracle.context.findings.warn("non-finite-output", message)
    return count


def _has_state(oracle: Oracle, sample: InputSample, first: Outputs) -> bool:
    """For a reference that has given two answers to one sample. If not, it draws random numbers."""
    if not _is_repeatable(oracle, sample, first):
        raise ProblemError("The reference disagrees with itself on the same inputs and the same seed.")
    if _agree(oracle, first, _thinned_output(oracle, sample), DEFAULT_INPUTS):
        return False
    return _note_state(oracle)


def _inspect(oracle: Oracle, facts: ProblemFacts, sample: InputSample, first: Outputs) -> ProblemFacts:
    """On other inputs. A cache or a running maximum changes with those, and not with a repeated call."""
    other = replace(sample, seed=sample.seed ^ 1)
    try:
        seen = _call(oracle, other, mode="inspected").reply
    except WorkerFault as fault:  # not all code runs under a dispatch mode
        if fault.fatal:
            raise
        seen = _call(oracle, other, mode="with_buffers").reply
    remembers = not _agree(oracle, first, _thinned_output(oracle, sample), DEFAULT_INPUTS)
    if remembers and _is_repeatable(oracle, sample, first):
        return replace(facts, is_random=True, has_state=_note_state(oracle))
    is_random = facts.is_random or (seen.draws_random and _may_repeat_by_chance(oracle, sample, first))
    if is_random:
        oracle.context.findings.warn("random-reference", _RANDOM)
    return replace(
        facts,
        is_random=is_random,
        changes_buffers=bool(seen.changed_buffers),
        traits=replace(facts.traits, has_free_order=seen.has_free_order, selects=seen.selects),
        ignored_label=seen.ignored_label,
    )


def _may_repeat_by_chance(oracle: Oracle, sample: InputSample, first: Outputs) -> bool:
    """For a reference that draws numbers and has given one answer twice. It may only be making layers."""
    if any(not each.dtype.to_real().is_floating_point for each in first.values()):
        return True
    seeds = range(3, 3 + _MORE_SEEDS) if sum(map(len, first.values())) <= _FEW_ELEMENTS else ()
    return any(
        not _agree(oracle, first, _thinned(_call(oracle, sample, seed=seed).outputs[0]), DEFAULT_INPUTS)
        for seed in seeds
    )


def _is_repeatable(oracle: Oracle, sample: InputSample, first: Outputs) -> bool:
    """Whether a new instance gives the first answer again."""
    oracle.context.workers.reference.construct(oracle.models.init)
    return _agree(oracle, first, _thinned_output(oracle, sample), DEFAULT_INPUTS)


def _note_state(oracle: Oracle) -> bool:
    context = oracle.context
    # It must have seen just the calls that the candidate has.
    context.workers.reference.construct(oracle.models.init)
    message = "The reference's answer depends on earlier calls, so only its own inputs are checked."
    context.findings.warn("stateful-reference", message)
    return True


def _check_variety(oracle: Oracle, sample: InputSample, first: Outputs) -> Probe | None:
    """The first kind of inputs on which one fixed answer does not pass."""

    def perturbed(plain: InputSample) -> Outputs:
        return _thinned_output(oracle, replace(plain, perturbation=oracle.tolerances.perturbation))

    first_twin = perturbed(sample)
    varying: list[InputSample] = []
    for probe in (
        (DEFAULT_INPUTS, *VALUE_PROBES) if oracle.can_probe else (DEFAULT_INPUTS,) * _DEFAULT_SAMPLES
    ):
        other_sample = oracle.next_sample(probe)
        if isinstance(oracle.answer(other_sample), str):
            continue
        other = _thinned_output(oracle, other_sample)
        if _agree(oracle, other, first, probe):
            # The sample's tolerance may hide small elements, and the sample may miss a few written ones.
            may_differ = oracle.facts.traits.uneven or oracle.runner.updated
            if may_differ and _refuses(oracle, sample, [other_sample]):
                varying.append(other_sample)
                break
            continue
        noisy = (first, first_twin), (other, perturbed(other_sample))
        clearly = not _agree(oracle, other, first, probe, *noisy, loosely=True)
        if not clearly and _agree(oracle, other, first, probe, *noisy):
            continue
        varying.append(other_sample)
        if clearly or (len(varying) == _MOST_DOUBTFUL_SAMPLES and _refuses(oracle, sample, varying)):
            break
    else:
        untried = varying[_MOST_DOUBTFUL_SAMPLES:] if len(varying) >= _MOST_DOUBTFUL_SAMPLES else varying
        if not _refuses(oracle, sample, untried):
            return None
    if varying[0].probe is not DEFAULT_INPUTS:
        message = "One fixed answer passes for all of the problem's own inputs."
        oracle.context.findings.warn("constant-on-stock", message)
    return varying[0].probe


def _refuses(oracle: Oracle, remembered: InputSample, others: list[InputSample]) -> bool:
    """Whether the full comparison, reruns included, refuses one sample's answer on any of the others."""
    if not others:
        return False
    fixed = {name: tensor.clone() for name, tensor in _call(oracle, remembered).outputs[0].items()}
    return any(
        (want := oracle.expected(each).outputs[0]).keys() != fixed.keys()
        or isinstance(oracle.compare(want, fixed), Mismatch)
        for each in others
    )


def _check_inputs_matter(oracle: Oracle, sample: InputSample, first: Outputs) -> None:
    source = oracle.runner.source
    types = {at: layout.element for at, layout in enumerate(source.layouts) if at not in source.buffers}
    if len(types) < 2 or oracle.facts.is_random or oracle.workload != oracle.context.workloads[0]:
        return
    floats = [
        at for at, dtype in types.items() if dtype.is_floating_point and at not in oracle.runner.updated
    ]
    for position in (position for position in floats[:_MOST_INPUTS_TRIED] if types[position].itemsize > 1):
        changed = _thinned_output(
            oracle, replace(sample, perturbation=_LARGE_CHANGE, perturbed_input=position)
        )
        if all(torch.equal(first[name], changed[name]) for name in first):
            message = f"The reference's output does not depend on input {position}."
            oracle.context.findings.warn(f"ignored-input-{position}", message)


def _check_upstream_tolerance(oracle: Oracle, outputs: Outputs) -> None:
    tolerance = oracle.context.upstream.absolute_tolerance
    values = [each for each in returned(outputs).values() if len(each)]
    if (
        tolerance
        and values
        and all(each.is_floating_point() and each.abs().max() <= tolerance for each in values)
    ):
        message = f"Every output on its own inputs is below {tolerance:g}, so zeros pass the source's rules."
        oracle.context.findings.warn("under-source-tolerance", message)
