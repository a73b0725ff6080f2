"""Probes: distributions of input values that expose bugs which a problem's default inputs hide."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch

from assay.suite import SuiteCase

_OUTLIERS = 8


PACKED_WIDTH = 2.0**-10


@dataclass(frozen=True)
class IntegerDraws:
    """Other results for the calls that draw integers."""

    change: Callable[[torch.Tensor, int, int], torch.Tensor]
    """From the drawn values, flattened, and the lowest and highest that could have been drawn."""
    reorder: Callable[[torch.Tensor], torch.Tensor] = lambda order: order
    """For a permutation."""
    is_drawable: bool = True

    def replace(self, drawn: torch.Tensor, possible: range | None) -> torch.Tensor:
        flat = drawn.flatten()
        if drawn.numel():
            changed = self.change(flat, possible[0], possible[-1]) if possible else self.reorder(flat)
            drawn.copy_(changed.view(drawn.shape))
        return drawn


@dataclass(frozen=True)
class Probe:
    id: str
    description: str
    transform: Callable[[torch.Tensor], object] | None
    """Transforms standard normal values in place. None keeps the problem's own random values."""
    least_tolerance: float = 1e-2
    """The least relative tolerance. Extreme values cost a right kernel digits, and expose gross bugs."""
    integers: IntegerDraws | None = None
    edits_own_values: bool = False
    """`transform` gets the problem's own random values in place of normal ones."""
    magnitude: float = 1.0
    """Of its large values, or of all where they are tiny. Any other than 1 compounds in a product."""
    makes_ties: bool = False
    """Some of its values are equal, or are once they have been rounded."""
    only: int | None = None
    """The number of the one random call that it replaces. None replaces all."""

    def fill(self, tensor: torch.Tensor) -> None:
        """A complex number's two parts are drawn as two floats."""
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
        if self.transform:
            self.transform(tensor if self.edits_own_values else tensor.normal_())


@dataclass(frozen=True)
class _Edges:
    """Enlarges each axis's first and last slice, since a long sum hides a small dropped tail."""

    factor: float

    def __call__(self, z: torch.Tensor) -> None:
        for axis in (axis for axis, size in enumerate(z.shape) if size >= 4):
            z.select(axis, 0).normal_(std=self.factor)
            z.select(axis, -1).normal_(std=self.factor)


def spread_over(probe: Probe, inputs: int) -> list[Probe]:
    """Edges on all inputs, whose product has the probe's scale. A normalised product hides one input's."""
    if not isinstance(probe.transform, _Edges):
        return []
    factor = probe.transform.factor ** (1 / inputs)
    description = f"inputs whose first and last elements are {factor:.3g} times as large"
    return [replace(probe, description=description, transform=_Edges(factor), magnitude=factor)]


def _sparse(z: torch.Tensor) -> None:
    z.masked_fill_(torch.empty_like(z, dtype=torch.bool).bernoulli_(0.9), 0)


def _mixed_scales(z: torch.Tensor) -> None:
    # On the CPU, since loading each further kind of GPU kernel takes time.
    scales = torch.logspace(-2, 2, len(z), device="cpu")[torch.randperm(len(z), device="cpu")]
    z.mul_(scales.to(z.device, non_blocking=True).view(-1, *[1] * (z.dim() - 1)))


def _outliers(z: torch.Tensor) -> None:
    """A few values large enough to move the overall mean, so that a skipped element shows."""
    size = min(max(z.numel() ** 0.5, 8.0), torch.finfo(z.dtype).max ** 0.25)
    places = torch.randint(z.numel(), (_OUTLIERS,), device="cpu").to(z.device, non_blocking=True)
    z.put_(places, torch.randn(_OUTLIERS, device=z.device, dtype=z.dtype) * size)


def _spread(z: torch.Tensor) -> None:
    z.mul_(torch.empty_like(z).uniform_(-7, 3).exp_())


def _ramp(rise: float) -> Callable[[torch.Tensor], object]:
    """A slope along the last axis: a running maximum changes at every element, or never."""
    return lambda z: z.mul_(0.01).add_(torch.linspace(-rise, rise, z.shape[-1], device=z.device))


def _blank_rows(z: torch.Tensor) -> None:
    z[1::2].zero_()


def _packed(z: torch.Tensor) -> None:
    """Evenly spaced, in a random order along the last axis. Half precision cannot tell them apart."""
    count, wide = z.shape[-1], torch.promote_types(z.dtype, torch.float32)
    order, turns = (
        torch.randperm(count, device=z.device),
        torch.randint(count, (*z.shape[:-1], 1), device=z.device),
    )
    z.copy_((order.to(wide) + turns.to(wide)).remainder_(count).mul_(PACKED_WIDTH / count).add_(1))


def _masked_start(values: torch.Tensor) -> None:
    values[..., : values.shape[-1] // 2] = -torch.inf


def _coin(values: torch.Tensor, chance: float) -> torch.Tensor:
    return torch.rand(len(values), device=values.device) < chance


def _some_at_ends(values: torch.Tensor, low: int, high: int) -> torch.Tensor:
    """The first and the last always are, since a few values would often have neither."""
    values = values.masked_fill(_coin(values, 0.25), low).masked_fill_(_coin(values, 0.25), high)
    values[0], values[-1] = low, high
    return values


def _repeated(values: torch.Tensor, low: int, high: int) -> torch.Tensor:
    """Two of the drawn values, each in a run. As sorted offsets they give empty segments."""
    return torch.where(
        torch.arange(len(values), device=values.device) <= len(values) // 2, values[0], values[-1]
    )


def _integer_probe(name: str, description: str, draws: IntegerDraws) -> Probe:
    return Probe(name, description, None, integers=draws)


def ignored_label(label: int) -> Probe:
    def change(values: torch.Tensor, low: int, high: int) -> torch.Tensor:
        is_label = values.dtype is torch.int64 and len(values) > 1
        return (
            values.index_fill(0, torch.arange(0, len(values), 3, device=values.device), label)
            if is_label
            else values
        )

    return _integer_probe(
        "ignored-label", f"labels of {label}, which the loss ignores", IntegerDraws(change, is_drawable=False)
    )


DEFAULT_INPUTS = Probe("stock", "the problem's own inputs", None, least_tolerance=0.0)
# The scale varies, so that an average over many elements cannot be cached.
SIGNED = Probe("signed", "inputs of both signs", lambda z: z.mul_(2 ** random.uniform(-1, 1)), 0.0)
EDGES = Probe("edges", "inputs with large first and last elements", _Edges(30), magnitude=30)
OUTLIERS = Probe("outliers", "inputs with a few outliers", _outliers, magnitude=8)

VALUE_PROBES = (
    SIGNED,
    Probe("wide", "inputs around ±8", lambda z: z.mul_(8), magnitude=8),
    Probe("huge", "inputs around ±100", lambda z: z.mul_(100), magnitude=100),
    # These two leave little variance, which one-pass formulas and sequential sums find only roughly.
    Probe("tiny", "inputs around ±0.001", lambda z: z.mul_(0.001), 0.1, magnitude=0.001, makes_ties=True),
    Probe("near-one", "inputs close to 1", lambda z: z.mul_(0.02).add_(1), 0.1, makes_ties=True),
    Probe("offset", "inputs around 10", lambda z: z.add_(10), magnitude=10),
    Probe("negative", "negative inputs", lambda z: z.abs_().add_(0.1).neg_()),
    Probe("far-negative", "inputs below -120", lambda z: z.abs_().add_(1).mul_(-120), magnitude=200),
    Probe("sparse", "inputs that are 90% zeros", _sparse, makes_ties=True),
    # No zeros: a relative perturbation cannot move them, to show whether the answer depends on a tie.
    Probe(
        "ties",
        "inputs with many equal values",
        lambda z: z.floor_().clamp_(-2, 1).add_(0.25),
        makes_ties=True,
    ),
    EDGES,
    Probe("huge-edges", "inputs with huge first and last elements", _Edges(1e4), magnitude=1e4),
    Probe(
        "mixed-scales", "batch items scaled from 0.01 to 100", _mixed_scales, magnitude=100, makes_ties=True
    ),
    OUTLIERS,
)

PACKED = Probe("packed", "distinct inputs packed closely together", _packed, 0.0, makes_ties=True)
INTEGER_PROBES = (
    _integer_probe(
        "lowest",
        "integers that are all the lowest possible",
        IntegerDraws(lambda values, low, _: torch.full_like(values, low), lambda order: order.sort().values),
    ),
    _integer_probe(
        "highest",
        "integers that are all the highest possible",
        IntegerDraws(
            lambda values, _, high: torch.full_like(values, high),
            lambda order: order.sort(descending=True).values,
        ),
    ),
    _integer_probe(
        "ends", "integers of which many are the lowest or highest possible", IntegerDraws(_some_at_ends)
    ),
    _integer_probe("repeats", "integers that repeat", IntegerDraws(_repeated)),
)
STRICT_PROBES = (*VALUE_PROBES, PACKED, *INTEGER_PROBES)
MINUS_INFINITY = Probe(
    "minus-infinity", "inputs whose rows start with -inf", _masked_start, edits_own_values=True
)

FURTHER_PROBES = (
    Probe("uniform", "inputs from 0 to 1", lambda z: z.uniform_()),
    Probe("spread", "inputs of many magnitudes", _spread),
    Probe("rising", "inputs that rise along the last axis", _ramp(4)),
    Probe("falling", "inputs that fall along the last axis", _ramp(-4)),
    Probe("blank-rows", "inputs whose every second item is zero", _blank_rows),
)
"""Not part of the strict rules. Suites may use them, and an audit tries them on surviving mutants."""
_BY_ID = {probe.id: probe for probe in (DEFAULT_INPUTS, *STRICT_PROBES, *FURTHER_PROBES)}


def combined(probes: Sequence[Probe], alone: int | None = None) -> Probe:
    """Each gets its part of the first axis. With `alone`, all other parts are then set to zero."""

    def transform(z: torch.Tensor) -> None:
        parts = torch.atleast_1d(z).tensor_split(len(probes))
        for number, (probe, part) in enumerate(zip(probes, parts, strict=True)):
            if probe.transform and len(part):
                probe.transform(part)
            if alone not in (None, number):
                part.zero_()

    names = ", ".join(each.id for each in probes)
    return Probe(f"{names} {alone}", f"a batch that combines the probes {names}", transform)


def probe_for(case: SuiteCase) -> Probe:
    family = _BY_ID[case.probe]
    if (transform := family.transform) is None or (case.scale, case.shift, case.rtol) == (1, 0, None):
        return family

    def moved(z: torch.Tensor) -> None:
        transform(z)
        z.mul_(case.scale).add_(case.shift)

    varies_little = abs(case.scale) <= 0.02 * max(abs(case.shift), 1)
    least = max(family.least_tolerance, 0.1 if varies_little else 0.01) if case.rtol is None else case.rtol
    words = f"{family.description}, times {case.scale:g} plus {case.shift:g}"
    magnitude = max(family.magnitude * abs(case.scale), abs(case.shift))
    name = f"{family.id}*{case.scale:g}{case.shift:+g}"
    return Probe(
        name, words, moved, least, magnitude=magnitude, makes_ties=family.makes_ties or varies_little
    )
