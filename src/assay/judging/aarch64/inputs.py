"""The arguments of one call. Floats meet the probes of the other targets, and integers have their own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from assay.checks import probes
from assay.checks.probes import Probe
from assay.checks.randomness import seed_everything
from assay.formats.cfunction.signature import Argument, Signature

Array = NDArray[Any]
Arrays = dict[str, Array]
Position = Callable[[Generator, int], int]
"""Chooses among so many elements."""


def _anywhere(generator: Generator, count: int) -> int:
    return int(generator.integers(count))


def _near_the_end(generator: Generator, count: int) -> int:
    """So that the cost of a search hardly depends on the seed."""
    return count - 1 - _anywhere(generator, min(8, 1 + count // 4))


@dataclass(frozen=True)
class InputFamily:
    probe: Probe
    integers: Callable[[int, int], list[int]] | None = None
    """InputFile the lowest and the highest, those to choose among."""
    peak: tuple[Position, int] | None = None
    """Where one element lies above (1) or below (-1) all the others."""
    stop: Position = _near_the_end
    """Where a string ends, or an array stops being like another."""


@dataclass(frozen=True)
class ArgumentSample:
    family: InputFamily
    seed: int
    at_end: bool
    """Arrays end at a guard page. Otherwise they start at one."""


def _named(name: str, description: str) -> Probe:
    return Probe(name, description, None, least_tolerance=0.0)


DEFAULT_INPUTS = InputFamily(probes.DEFAULT_INPUTS)
_INTEGERS = (
    InputFamily(_named("extremes", "the lowest and the highest integers"), lambda low, high: [low, high]),
    InputFamily(_named("highest", "the highest integers alone"), lambda _, high: [high]),
    InputFamily(_named("lowest", "the lowest integers alone"), lambda low, _: [low]),
    InputFamily(_named("small", "integers close to zero"), lambda *_: [-2, -1, 0, 1, 2]),
    InputFamily(
        _named("middle", "integers in the middle of their range"),
        lambda a, b: [(a + b) // 2, (a + b) // 2 + 1],
    ),
)
# A maximum or a search that skips an element is right on nearly all other inputs.
_POSITIONS: dict[str, Position] = {
    "first": lambda *_: 0,
    "last": lambda _, count: count - 1,
    "inner": _anywhere,
}
_PEAKS = tuple(
    InputFamily(_named(f"{where}-{what}", f"inputs whose {where} element is the {what}"), peak=(place, sign))
    for where, place in _POSITIONS.items()
    for what, sign in (("highest", 1), ("lowest", -1))
)
_STOPS = (
    InputFamily(_named("ends-at-once", "inputs that end at once"), stop=_POSITIONS["first"]),
    InputFamily(_named("ends-late", "inputs that end as late as they can"), stop=lambda _, count: count),
    *[InputFamily(_named("ends-early", "inputs that end early"), stop=lambda c, n: _anywhere(c, min(n, 70)))]
    * 6,
    *[InputFamily(_named("ends-anywhere", "inputs that end anywhere"), stop=_anywhere)] * 6,
)


def families(signature: Signature, *, further: bool = False) -> list[InputFamily]:
    arguments = signature.arguments
    found = [DEFAULT_INPUTS] * 4
    if _has_floats(signature):
        found += map(InputFamily, probes.VALUE_PROBES + (probes.FURTHER_PROBES if further else ()))
    if any(not each.is_float for each in arguments):
        found += _INTEGERS
    return [*found, *_PEAKS, *(_STOPS if any(each.is_string or each.like for each in arguments) else ())]


def timed_families(signature: Signature) -> list[InputFamily]:
    return [
        DEFAULT_INPUTS,
        *(
            map(InputFamily, (probes.SIGNED, probes.OUTLIERS))
            if _has_floats(signature)
            else [DEFAULT_INPUTS] * 2
        ),
    ]


def _has_floats(signature: Signature) -> bool:
    return any(each.is_float and each.is_pointer for each in signature.arguments)


def drawn(signature: Signature, sample: ArgumentSample) -> Arrays:
    """Outputs too, so that a kernel cannot count on what it finds there."""
    seed_everything(sample.seed)
    generator, family = numpy.random.default_rng(sample.seed), sample.family
    with numpy.errstate(over="ignore"):
        values = {
            each.name: (_floats if each.is_float else _integers)(each, family, generator).astype(each.element)
            for each in signature.arguments
        }
    for each in (each for each in signature.arguments if each.is_string or each.like):
        own = values[each.name].reshape(-1)
        stop = family.stop(generator, own.size)
        if each.like:
            other = values[each.like].reshape(-1)
            own[:stop] = other[:stop]
            own[stop : stop + 1] = other[stop : stop + 1] ^ own.dtype.type(
                1 << _anywhere(generator, each.bits - 1)
            )
        else:
            own[own == 0] = 1
            own[min(stop, own.size - 1)] = 0
    return values


def perturbed(signature: Signature, values: Arrays, amount: float, seed: int) -> Arrays:
    """Towards zero, as on the other targets."""
    generator, result = numpy.random.default_rng(seed), dict(values)
    for each in (each for each in signature.arguments if each.is_float and each.is_pointer):
        result[each.name] = (values[each.name] * (1 - amount * generator.random(each.shape))).astype(
            each.element
        )
    return result


def _floats(argument: Argument, family: InputFamily, generator: Generator) -> Array:
    shape, bounds = argument.shape, argument.bounds
    if not shape:
        return numpy.array(
            generator.uniform(*bounds) if bounds else generator.choice([-1, 1]) * generator.uniform(0.5, 2)
        )
    values = generator.uniform(*bounds, shape) if bounds else generator.standard_normal(shape)
    family.probe.fill(torch.from_numpy(values))
    if family.peak:
        place, sign = family.peak
        values.flat[place(generator, values.size)] = sign * (2 * abs(values).max() + 1)
    return values.clip(*bounds) if bounds else values


def _integers(argument: Argument, family: InputFamily, generator: Generator) -> Array:
    (low, high), shape = argument.integer_range, argument.shape
    kind: Any = numpy.dtype(argument.element)
    if family.integers:
        choices = [min(max(each, low), high) for each in family.integers(low, high)]
        return numpy.array(generator.choice(numpy.array(choices, kind), shape))
    margin = (high - low) // 4 if family.peak else 0
    values = numpy.array(generator.integers(low + margin, high - margin, shape, kind, endpoint=True))
    if family.peak and shape:
        place, sign = family.peak
        values.flat[place(generator, values.size)] = high if sign > 0 else low
    return values
