"""Asks whether a problem can tell right from wrong at all. The candidate builds meanwhile."""

from dataclasses import dataclass, replace

import torch

from assay.checks import comparison
from assay.checks.checker import Mismatch, Outputs
from assay.checks.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS, VALUE_PROBES, Probe
from assay.errors import ProblemError
from assay.judging.referee.call_runner import Played
from assay.judging.referee.workload_checker import Examiner
from assay.memory.layout import Layout
from assay.verdict import Note

CONSTANT = "A fixed answer passes on all inputs: the output is constant, or lost in rounding errors."

_SAMPLE_ELEMENTS = 1 << 20
_MOST_INPUTS_TRIED = 6
_LARGE_CHANGE = 0.5
# TF32 errs by a thousandth, and by some sixty times as much as a nudge makes it move.
_LOOSE_RELATIVE, _LOOSE_NOISE = 0.02, 64
_MOST_DOUBTFUL_DRAWS = 2
_PLAIN_DRAWS = 4  # a small answer in whole numbers may repeat by chance


@dataclass(frozen=True)
class Health:
    outputs: tuple[Layout, ...]
    call_s: float
    has_dropout: bool
    stock_is_constant: bool
    is_constant: bool
    is_random: bool
    non_finite: int
    draws: int
    warnings: dict[str, Note]


def survey(examiner: Examiner) -> Health:
    """Raises ProblemError for a problem that cannot be judged, and warns of lesser flaws."""
    court = examiner.court
    if (found := court.memo.health.get(examiner.workload.id)) is None:
        found = _survey(examiner)
        if not examiner.has_state:
            court.memo.health[examiner.workload.id] = found
    court.instance(court.reference)
    examiner.is_random, examiner.stock_non_finite = found.is_random, found.non_finite
    examiner.drawn = found.draws
    court.findings.warnings |= found.warnings
    return found


def _survey(examiner: Examiner) -> Health:
    court = examiner.court
    earlier = set(court.findings.warnings)
    draw = examiner.next_draw(DEFAULT_INPUTS)
    played = _play(examiner, draw, seed=1)
    outputs = played.outputs[0]
    examiner.check_form(outputs, outputs)
    layouts = tuple(map(Layout.of, outputs.values()))
    _check_finite(examiner, outputs)
    first = _sample(outputs)
    again = _play(examiner, draw, seed=2)
    if not _agree(examiner, first, _sample(again.outputs[0]), DEFAULT_INPUTS):
        _explain_disagreement(examiner, draw, first)
    varies_with: Probe | None = DEFAULT_INPUTS
    if examiner.workload.stored and not examiner.table.source.can_probe:
        court.warn("fixed-inputs", "The inputs are given, and cannot be varied. Answers could be remembered.")
    elif not examiner.has_state and (varies_with := _check_variety(examiner, draw, first)) is DEFAULT_INPUTS:
        _check_inputs_matter(examiner, draw, first)
    tolerance = court.home.absolute_tolerance
    if tolerance and all(
        sample.is_floating_point() and sample.abs().max() <= tolerance
        for sample in first.values()
        if len(sample)
    ):
        court.warn(
            "under-source-tolerance",
            f"Every stock output is below {tolerance:g}, so zeros pass the source's rules.",
        )
    layers = court.instance(court.reference).has_dropout
    has_dropout = layers or played.reply.skipped_dropout or court.program.takes_dropout_rate()
    return Health(
        outputs=layouts,
        call_s=again.wall_ns / 1e9,
        has_dropout=has_dropout,
        stock_is_constant=varies_with is not DEFAULT_INPUTS,
        is_constant=varies_with is None,
        is_random=examiner.is_random,
        non_finite=examiner.stock_non_finite,
        draws=examiner.drawn,
        warnings={name: note for name, note in court.findings.warnings.items() if name not in earlier},
    )


def _play(examiner: Examiner, draw: InputSample, *, seed: int = 1) -> Played:
    examiner.court.instance(examiner.court.reference)
    examiner.deal([draw], seed=seed)
    return examiner.table.play(examiner.court.reference)


def _sample(outputs: Outputs) -> Outputs:
    """A copy of elements spread evenly over each output."""
    samples = {}
    for name, tensor in outputs.items():
        values = comparison.workable(tensor)
        if tensor.numel() <= _SAMPLE_ELEMENTS:
            samples[name] = values.flatten().clone()
        else:  # a large prime stride shares no period with the shape
            positions = torch.arange(_SAMPLE_ELEMENTS, device=tensor.device) * 2_654_435_761 % tensor.numel()
            samples[name] = values.take(positions)
    return samples


def _agree(
    examiner: Examiner,
    first: Outputs,
    second: Outputs,
    probe: Probe,
    *noisy: tuple[Outputs, Outputs],
    loosely: bool = False,
) -> bool:
    """Each of `noisy` is a pair of runs that differ by rounding alone.

    What disagrees even `loosely` is further apart than a run in float64 could excuse.
    """
    for name, expected in first.items():
        if name not in second or second[name].shape != expected.shape:
            return False
        tolerance = examiner.tolerances.of(expected.dtype, probe)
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


def _check_finite(examiner: Examiner, outputs: Outputs) -> None:
    tensors = list(outputs.values())
    examiner.stock_non_finite = count = comparison.count_non_finite(tensors)
    if count and count == sum(tensor.numel() for tensor in tensors):
        raise ProblemError("The reference gives only NaN or infinity on its own inputs.")
    if count:
        examiner.court.warn(
            "non-finite-output", f"{count:,} of the reference's stock outputs are NaN or infinite."
        )


def _explain_disagreement(examiner: Examiner, draw: InputSample, first: Outputs) -> None:
    court = examiner.court
    examiner.is_random = True
    court.construct(court.reference, court.recipe)
    fresh, repeated = (_sample(_play(examiner, draw).outputs[0]) for _ in range(2))
    if not _agree(examiner, first, fresh, DEFAULT_INPUTS):
        raise ProblemError("The reference disagrees with itself on the same inputs and the same seed.")
    if _agree(examiner, first, repeated, DEFAULT_INPUTS):
        court.warn(
            "random-reference",
            "The reference draws random numbers. A candidate must draw the same ones from torch.",
        )
        return
    examiner.has_state = True
    court.construct(court.reference, court.recipe)  # it must have seen just the calls that the candidate has
    court.warn(
        "stateful-reference",
        "The reference's answer depends on earlier calls, so only stock inputs are checked.",
    )


def _check_variety(examiner: Examiner, draw: InputSample, first: Outputs) -> Probe | None:
    """The first kind of inputs on which one fixed answer does not pass."""

    def perturbed(plain: InputSample) -> Outputs:
        return _sample(
            _play(examiner, replace(plain, perturbation=examiner.tolerances.perturbation)).outputs[0]
        )

    first_twin = perturbed(draw)
    varying: list[InputSample] = []
    for probe in (
        (DEFAULT_INPUTS, *VALUE_PROBES)
        if examiner.table.source.can_probe
        else (DEFAULT_INPUTS,) * _PLAIN_DRAWS
    ):
        other_draw = examiner.next_draw(probe)
        if isinstance(examiner.answer(other_draw), str):
            continue
        other = _sample(_play(examiner, other_draw).outputs[0])
        if _agree(examiner, other, first, probe):
            continue
        noisy = (first, first_twin), (other, perturbed(other_draw))
        plainly = not _agree(examiner, other, first, probe, *noisy, loosely=True)
        if not plainly and _agree(examiner, other, first, probe, *noisy):
            continue
        varying.append(other_draw)
        if plainly or (len(varying) == _MOST_DOUBTFUL_DRAWS and _refuses(examiner, draw, varying)):
            break
    else:
        untried = varying[_MOST_DOUBTFUL_DRAWS:] if len(varying) >= _MOST_DOUBTFUL_DRAWS else varying
        if not _refuses(examiner, draw, untried):
            return None
    if varying[0].probe is not DEFAULT_INPUTS:
        examiner.court.warn(
            "constant-on-stock", "One fixed answer passes for all of the problem's own inputs."
        )
    return varying[0].probe


def _refuses(examiner: Examiner, remembered: InputSample, others: list[InputSample]) -> bool:
    """Whether the whole rule, with its dearer steps, refuses one draw's answer on any of the others."""
    if not others:
        return False
    fixed = {name: tensor.clone() for name, tensor in _play(examiner, remembered).outputs[0].items()}
    return any(
        isinstance(examiner.finding(examiner.expected(other).outputs[0], fixed), Mismatch) for other in others
    )


def _check_inputs_matter(examiner: Examiner, draw: InputSample, first: Outputs) -> None:
    layouts = examiner.table.source.layouts
    inputs = [position for position in range(len(layouts)) if position not in examiner.table.source.buffers]
    floats = [position for position in inputs if layouts[position].element.is_floating_point]
    if len(inputs) < 2 or examiner.workload != examiner.court.workloads[0]:
        return
    for position in (
        position for position in floats[:_MOST_INPUTS_TRIED] if layouts[position].element.itemsize > 1
    ):
        changed = _sample(
            _play(examiner, replace(draw, perturbation=_LARGE_CHANGE, perturbed_input=position)).outputs[0]
        )
        if all(torch.equal(first[name], changed[name]) for name in first):
            examiner.court.warn(
                f"ignored-input-{position}", f"The reference's output does not depend on input {position}."
            )
