"""Runs a problem's input function on the device and into the arena, with a probe's random values."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

from assay import pytree
from assay.checks.chunks import split
from assay.checks.drawing.random_calls import RandomCallReplacer, RandomCallTracer, ShapeSource
from assay.checks.drawing.ranges import Range
from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.checks.randomness import dropout_functions, generator_states, seed_everything
from assay.errors import ProblemError
from assay.memory.layout import NAN_BYTE, raw_bytes
from assay.memory.placement import Placement, distinct, write

_SHAPE_DRAWS = 6
_FIXED_PERTURBATION = 0.25  # well past the tolerance of every float type that is perturbed
_SEEDERS = ((torch, "manual_seed"), (torch.cuda, "manual_seed"), (torch.cuda, "manual_seed_all"))


@dataclass(frozen=True)
class InputSample:
    """Identifies the inputs of one call, so that they can be generated again."""

    probe: Probe
    seed: int
    perturbation: float = 0.0
    """Each float then moves towards zero by a random share of up to this."""
    perturbed_input: int | None = None
    """The position of the only input to perturb. None perturbs all."""


class InputSource:
    def __init__(
        self,
        function: Callable[[int], Sequence[object]],
        device: torch.device,
        dtype: torch.dtype | None,
        *,
        probing: bool,
        ranges: Mapping[int, Range] | None = None,
        shapes: ShapeSource | None = None,
        is_stored: bool = False,
    ) -> None:
        """`function` takes a seed. Floats become `dtype`, and other tensors are never cast.

        Without `probing`, the function runs as it was written, and its random values are not replaced.
        `ranges` go by the positions of the arguments. `shapes` is for a function whose shapes vary.
        """
        self._function = function
        self._device = device
        self._dtype = dtype
        self._generated_on = device if probing else torch.device("cpu")
        self._probing = probing
        self.shapes: ShapeSource | None = None
        """Set if the function's shapes change from draw to draw. Those of this source do not."""
        try:
            tracer, tensors = self._trace()
        except torch.OutOfMemoryError:
            raise
        except Exception:  # it may need CPU tensors, as for NumPy; if it is broken, it fails again
            if self._generated_on.type == "cpu":
                raise
            self._generated_on = torch.device("cpu")
            tracer, tensors = self._trace()
        draws_elsewhere = self._has_drawn(tracer)
        self._describe(tracer, tensors)
        self.ranges = self._by_tensor(ranges or {}, tensors)
        del tensors
        if shapes or (probing and self._shapes_vary(tracer, draws_elsewhere)):
            self.shapes = shapes or ShapeSource(DEFAULT_INPUTS, 0)
            self._describe(*self._trace())
            self.shapes = self._with_fewest_calls(self.shapes)
        is_fixed = not (tracer.count or tracer.integer_calls or draws_elsewhere) or (
            self.shapes and not self._float_calls
        )
        self.is_perturbed = bool(
            probing and is_fixed and (self._floats or _scalars(self.tree_spec)) and not is_stored
        )
        """Its floats are not random, so they are perturbed for each call."""

    def takes(self, probe: Probe) -> bool:
        """Whether the function draws any values that the probe would replace."""
        return self._draws_integers if probe.integers else bool(self._float_calls) or probe.transform is None

    def singly(self, probe: Probe) -> list[Probe]:
        """The probe for each random call alone."""
        places = ((number, self._unchanged.get(number)) for number in self._float_calls)
        return [
            replace(
                probe,
                only=number,
                description=f"{probe.description}, in {'one input' if at is None else f'input {at}'} alone",
            )
            for number, at in places
        ]

    def fill(self, sample: InputSample, destination: Sequence[torch.Tensor]) -> pytree.TreeSpec:
        direct = {number: destination[position] for number, position in self._unchanged.items()}
        drawn = self._draw(sample, direct, self.shapes)
        if drawn is None and self.shapes:
            drawn = self._draw(sample, direct, self.shapes._replace(calls=math.inf))
        if drawn is None:
            raise ProblemError("The problem's inputs change their shape from one call to the next.")
        self.placement.poison_gaps(destination)
        for position, (generated, slot) in enumerate(zip(drawn[1], destination, strict=True)):
            if position in self._unwritten:
                raw_bytes(slot).fill_(NAN_BYTE if self._probing else 0)
            elif generated is not slot:
                write(slot, generated)
        if self.is_perturbed:
            seed_everything(sample.seed)
            for position in (self._floats - self._whole) or self._floats:
                _perturb(destination[position], _FIXED_PERTURBATION)
            for scalar in () if self._floats else _scalars(drawn[0]):
                scalar[1] *= 1 - _FIXED_PERTURBATION * random.random()
        if sample.perturbed_input is not None:
            _perturb(destination[sample.perturbed_input], sample.perturbation)
        elif sample.perturbation:
            self.perturb(destination, sample.perturbation)
        for position, declared in (
            self.ranges.items() if sample.probe is not DEFAULT_INPUTS or self.is_perturbed else ()
        ):
            declared.confine(destination[position])
        return drawn[0]

    def perturb(self, inputs: Sequence[torch.Tensor], amount: float) -> None:
        """Skips whole numbers that do not come from random floats: they are exact, and may be indices."""
        views = {
            (each.data_ptr(), each.shape): each for at, each in enumerate(inputs) if at not in self._whole
        }
        for tensor in views.values():
            _perturb(tensor, amount)

    def _describe(self, tracer: RandomCallTracer, tensors: Sequence[torch.Tensor]) -> None:
        # Other judges copy each input to the device by itself, which makes it dense.
        self.placement = Placement.of(tensors, self._cast, dense=not self._probing)
        self.layouts = self.placement.layouts
        self.loses_sharing = self._probing and len(self.placement.members) > len(
            Placement.of(tensors, lambda dtype: dtype).members
        )
        """Inputs of different types share memory, and cannot once they are cast."""
        self._traced = tracer.summary()
        unchanged = tracer.unmodified_results(tensors) if self._generated_on == self._device else {}
        self._unchanged = {
            number: position
            for number, position in unchanged.items()
            if self.placement.is_filled[self.placement.storage_of(position)]
        }
        self._unwritten = tracer.unwritten_inputs(tensors)
        self.buffers = self._unwritten | pytree.buffer_positions(self.tree_spec)
        """The positions of the inputs that are output buffers."""
        self._floats = {n for n, each in enumerate(tensors) if _is_wide(each) and n not in self.buffers}
        self._whole = {n for n, each in enumerate(tensors) if not tracer.is_random(each) and _is_whole(each)}
        self._float_calls = [n for n in range(tracer.count) if n not in tracer.kept] if self._probing else []
        self._draws_integers = self._probing and bool(self._traced.integer_calls or self._traced.discrete)

    def _by_tensor(self, ranges: Mapping[int, Range], tensors: Sequence[torch.Tensor]) -> dict[int, Range]:
        found = {}
        for argument, declared in ranges.items():
            kind, position = (self.tree_spec[1][argument:] or [("", 0)])[0]
            if kind != "tensor" or tensors[position].is_complex():
                raise ProblemError(f"{declared.field} is for an argument that is no tensor of real numbers.")
            if not declared.holds(tensors[position]):
                raise ProblemError(f"{declared.field} does not hold the problem's own values of that input.")
            found[position] = declared
        return found

    def _has_drawn(self, tracer: RandomCallTracer) -> bool:
        """From Python's or NumPy's generator, or from torch's in a way that the tracer does not follow."""
        with_torch = not (tracer.count or tracer.integer_calls)
        states = generator_states(with_torch=with_torch)
        seed_everything(0)
        return states != generator_states(with_torch=with_torch)

    def _shapes_vary(self, tracer: RandomCallTracer, draws_elsewhere: bool) -> bool:
        is_likely, is_possible = tracer.reads_numbers or draws_elsewhere, tracer.integer_calls or tracer.kept
        return not self._keeps_shapes(None, _SHAPE_DRAWS if is_likely else 2 if is_possible else 0)

    def _with_fewest_calls(self, shapes: ShapeSource) -> ShapeSource:
        """Lengths are usually drawn first. Later integers, such as token ids, should still vary."""
        fewer = (shapes._replace(calls=calls) for calls in (0, 1, 2, 4, 8))
        return next((each for each in fewer if self._keeps_shapes(each, _SHAPE_DRAWS)), shapes)

    def _keeps_shapes(self, shapes: ShapeSource | None, draws: int) -> bool:
        return all(self._draw(InputSample(DEFAULT_INPUTS, seed + 1), {}, shapes) for seed in range(draws))

    def _draw(
        self, sample: InputSample, direct: Mapping[int, torch.Tensor], shapes: ShapeSource | None
    ) -> tuple[pytree.TreeSpec, list[torch.Tensor]] | None:
        """None if they have other shapes than this source's."""
        modes = [RandomCallReplacer(sample.probe, sample.seed, self._traced, direct, shapes)] * self._probing
        tree_spec, tensors = self._run(shapes.seed if shapes else sample.seed, modes)
        fits = [tuple(tensor.shape) for tensor in tensors] == [layout.shape for layout in self.layouts]
        return (tree_spec, tensors) if fits else None

    def _trace(self) -> tuple[RandomCallTracer, list[torch.Tensor]]:
        tracer, shapes = RandomCallTracer(keeps_generators=not self._probing), self.shapes
        modes = [RandomCallReplacer(DEFAULT_INPUTS, 0, self._traced, {}, shapes)] if shapes else []
        self.tree_spec, tensors = self._run(shapes.seed if shapes else 0, [*modes, tracer])
        return tracer, tensors

    def _run(
        self, seed: int, modes: Sequence[TorchFunctionMode]
    ) -> tuple[pytree.TreeSpec, list[torch.Tensor]]:
        seed_everything(seed)
        with torch.no_grad(), ExitStack() as stack:
            stack.enter_context(
                patch.object(dropout_functions(), "enabled", True)
            )  # it is only off for the model
            if self._probing:
                stack.enter_context(self._generated_on)
                stack.enter_context(_ignoring_own_seeds())
            for mode in modes:
                stack.enter_context(mode)
            arguments = list(self._function(seed))
        tensors: list[torch.Tensor] = []
        try:
            tree_spec = pytree.flatten(arguments, tensors)
        except pytree.Unsupported as error:
            raise ProblemError(f"The problem's inputs hold {error}, which Assay cannot pass on.") from None
        if any(tensor.layout != torch.strided or tensor.is_quantized for tensor in tensors):
            raise ProblemError(
                "The problem's inputs are sparse or quantised tensors, which Assay cannot pass on."
            )
        return tree_spec, tensors

    def _cast(self, dtype: torch.dtype) -> torch.dtype:
        return self._dtype if self._dtype and dtype.is_floating_point and dtype.itemsize > 1 else dtype


def _scalars(tree_spec: pytree.TreeSpec) -> list[pytree.TreeSpec]:
    """The arguments that are Python's floats."""
    return [each for each in tree_spec[1] if each[0] == "plain" and isinstance(each[1], float)]


def _is_wide(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.element_size() > 1


def _is_whole(tensor: torch.Tensor) -> bool:
    return _is_wide(tensor) and all(torch.equal(part, part.round()) for part in split(tensor))


def _perturb(tensor: torch.Tensor, amount: float) -> None:
    """Moves values towards zero only, so that a probability stays within 0 to 1."""
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    if tensor.is_floating_point() and tensor.element_size() > 1:
        for part in split(distinct(tensor)):
            part.addcmul_(part, torch.rand_like(part), value=-amount)


@contextmanager
def _ignoring_own_seeds() -> Iterator[None]:
    """Disables `manual_seed`: with a fixed seed every call has the same inputs, and answers can be cached."""
    with ExitStack() as stack:
        for owner, name in _SEEDERS:
            stack.enter_context(patch.object(owner, name, lambda seed: torch.default_generator))
        yield
