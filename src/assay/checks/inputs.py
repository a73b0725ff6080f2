"""Runs a problem's input function on the device and into the arena, with a probe's random values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from assay import pytree
from assay.checks.chunks import split
from assay.checks.probes import Probe
from assay.checks.randomness import seed_everything
from assay.errors import ProblemError
from assay.memory.layout import NAN_BYTE, Layout, raw_bytes

_IN_PLACE_FORMS = {torch.rand: torch.Tensor.uniform_, torch.randn: torch.Tensor.normal_}
_RANDOM_FLOATS = {
    *_IN_PLACE_FORMS,
    *_IN_PLACE_FORMS.values(),
    *(torch.rand_like, torch.randn_like, torch.normal, torch.nn.init.uniform_, torch.nn.init.normal_),
}
_UNINITIALISED = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}
_KEEP_CONTENTS = {
    getattr(torch.Tensor, name) for name in ("to", "cuda", "cpu", "contiguous", "view", "reshape", "permute")
}
_DATA: Any = torch.Tensor.data
# Writes through these leave a tensor's version as it was.
_UNTRACKED_WRITES = {torch.Tensor.numpy, torch.Tensor.data_ptr, _DATA.__get__, _DATA.__set__}
_SEEDERS = ((torch, "manual_seed"), (torch.cuda, "manual_seed"), (torch.cuda, "manual_seed_all"))
_TO_PYTHON = {torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.__float__, torch.Tensor.__int__}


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
        self.layouts = tuple(map(self._layout, tensors))
        self._kept = tracer.kept
        self._unchanged = tracer.unmodified_results(tensors) if self._generated_on == device else {}
        self._unwritten = tracer.unwritten_inputs(tensors)
        self.buffers = self._unwritten | pytree.buffer_positions(self.tree_spec)
        """The positions of the inputs that are output buffers."""
        self._whole = {n for n, each in enumerate(tensors) if not tracer.is_random(each) and _is_whole(each)}
        self.can_probe = probing and tracer.count > len(tracer.kept)

    def fill(self, sample: InputSample, destination: Sequence[torch.Tensor]) -> pytree.TreeSpec:
        direct = {number: destination[position] for number, position in self._unchanged.items()}
        mode = _Replacer(sample.probe, self._kept, direct) if self._probing else None
        tree_spec, tensors = self._run(sample.seed, mode)
        if [tensor.shape for tensor in tensors] != [tensor.shape for tensor in destination]:
            raise ProblemError("The problem's inputs change their shape from one call to the next.")
        for position, (generated, slot) in enumerate(zip(tensors, destination, strict=True)):
            if position in self._unwritten:
                raw_bytes(slot).fill_(NAN_BYTE if self._probing else 0)
            elif slot.dtype is torch.float4_e2m1fn_x2:  # few operators support this dtype
                slot.view(torch.uint8).copy_(generated.view(torch.uint8))
            elif generated is not slot:
                slot.copy_(generated)
        if sample.perturbed_input is not None:
            _perturb(destination[sample.perturbed_input], sample.perturbation)
        elif sample.perturbation:
            self.perturb(destination, sample.perturbation)
        return tree_spec

    def perturb(self, inputs: Sequence[torch.Tensor], amount: float) -> None:
        """Skips whole numbers that do not come from random floats: they are exact, and may be indices."""
        for position, tensor in enumerate(inputs):
            if position not in self._whole:
                _perturb(tensor, amount)

    def _trace(self) -> tuple["_Tracer", pytree.TreeSpec, list[torch.Tensor]]:
        tracer = _Tracer(keeps_generators=not self._probing)
        return tracer, *self._run(0, tracer)

    def _run(self, seed: int, mode: TorchFunctionMode | None) -> tuple[pytree.TreeSpec, list[torch.Tensor]]:
        seed_everything(seed)
        device = self._generated_on if self._probing else nullcontext()
        seeds = _ignoring_own_seeds() if self._probing else nullcontext()
        with torch.no_grad(), device, seeds, mode or nullcontext():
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

    def _layout(self, tensor: torch.Tensor) -> Layout:
        cast = self._dtype and tensor.is_floating_point() and tensor.element_size() > 1
        return Layout.of(torch.empty_like(tensor, device="meta", dtype=self._dtype if cast else tensor.dtype))


def _is_whole(tensor: torch.Tensor) -> bool:
    is_wide = tensor.is_floating_point() and tensor.element_size() > 1
    return is_wide and all(torch.equal(part, part.round()) for part in split(tensor))


def _perturb(tensor: torch.Tensor, amount: float) -> None:
    """Moves values towards zero only, so that a probability stays within 0 to 1."""
    if tensor.is_floating_point() and tensor.element_size() > 1:
        for part in split(tensor):
            part.addcmul_(part, torch.rand_like(part), value=-amount)


@contextmanager
def _ignoring_own_seeds() -> Iterator[None]:
    """Disables `manual_seed`: with a fixed seed every call has the same inputs, and answers can be cached."""
    with ExitStack() as stack:
        for owner, name in _SEEDERS:
            stack.enter_context(patch.object(owner, name, lambda seed: torch.default_generator))
        yield


def _without_generator(kwargs: Any) -> dict[str, Any]:
    return {name: value for name, value in (kwargs or {}).items() if name != "generator"}


def _size(args: Any, kwargs: Any) -> tuple[int, ...]:
    """The size argument of a call to torch.rand or torch.randn."""
    size = (kwargs or {}).get("size", args)
    return tuple(size[0] if len(size) == 1 and isinstance(size[0], list | tuple) else size)


def _is_random_call(function: object, result: object) -> bool:
    return function in _RANDOM_FLOATS and isinstance(result, torch.Tensor)


def _tensors_in(values: object) -> Iterator[torch.Tensor]:
    if isinstance(values, torch.Tensor):
        yield values
    elif isinstance(values, list | tuple):
        for value in values:
            yield from _tensors_in(value)


class _Tracer(TorchFunctionMode):
    """Numbers the random calls, and traces their results to learn which ones a probe may replace."""

    def __init__(self, *, keeps_generators: bool) -> None:
        super().__init__()
        self._keeps_generators = keeps_generators
        self.count = 0
        self.kept: set[int] = set()
        """Random calls that a probe must leave alone: scalars, and sources of integers, masks or numbers."""
        self._origins = WeakTensorKeyDictionary()
        self._fresh = WeakTensorKeyDictionary()
        self._uninitialised = WeakTensorKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = (kwargs or {}) if self._keeps_generators else _without_generator(kwargs)
        result = func(*args, **kwargs)
        operands = list(_tensors_in([args, list(kwargs.values())]))
        self._follow_uninitialised(func, operands, result)
        origins: set[int] = set().union(*(self._origins.get(operand, ()) for operand in operands))
        if _is_random_call(func, result):
            origins = self._note_random_call(func, result)
        for tensor in _tensors_in(args[0] if func is torch.Tensor.__setitem__ else result):
            self._origins[tensor] = origins
            if not (tensor.is_floating_point() or tensor.is_complex()):
                self.kept |= origins
        if func in _TO_PYTHON:
            self.kept |= origins
        return result

    def unmodified_results(self, inputs: Sequence[torch.Tensor]) -> dict[int, int]:
        """Maps each random call whose result is an input, unmodified, to that input's position."""
        return {
            self._fresh[tensor][0]: position
            for position, tensor in enumerate(inputs)
            if tensor in self._fresh and self._fresh[tensor][1] == tensor._version
        }

    def is_random(self, tensor: torch.Tensor) -> bool:
        """Whether it derives from random floats that a probe may replace."""
        return bool(self._origins.get(tensor, set()) - self.kept)

    def unwritten_inputs(self, inputs: Sequence[torch.Tensor]) -> set[int]:
        """The positions of the inputs that were allocated and never written to."""
        return {position for position, tensor in enumerate(inputs) if self._is_unwritten(tensor)}

    def _is_unwritten(self, tensor: torch.Tensor) -> bool:
        return bool(self._uninitialised.get(tensor) == tensor._version)

    def _follow_uninitialised(self, func: Any, operands: Sequence[torch.Tensor], result: object) -> None:
        if (func in _UNINITIALISED and isinstance(result, torch.Tensor)) or (
            func in _KEEP_CONTENTS and self._is_unwritten(operands[0]) and isinstance(result, torch.Tensor)
        ):
            self._uninitialised[result] = result._version
        elif func in _UNTRACKED_WRITES:
            for operand in operands:
                self._uninitialised.pop(operand, None)

    def _note_random_call(self, func: Any, result: torch.Tensor) -> set[int]:
        number, self.count = self.count, self.count + 1
        if result.numel() <= 1 or not result.is_floating_point():
            self.kept.add(number)
        elif func in _IN_PLACE_FORMS:
            self._fresh[result] = (number, result._version)
        return {number}


class _Replacer(TorchFunctionMode):
    def __init__(self, probe: Probe, kept: set[int], direct: Mapping[int, torch.Tensor]) -> None:
        super().__init__()
        self._probe = probe
        self._kept = kept
        self._direct = direct
        self._count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = _without_generator(kwargs)
        if func not in _RANDOM_FLOATS:
            return func(*args, **kwargs)
        number, self._count = self._count, self._count + 1
        replaced = self._probe.transform is not None and number not in self._kept
        slot = self._direct.get(number)
        if func in _IN_PLACE_FORMS and slot is not None and slot.shape == _size(args, kwargs):
            result = slot if replaced else _IN_PLACE_FORMS[func](slot)
        else:
            result = func(*args, **kwargs)
        if replaced:
            self._probe.fill(result)
        return result
