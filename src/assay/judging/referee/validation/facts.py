"""Collects the facts about one workload, from calls of the reference alone."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from assay.checks import comparison
from assay.checks.compared import OutputTraits
from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.checks.reruns import Outputs
from assay.checks.scales import small_elements
from assay.errors import ProblemError
from assay.judging.referee.call_runner import CallResult, returned
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.findings import WorkloadRecord
from assay.judging.referee.reference.cache import ProblemFacts
from assay.judging.referee.reference.oracle import Oracle
from assay.judging.referee.validation import later_workloads
from assay.judging.referee.validation.answers import call, thinned
from assay.judging.referee.validation.repeatability import with_repeatability
from assay.judging.referee.validation.variety import check_inputs_matter, check_variety
from assay.memory.layout import Layout
from assay.problem import Workload


def open_validated(
    context: EvalContext, workload: Workload, gradients: Sequence[Layout] = ()
) -> tuple[Oracle, WorkloadRecord]:
    """Takes the workload's memory, and adds its record to the findings."""
    context.release_memory()
    context.reserve_memory(context.program.input_bytes(workload))
    oracle = Oracle.open(context, workload, gradients)
    context.findings.workloads.append(record := oracle.new_record())
    return validate(oracle), record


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
    (oracle := replace(oracle, facts=facts)).reserve_memory()
    return oracle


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
    first = thinned(outputs)
    facts = ProblemFacts(
        outputs=tuple(map(Layout.of, returned(outputs).values())),
        non_finite=_non_finite(oracle, outputs),
        traits=_traits(oracle, outputs, first),
        peak_bytes=result.reply.peak_bytes,
    )
    replace(oracle, facts=facts).reserve_memory()
    ordinary = later_workloads.if_ordinary(replace(oracle, facts=facts), sample, first)
    facts = ordinary or with_repeatability(oracle, facts, sample, first)
    oracle = replace(oracle, facts=facts)
    varies_with: Probe | None = DEFAULT_INPUTS
    if oracle.workload.stored and not oracle.can_probe:
        findings.warn(
            "fixed-inputs", "The inputs are given, and cannot be varied. Answers could be remembered."
        )
    elif not (ordinary or facts.has_state):
        varies_with = check_variety(oracle, sample, first)
        if varies_with is DEFAULT_INPUTS:
            check_inputs_matter(oracle, sample, first)
    _check_upstream_tolerance(oracle, first)
    has_layers = context.workers.reference.await_model().has_dropout
    return replace(
        facts,
        updated_inputs=frozenset(oracle.runner.updated),
        has_dropout=has_layers or result.reply.skipped_dropout or context.program.takes_dropout_rate(),
        is_constant_on_default_inputs=varies_with is not DEFAULT_INPUTS,
        is_constant=varies_with is None,
        samples_used=oracle.sequence.count,
        warnings={name: note for name, note in findings.warnings.items() if name not in earlier},
    )


def _first_call(oracle: Oracle, sample: InputSample) -> CallResult:
    try:
        return call(oracle, sample, mode="measured")
    except WorkerFault as fault:
        types, program = oracle.tolerances.input_types, oracle.context.program
        has_other_floats = any(each.is_floating_point and each is not torch.float32 for each in types)
        if program.is_cast_upstream and program.cast is None and has_other_floats:
            fault.add_context("It may rely on its benchmark's cast, which `--precision fp32` makes. ")
        raise


def _traits(oracle: Oracle, outputs: Outputs, sampled: Outputs) -> OutputTraits:
    rules = {name: oracle.tolerances.of(each.dtype, DEFAULT_INPUTS) for name, each in outputs.items()}
    uneven = frozenset(name for name, each in outputs.items() if small_elements(each, rules[name]))
    floats = {name: each for name, each in sampled.items() if rules[name].relative and name not in uneven}
    return OutputTraits(
        uneven=uneven,
        sizes={
            name: float(each.abs().nan_to_num(0.0, 0.0, 0.0).mean())
            for name, each in floats.items()
            if len(each)
        },
        ignores_order=oracle.context.upstream.ignores_order,
    )


def _non_finite(oracle: Oracle, outputs: Outputs) -> int:
    tensors = list(outputs.values())
    count = comparison.count_non_finite(tensors)
    if count and count == sum(tensor.numel() for tensor in tensors):
        raise ProblemError("The reference gives only NaN or infinity on its own inputs.")
    if count:
        message = f"{count:,} of the reference's outputs on its own inputs are NaN or infinite."
        oracle.context.findings.warn("non-finite-output", message)
    return count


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
