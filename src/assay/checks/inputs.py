"""Runs a problem's own input function on the device, straight into the arena, with a probe's values."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from assay import pytree
from assay.checks.pieces import pieces
from assay.checks.probes import Probe
from assay.checks.randomness import seed_everything
from assay.errors import ProblemError
from assay.memory.layout import Layout

_IN_PLACE_TWIN = {torch.rand: torch.Tensor.uniform_, torch.randn: torch.Tensor.normal_}
_FLOAT_DRAWS = {
    *_IN_PLACE_TWIN,
    *_IN_PLACE_TWIN.values(),
    *(torch.rand_like, torch.randn_like, torch.normal, torch.nn.init.uniform_, torch.nn.init.normal_),
}
_UNINITIALISED = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}
_KEEP_CONTENTS = {
    getattr(torch.Tensor, name) for name in ("to", "cuda", "cpu", "contiguous", "view", "reshape", "permute")
}
# Writes through these leave a tensor's version as it was.
_ESCAPES = {torch.Tensor.numpy, torch.Tensor.data_ptr, torch.Tensor.data.__get__, torch.Tensor.data.__set__}  # type: ignore[attr-defined]
_POISON = 0xFF  # NaN in the float types, -1 in the signed integers
_TO_PYTHON = {torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.__float__, torch.Tensor.__int__}


@dataclass(frozen=True)
class InputSample:
    """Names the inputs of one call."""

    probe: Probe
    seed: int
    perturbation: float = 0.0
    """Each float is then lowered by a random share of up to this."""
    perturbed_input: int | None = None
    """The only input to nudge."""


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

        Unless it is `probing`, the function runs as it was written, and no draw is replaced.
        """
        self._function = function
        self._device = device
        self._dtype = dtype
        self._drawn_on = device if probing else torch.device("cpu")
        self._probing = probing
        try:
            tracer, self.tree_spec, tensors = self._trace()
        except torch.OutOfMemoryError:
            raise
        except Exception:  # it may use NumPy or a tensor of the host's; if it is broken, it fails again
            if self._drawn_on.type == "cpu":
                raise
            self._drawn_on = torch.device("cpu")
            tracer, self.tree_spec, tensors = self._trace()
        self.layouts = tuple(map(self._layout, tensors))
        self._kept = tracer.kept
        self._unchanged = tracer.unchanged_draws(tensors) if self._drawn_on == device else {}
        self._blank = tracer.blank_inputs(tensors)
        self.buffers = self._blank | pytree.buffer_positions(self.tree_spec)
        """The positions of the inputs that are there to be written to."""
        self._whole = {n for n, each in enumerate(tensors) if not tracer.is_drawn(each) and _is_whole(each)}
        self.can_probe = probing and tracer.count > len(tracer.kept)

    def fill(self, draw: InputSample, destination: Sequence[torch.Tensor]) -> pytree.TreeSpec:
        direct = {number: destination[position] for number, position in self._unchanged.items()}
        mode = _Replacer(draw.probe, self._kept, direct) if self._probing else None
        tree_spec, tensors = self._run(draw.seed, mode)
        if [tensor.shape for tensor in tensors] != [tensor.shape for tensor in destination]:
            raise ProblemError("The problem's inputs change their shape from one draw to the next.")
        for position, (drawn, slot) in enumerate(zip(tensors, destination, strict=True)):
            if position in self._blank:
                slot.new_empty(0, dtype=torch.uint8).set_(slot.untyped_storage()).fill_(
                    _POISON if self._probing else 0
                )
            elif slot.dtype is torch.float4_e2m1fn_x2:  # which few operators know
                slot.view(torch.uint8).copy_(drawn.view(torch.uint8))
            elif drawn is not slot:
                slot.copy_(drawn)
        if draw.perturbed_input is not None:
            _nudge(destination[draw.perturbed_input], draw.perturbation)
        elif draw.perturbation:
            self.perturb(destination, draw.perturbation)
        return tree_spec

    def perturb(self, inputs: Sequence[torch.Tensor], amount: float) -> None:
        """Whole numbers that were not drawn as floats have no rounding error, and may be bins or indices."""
        for position, tensor in enumerate(inputs):
            if position not in self._whole:
                _nudge(tensor, amount)

    def _trace(self) -> tuple["_Tracer", pytree.TreeSpec, list[torch.Tensor]]:
        tracer = _Tracer(keeps_generators=not self._probing)
        return tracer, *self._run(0, tracer)

    def _run(self, seed: int, mode: TorchFunctionMode | None) -> tuple[pytree.TreeSpec, list[torch.Tensor]]:
        seed_everything(seed)
        seeds = _ignoring_own_seeds() if self._probing else nullcontext()
        with (
            torch.no_grad(),
            self._drawn_on if self._probing else nullcontext(),
            seeds,
            mode or nullcontext(),
        ):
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
    parts = (tensor[piece.index] for piece in pieces(tensor.shape))
    is_wide = tensor.is_floating_point() and tensor.element_size() > 1
    return is_wide and all(torch.equal(part, part.round()) for part in parts)


def _nudge(tensor: torch.Tensor, amount: float) -> None:
    """Towards zero only, so that a probability stays one."""
    if tensor.is_floating_point() and tensor.element_size() > 1:
        for piece in pieces(tensor.shape):
            part = tensor[piece.index]
            part.addcmul_(part, torch.rand_like(part), value=-amount)


@contextmanager
def _ignoring_own_seeds() -> Iterator[None]:
    """Inputs from a fixed seed would be the same in every call, and their answers could be remembered."""
    seeders = [(torch, "manual_seed"), (torch.cuda, "manual_seed"), (torch.cuda, "manual_seed_all")]
    originals = [getattr(owner, name) for owner, name in seeders]
    for owner, name in seeders:
        setattr(owner, name, lambda seed: torch.default_generator)
    try:
        yield
    finally:
        for (owner, name), original in zip(seeders, originals, strict=True):
            setattr(owner, name, original)


def _without_generator(kwargs: Any) -> dict[str, Any]:
    return {name: value for name, value in (kwargs or {}).items() if name != "generator"}


def _size(args: Any, kwargs: Any) -> tuple[int, ...]:
    """As asked of torch.rand or torch.randn."""
    size = (kwargs or {}).get("size", args)
    return tuple(size[0] if len(size) == 1 and isinstance(size[0], list | tuple) else size)


def _is_draw(function: object, result: object) -> bool:
    return function in _FLOAT_DRAWS and isinstance(result, torch.Tensor)


def _tensors_in(values: object) -> Iterator[torch.Tensor]:
    if isinstance(values, torch.Tensor):
        yield values
    elif isinstance(values, list | tuple):
        for value in values:
            yield from _tensors_in(value)


class _Tracer(TorchFunctionMode):
    """Follows each draw to learn which may be replaced, and which become inputs as they are."""

    def __init__(self, *, keeps_generators: bool) -> None:
        super().__init__()
        self._keeps_generators = keeps_generators
        self.count = 0
        self.kept: set[int] = set()
        """Scalars, and draws that become integers, masks or Python numbers."""
        self._origins = WeakTensorKeyDictionary()
        self._fresh = WeakTensorKeyDictionary()
        self._uninitialised = WeakTensorKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = (kwargs or {}) if self._keeps_generators else _without_generator(kwargs)
        result = func(*args, **kwargs)
        operands = list(_tensors_in([args, list(kwargs.values())]))
        self._follow_uninitialised(func, operands, result)
        origins: set[int] = set().union(*(self._origins.get(operand, ()) for operand in operands))
        if _is_draw(func, result):
            origins = self._note_draw(func, result)
        for tensor in _tensors_in(args[0] if func is torch.Tensor.__setitem__ else result):
            self._origins[tensor] = origins
            if not (tensor.is_floating_point() or tensor.is_complex()):
                self.kept |= origins
        if func in _TO_PYTHON:
            self.kept |= origins
        return result

    def unchanged_draws(self, inputs: Sequence[torch.Tensor]) -> dict[int, int]:
        """For each draw that is an input just as it was drawn, that input's position."""
        return {
            self._fresh[tensor][0]: position
            for position, tensor in enumerate(inputs)
            if tensor in self._fresh and self._fresh[tensor][1] == tensor._version
        }

    def is_drawn(self, tensor: torch.Tensor) -> bool:
        """From random floats that a probe may replace."""
        return bool(self._origins.get(tensor, set()) - self.kept)

    def blank_inputs(self, inputs: Sequence[torch.Tensor]) -> set[int]:
        """The positions of those that were allocated and never written to."""
        return {position for position, tensor in enumerate(inputs) if self._is_blank(tensor)}

    def _is_blank(self, tensor: torch.Tensor) -> bool:
        return bool(self._uninitialised.get(tensor) == tensor._version)

    def _follow_uninitialised(self, func: Any, operands: Sequence[torch.Tensor], result: object) -> None:
        if (func in _UNINITIALISED and isinstance(result, torch.Tensor)) or (
            func in _KEEP_CONTENTS and self._is_blank(operands[0]) and isinstance(result, torch.Tensor)
        ):
            self._uninitialised[result] = result._version
        elif func in _ESCAPES:
            for operand in operands:
                self._uninitialised.pop(operand, None)

    def _note_draw(self, func: Any, result: torch.Tensor) -> set[int]:
        number, self.count = self.count, self.count + 1
        if result.numel() <= 1 or not result.is_floating_point():
            self.kept.add(number)
        elif func in _IN_PLACE_TWIN:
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
        if func not in _FLOAT_DRAWS:
            return func(*args, **kwargs)
        number, self._count = self._count, self._count + 1
        replaced = self._probe.shape is not None and number not in self._kept
        if (
            func in _IN_PLACE_TWIN
            and number in self._direct
            and self._direct[number].shape == _size(args, kwargs)
        ):
            result = self._direct[number] if replaced else _IN_PLACE_TWIN[func](self._direct[number])
        else:
            result = func(*args, **kwargs)
        if replaced:
            self._probe.fill(result)
        return result
