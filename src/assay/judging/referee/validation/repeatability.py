"""Finds out whether the reference draws random numbers, or depends on earlier calls."""

from dataclasses import replace

import torch

from assay.checks import comparison
from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS
from assay.checks.reruns import Outputs
from assay.errors import ProblemError
from assay.judging.protocol.worker import Returned
from assay.judging.referee.call_runner import CallResult
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.reference.cache import ProblemFacts
from assay.judging.referee.reference.oracle import Oracle
from assay.judging.referee.validation.answers import call, thinned, thinned_output

_MORE_SEEDS, _FEW_ELEMENTS = 32, 4096
_REORDERED_SHARE, _REORDERED_ERROR = 0.02, 8
_RANDOM = "The reference draws random numbers. A candidate that draws others is compared by distribution."


def with_repeatability(
    oracle: Oracle, facts: ProblemFacts, sample: InputSample, first: Outputs
) -> ProblemFacts:
    """`first` is the reference's answer to its first call, which was on `sample`."""
    again = call(oracle, sample, seed=2)
    facts = replace(facts, call_s=again.wall_ns / 1e9)
    if not repeats(oracle, first, thinned(again.outputs[0])):
        facts = replace(facts, is_random=True, has_state=_has_state(oracle, sample, first))
    return facts if facts.has_state else _inspect(oracle, facts, sample, first)


def repeats(oracle: Oracle, first: Outputs, second: Outputs) -> bool:
    """Atomic sums change their order from call to call. In a narrow type, a few then lie far apart."""

    def is_near(name: str, expected: torch.Tensor) -> bool:
        if name not in second or second[name].shape != expected.shape:
            return False
        tolerance = oracle.tolerances.of(expected.dtype, DEFAULT_INPUTS)
        if comparison.certainly_close(expected, second[name], tolerance):
            return True
        found = comparison.compare(expected, second[name], tolerance)
        is_rare = found.mismatched <= _REORDERED_SHARE * found.elements
        return is_rare and found.largest_error <= _REORDERED_ERROR * tolerance.relative

    return all(is_near(*each) for each in first.items())


def _has_state(oracle: Oracle, sample: InputSample, first: Outputs) -> bool:
    """For a reference that has given two answers to one sample. If not, it draws random numbers."""
    if not _is_repeatable(oracle, sample, first):
        raise ProblemError("The reference disagrees with itself on the same inputs and the same seed.")
    if repeats(oracle, first, thinned_output(oracle, sample)):
        return False
    return _note_state(oracle)


def _inspect(oracle: Oracle, facts: ProblemFacts, sample: InputSample, first: Outputs) -> ProblemFacts:
    """On other inputs. A cache or a running maximum changes with those, and not with a repeated call."""
    seen = inspect_another(oracle, sample).reply
    remembers = not repeats(oracle, first, thinned_output(oracle, sample))
    if remembers and _is_repeatable(oracle, sample, first):
        return replace(facts, work=seen.work, is_random=True, has_state=_note_state(oracle))
    is_random = facts.is_random or (seen.draws_random and _may_repeat_by_chance(oracle, sample, first))
    if is_random:
        oracle.context.findings.warn("random-reference", _RANDOM)
    return with_inspection(replace(facts, is_random=is_random), seen)


def inspect_another(oracle: Oracle, sample: InputSample) -> CallResult:
    """Watches the reference's operators on other inputs than those of `sample`."""
    other = replace(sample, seed=sample.seed ^ 1)
    try:
        return call(oracle, other, mode="inspected")
    except WorkerFault as fault:  # not all code runs under a dispatch mode
        if fault.fatal:
            raise
        return call(oracle, other, mode="with_buffers")


def with_inspection(facts: ProblemFacts, seen: Returned) -> ProblemFacts:
    return replace(
        facts,
        work=seen.work,
        changes_buffers=bool(seen.changed_buffers),
        traits=replace(
            facts.traits,
            has_free_order=seen.has_free_order,
            selects=seen.selects,
            may_use_tf32=seen.may_use_tf32,
        ),
        ignored_label=seen.ignored_label,
    )


def _may_repeat_by_chance(oracle: Oracle, sample: InputSample, first: Outputs) -> bool:
    """For a reference that draws numbers and has given one answer twice. It may only be making layers."""
    if any(not each.dtype.to_real().is_floating_point for each in first.values()):
        return True
    seeds = range(3, 3 + _MORE_SEEDS) if sum(map(len, first.values())) <= _FEW_ELEMENTS else ()
    return any(
        not repeats(oracle, first, thinned(call(oracle, sample, seed=seed).outputs[0])) for seed in seeds
    )


def _is_repeatable(oracle: Oracle, sample: InputSample, first: Outputs) -> bool:
    """Whether a new instance gives the first answer again."""
    oracle.context.workers.reference.construct(oracle.models.init)
    return repeats(oracle, first, thinned_output(oracle, sample))


def _note_state(oracle: Oracle) -> bool:
    context = oracle.context
    # It must have seen just the calls that the candidate has.
    context.workers.reference.construct(oracle.models.init)
    message = "The reference's answer depends on earlier calls, so only its own inputs are checked."
    context.findings.warn("stateful-reference", message)
    return True
