"""Probes: distributions of input values that expose bugs which a problem's default inputs hide."""

import random
from collections.abc import Callable
from dataclasses import dataclass

import torch

from assay.suite import SuiteCase

_OUTLIERS = 8


@dataclass(frozen=True)
class Probe:
    id: str
    description: str
    transform: Callable[[torch.Tensor], object] | None
    """Transforms standard normal values in place. None keeps the problem's own random values."""
    least_tolerance: float = 1e-2
    """The least relative tolerance. Extreme values cost a right kernel digits, and expose gross bugs."""

    def fill(self, tensor: torch.Tensor) -> None:
        if self.transform:
            self.transform(tensor.normal_())


def _edges(factor: float) -> Callable[[torch.Tensor], None]:
    """Enlarges each axis's first and last slice, since a long sum hides a small dropped tail."""

    def enlarge(z: torch.Tensor) -> None:
        for axis in (axis for axis, size in enumerate(z.shape) if size >= 4):
            z.select(axis, 0).normal_(std=factor)
            z.select(axis, -1).normal_(std=factor)

    return enlarge


def _sparse(z: torch.Tensor) -> None:
    z.masked_fill_(torch.empty_like(z, dtype=torch.bool).bernoulli_(0.9), 0)


def _mixed_scales(z: torch.Tensor) -> None:
    # On the CPU, since loading each further kind of GPU kernel takes time.
    scales = torch.logspace(-2, 2, len(z), device="cpu")[torch.randperm(len(z), device="cpu")]
    z.mul_(scales.to(z.device).view(-1, *[1] * (z.dim() - 1)))


def _outliers(z: torch.Tensor) -> None:
    """A few values large enough to move the overall mean, so that a skipped element shows."""
    size = min(max(z.numel() ** 0.5, 8.0), torch.finfo(z.dtype).max ** 0.25)
    places = torch.randint(z.numel(), (_OUTLIERS,), device="cpu").to(z.device)
    z.put_(places, torch.randn(_OUTLIERS, device=z.device, dtype=z.dtype) * size)


def _spread(z: torch.Tensor) -> None:
    z.mul_(torch.empty_like(z).uniform_(-7, 3).exp_())


def _ramp(rise: float) -> Callable[[torch.Tensor], object]:
    """A slope along the last axis: a running maximum changes at every element, or never."""
    return lambda z: z.mul_(0.01).add_(torch.linspace(-rise, rise, z.shape[-1], device=z.device))


def _blank_rows(z: torch.Tensor) -> None:
    z[1::2].zero_()


DEFAULT_INPUTS = Probe("stock", "the problem's own inputs", None, least_tolerance=0.0)
# The scale varies, so that an average over many elements cannot be cached.
SIGNED = Probe("signed", "inputs of both signs", lambda z: z.mul_(2 ** random.uniform(-1, 1)), 0.0)
EDGES = Probe("edges", "inputs with large first and last elements", _edges(30))
OUTLIERS = Probe("outliers", "inputs with a few outliers", _outliers)

VALUE_PROBES = (
    SIGNED,
    Probe("wide", "inputs around ±8", lambda z: z.mul_(8)),
    Probe("huge", "inputs around ±100", lambda z: z.mul_(100)),
    # These two leave little variance, which one-pass formulas and sequential sums find only roughly.
    Probe("tiny", "inputs around ±0.001", lambda z: z.mul_(0.001), 0.1),
    Probe("near-one", "inputs close to 1", lambda z: z.mul_(0.02).add_(1), 0.1),
    Probe("offset", "inputs around 10", lambda z: z.add_(10)),
    Probe("negative", "negative inputs", lambda z: z.abs_().add_(0.1).neg_()),
    Probe("far-negative", "inputs below -120", lambda z: z.abs_().add_(1).mul_(-120)),
    Probe("sparse", "inputs that are 90% zeros", _sparse),
    # No zeros: a relative perturbation cannot move them, to show whether the answer depends on a tie.
    Probe("ties", "inputs with many equal values", lambda z: z.floor_().clamp_(-2, 1).add_(0.25)),
    EDGES,
    Probe("huge-edges", "inputs with huge first and last elements", _edges(1e4)),
    Probe("mixed-scales", "batch items scaled from 0.01 to 100", _mixed_scales),
    OUTLIERS,
)

FURTHER_PROBES = (
    Probe("uniform", "inputs from 0 to 1", lambda z: z.uniform_()),
    Probe("spread", "inputs of many magnitudes", _spread),
    Probe("rising", "inputs that rise along the last axis", _ramp(4)),
    Probe("falling", "inputs that fall along the last axis", _ramp(-4)),
    Probe("blank-rows", "inputs whose every second item is zero", _blank_rows),
)
"""Not part of the strict rules. Suites may use them, and an audit tries them on surviving mutants."""
_BY_ID = {probe.id: probe for probe in (DEFAULT_INPUTS, *VALUE_PROBES, *FURTHER_PROBES)}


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
    return Probe(f"{family.id}*{case.scale:g}{case.shift:+g}", words, moved, least)
