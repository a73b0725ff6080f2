"""Validates a workload with half the calls, where the first has shown that the problem is ordinary."""

from dataclasses import replace

from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS
from assay.checks.reruns import Outputs
from assay.judging.referee.reference.cache import ProblemFacts
from assay.judging.referee.reference.oracle import Oracle
from assay.judging.referee.validation.answers import agree, call, thinned, thinned_output
from assay.judging.referee.validation.repeatability import inspect_another, repeats, with_inspection


def if_ordinary(oracle: Oracle, sample: InputSample, first: Outputs) -> ProblemFacts | None:
    """Its facts, if its answer repeats and clearly follows its inputs. None if it needs every check."""
    earlier = oracle.context.cache.facts.get(oracle.context.workloads[0].id)
    if (
        earlier is None
        or earlier.is_random
        or earlier.is_constant_on_default_inputs
        or oracle.workload.backward
    ):
        return None
    result = inspect_another(oracle, sample)
    seen, other = result.reply, thinned(result.outputs[0])
    again = call(oracle, sample, seed=2)
    if seen.draws_random or not repeats(oracle, first, thinned(again.outputs[0])):
        return None
    twin = thinned_output(oracle, replace(sample, perturbation=oracle.tolerances.perturbation))
    is_alike = all(name in other and other[name].shape == each.shape for name, each in first.items())
    if not is_alike or agree(oracle, first, other, DEFAULT_INPUTS, (first, twin), loosely=True):
        return None
    return with_inspection(replace(oracle.facts, call_s=again.wall_ns / 1e9), seen)
