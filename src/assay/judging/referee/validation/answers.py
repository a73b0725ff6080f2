"""Samples of the reference's answers, and whether two of them agree."""

from dataclasses import replace

from assay.checks import comparison
from assay.checks.chunks import spread
from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import Probe
from assay.checks.reruns import Outputs
from assay.judging.protocol.worker import CallMode
from assay.judging.referee.call_runner import CallResult
from assay.judging.referee.reference.oracle import Oracle

_KEPT_ELEMENTS = 1 << 20
# TF32 errs by a thousandth, and by some sixty times as much as perturbed inputs move the result.
_LOOSE_RELATIVE, _LOOSE_NOISE = 0.02, 64
# A perturbation of inputs in half precision is larger than any of the reference's own roundings.
_HALF_ROUNDING, _LOOSE_HALF_NOISE = 2.0**-10, 2


def call(oracle: Oracle, sample: InputSample, *, seed: int = 1, mode: CallMode = "plain") -> CallResult:
    reference = oracle.context.workers.reference
    reference.await_model()
    oracle.set_inputs([sample], seed=seed)
    return oracle.runner.call(reference, mode=mode)


def thinned_output(oracle: Oracle, sample: InputSample) -> Outputs:
    return thinned(call(oracle, sample).outputs[0])


def thinned(outputs: Outputs) -> Outputs:
    """A copy of elements spread evenly over each output."""
    kept = {}
    for name, tensor in outputs.items():
        values = comparison.workable(tensor)
        if tensor.numel() <= _KEPT_ELEMENTS:
            kept[name] = values.flatten().clone()
        else:
            kept[name] = values.take(spread(_KEPT_ELEMENTS, tensor.numel(), tensor.device))
    return kept


def agree(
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
    factor = _LOOSE_HALF_NOISE if oracle.tolerances.input_rounding >= _HALF_ROUNDING else _LOOSE_NOISE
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
            errors = [rows * factor for rows in errors] if loosely else errors
            noise = comparison.row_maximum(noise or errors, errors)
        if not comparison.passes(comparison.measure(expected, second[name], tolerance, noise=noise)):
            return False
    return True
