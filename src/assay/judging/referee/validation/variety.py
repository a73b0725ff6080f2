"""Finds out whether the reference's answer depends on its inputs, or one fixed answer would pass."""

from dataclasses import replace

import torch

from assay.checks.compared import Mismatch
from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS, VALUE_PROBES, Probe
from assay.checks.reruns import Outputs
from assay.judging.referee.reference.oracle import Oracle
from assay.judging.referee.validation.answers import agree, call, thinned, thinned_output

_MOST_INPUTS_TRIED = 6
_LARGE_CHANGE = 0.5
_MOST_DOUBTFUL_SAMPLES = 2
_DEFAULT_SAMPLES = 4  # a small answer in whole numbers may repeat by chance


def check_variety(oracle: Oracle, sample: InputSample, first: Outputs) -> Probe | None:
    """The first kind of inputs on which one fixed answer does not pass."""

    def perturbed(plain: InputSample) -> Outputs:
        return thinned_output(oracle, replace(plain, perturbation=oracle.tolerances.perturbation))

    first_twin = perturbed(sample)
    varying: list[InputSample] = []
    for probe in (
        (DEFAULT_INPUTS, *VALUE_PROBES) if oracle.can_probe else (DEFAULT_INPUTS,) * _DEFAULT_SAMPLES
    ):
        other_sample = oracle.next_sample(probe)
        if isinstance(answer := oracle.answer(other_sample), str):
            continue
        # A random reference must get the same numbers as in its other calls here.
        other = thinned_output(oracle, other_sample) if oracle.facts.is_random else thinned(answer.outputs[0])
        if agree(oracle, other, first, probe):
            # The sample's tolerance may hide small elements, and the sample may miss a few written ones.
            may_differ = oracle.facts.traits.uneven or oracle.runner.updated
            if may_differ and _refuses(oracle, sample, [other_sample]):
                varying.append(other_sample)
                break
            continue
        noisy = (first, first_twin), (other, perturbed(other_sample))
        clearly = not agree(oracle, other, first, probe, *noisy, loosely=True)
        if not clearly and agree(oracle, other, first, probe, *noisy):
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
    fixed = {name: tensor.clone() for name, tensor in call(oracle, remembered).outputs[0].items()}
    return any(
        (want := oracle.expected(each).outputs[0]).keys() != fixed.keys()
        or isinstance(oracle.compare(want, fixed), Mismatch)
        for each in others
    )


def check_inputs_matter(oracle: Oracle, sample: InputSample, first: Outputs) -> None:
    source = oracle.runner.source
    types = {at: layout.element for at, layout in enumerate(source.layouts) if at not in source.buffers}
    if len(types) < 2 or oracle.facts.is_random or oracle.workload != oracle.context.workloads[0]:
        return
    floats = [
        at for at, dtype in types.items() if dtype.is_floating_point and at not in oracle.runner.updated
    ]
    for position in (position for position in floats[:_MOST_INPUTS_TRIED] if types[position].itemsize > 1):
        changed = thinned_output(
            oracle, replace(sample, perturbation=_LARGE_CHANGE, perturbed_input=position)
        )
        is_same = all(torch.equal(first[name], changed[name]) for name in first)
        if is_same and oracle.runner.inputs(0)[1][position].any():  # a perturbation leaves zeros as they are
            message = f"The reference's output does not depend on input {position}."
            oracle.context.findings.warn(f"ignored-input-{position}", message)
