"""Runs a problem's input function on the device and into the arena, with a probe's random values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

from assay import pytree
from assay.checks.chunks import split
from assay.checks.drawing.random_calls import RandomCallReplacer, RandomCallTracer
from assay.checks.probes import Probe
from assay.checks.randomness import dropout_functions, seed_everything
from assay.errors import ProblemError
from assay.memory.layout import NAN_BYTE, raw_bytes
from assay.memory.placement import Placement, distinct, write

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
    ) -> None:
        """`function` takes a seed. Floats become `dtype`, and other tensors are never cast.

        Without `probing`, the function runs as it was written, and its random values are not replaced.
        """
        self._function = function
        self._device = device
        self._dtype = dtype
        self._generated_on = device if probing else torch.device("cpu")
        self._probing = probing
        try:
            tracer, self.tree_spec, tensors = self._trace()
        except torch.OutOfMemoryError:
            raise
        except Exception:  # it may need CPU tensors, as for NumPy; if it is broken, it fails again
            if self._generated_on.type == "cpu":
                raise
            self._generated_on = torch.device("cpu")
            tracer, self.tree_spec, tensors = self._trace()
        # Other judges copy each input to the device by itself, which makes it dense.
        self.placement = Placement.of(tensors, self._cast, dense=not probing)
        self.layouts = self.placement.layouts
        self.loses_sharing = probing and len(self.placement.members) > len(
            Placement.of(tensors, lambda dtype: dtype).members
        )
        """Inputs of different types share memory, and cannot once they are cast."""
        self._traced = tracer.summary()
        unchanged = tracer.unmodified_results(tensors) if self._generated_on == device else {}
        self._unchanged = {
            number: position
            for number, position in unchanged.items()
            if self.placement.is_filled[self.placement.storage_of(position)]
        }
        self._unwritten = tracer.unwritten_inputs(tensors)
        self.buffers = self._unwritten | pytree.buffer_positions(self.tree_spec)
        """The positions of the inputs that are output buffers."""
        self._whole = {n for n, each in enumerate(tensors) if not tracer.is_random(each) and _is_whole(each)}
        self._draws_floats = probing and tracer.count > len(tracer.kept)
        self._draws_integers = probing and bool(self._traced.integer_calls or self._traced.discrete)

    def takes(self, probe: Probe) -> bool:
        """Whether the function draws any values that the probe would replace."""
        return self._draws_integers if probe.integers else self._draws_floats or probe.transform is None

    def fill(self, sample: InputSample, destination: Sequence[torch.Tensor]) -> pytree.TreeSpec:
        direct = {number: destination[position] for number, position in self._unchanged.items()}
        mode = RandomCallReplacer(sample.probe, self._traced, direct) if self._probing else None
        tree_spec, tensors = self._run(sample.seed, mode)
        if [tensor.shape for tensor in tensors] != [tensor.shape for tensor in destination]:
            raise ProblemError("The problem's inputs change their shape from one call to the next.")
        self.placement.poison_gaps(destination)
        for position, (generated, slot) in enumerate(zip(tensors, destination, strict=True)):
            if position in self._unwritten:
                raw_bytes(slot).fill_(NAN_BYTE if self._probing else 0)
            elif generated is not slot:
                write(slot, generated)
        if sample.perturbed_input is not None:
            _perturb(destination[sample.perturbed_input], sample.perturbation)
        elif sample.perturbation:
            self.perturb(destination, sample.perturbation)
        return tree_spec

    def perturb(self, inputs: Sequence[torch.Tensor], amount: float) -> None:
        """Skips whole numbers that do not come from random floats: they are exact, and may be indices."""
        views = {
            (each.data_ptr(), each.shape): each for at, each in enumerate(inputs) if at not in self._whole
        }
        for tensor in views.values():
            _perturb(tensor, amount)

    def _trace(self) -> tuple[RandomCallTracer, pytree.TreeSpec, list[torch.Tensor]]:
        tracer = RandomCallTracer(keeps_generators=not self._probing)
        return tracer, *self._run(0, tracer)

    def _run(self, seed: int, mode: TorchFunctionMode | None) -> tuple[pytree.TreeSpec, list[torch.Tensor]]:
        seed_everything(seed)
        device = self._generated_on if self._probing else nullcontext()
        seeds = _ignoring_own_seeds() if self._probing else nullcontext()
        dropout = patch.object(dropout_functions(), "enabled", True)  # it is only off for the model
        with torch.no_grad(), device, seeds, dropout, mode or nullcontext():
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


def _is_whole(tensor: torch.Tensor) -> bool:
    is_wide = tensor.is_floating_point() and tensor.element_size() > 1
    return is_wide and all(torch.equal(part, part.round()) for part in split(tensor))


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
