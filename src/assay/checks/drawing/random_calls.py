"""Follows the random calls that an input function makes, and gives them a probe's values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakTensorKeyDictionary

from assay.checks.probes import Probe
from assay.checks.randomness import seed_torch

_IN_PLACE_FORMS = {torch.rand: torch.Tensor.uniform_, torch.randn: torch.Tensor.normal_}
_RANDOM_FLOATS = {
    *_IN_PLACE_FORMS,
    *_IN_PLACE_FORMS.values(),
    *(torch.rand_like, torch.randn_like, torch.normal, torch.nn.init.uniform_, torch.nn.init.normal_),
}
_RANDOM_INTEGERS = {torch.randint, torch.randint_like, torch.Tensor.random_, torch.randperm}
_UNIFORM_FLOATS = {torch.rand, torch.rand_like}
_UNIFORM_STEPS = 1 << 20
_UNINITIALISED = {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty}
_KEEP_CONTENTS = {
    getattr(torch.Tensor, name)
    for name in (
        "to",
        "cuda",
        "cpu",
        "contiguous",
        "view",
        "reshape",
        "permute",
        "transpose",
        "t",
        "__getitem__",
    )
}
_DATA: Any = torch.Tensor.data
# Writes through these leave a tensor's version as it was.
_UNTRACKED_WRITES = {torch.Tensor.numpy, torch.Tensor.data_ptr, _DATA.__get__, _DATA.__set__}
_TO_PYTHON = {torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.__float__, torch.Tensor.__int__}


def _without_generator(kwargs: Any) -> dict[str, Any]:
    return {name: value for name, value in (kwargs or {}).items() if name != "generator"}


def _size(args: Any, kwargs: Any) -> tuple[int, ...]:
    """The size argument of a call to torch.rand or torch.randn."""
    size = (kwargs or {}).get("size", args)
    return tuple(size[0] if len(size) == 1 and isinstance(size[0], list | tuple) else size)


def _integer_range(func: Any, args: Any, kwargs: Any) -> range | None:
    """The values that a call may draw. None for a permutation, or if only the dtype bounds them."""
    named = [kwargs[name] for name in ("low", "from", "high", "to") if name in kwargs]
    bounds = [
        each for each in (*args[func is not torch.randint :], *named) if not isinstance(each, list | tuple)
    ]
    is_bounded = bounds and func is not torch.randperm and all(each is not None for each in bounds)
    return range(*map(int, bounds)) if is_bounded else None


def _is_random_call(function: object, result: object) -> bool:
    return function in _RANDOM_FLOATS and isinstance(result, torch.Tensor)


def _tensors_in(values: object) -> list[torch.Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


class TracedCalls(NamedTuple):
    kept: set[int]
    discrete: set[int]
    """Those of the kept calls that are uniform, and so can be probed as integers are."""
    integer_calls: int


class ShapeSource(NamedTuple):
    """Where the shapes depend on random values, those values come from here and not from the sample."""

    probe: Probe
    seed: int
    calls: float = math.inf
    """How many of the first calls that draw integers, masks or scalars belong to them."""


class RandomCallTracer(TorchFunctionMode):
    """Numbers the random calls, and traces their results to learn which ones a probe may replace."""

    def __init__(self, *, keeps_generators: bool) -> None:
        super().__init__()
        self._keeps_generators = keeps_generators
        self.count = 0
        self.kept: set[int] = set()
        """Random calls that a probe must leave alone: scalars, and sources of integers, masks or numbers."""
        self.integer_calls = 0
        self.reads_numbers = False
        """Values of tensors have become Python's numbers, which may be sizes."""
        self._uniform: set[int] = set()
        self._origins = WeakTensorKeyDictionary()
        self._fresh = WeakTensorKeyDictionary()
        self._uninitialised = WeakTensorKeyDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = (kwargs or {}) if self._keeps_generators else _without_generator(kwargs)
        result = func(*args, **kwargs)
        operands = _tensors_in([args, kwargs])
        self._follow_uninitialised(func, operands, result)
        origins: set[int] = set().union(*(self._origins.get(operand, ()) for operand in operands))
        if _is_random_call(func, result):
            origins = self._note_random_call(func, result)
        self.integer_calls += func in _RANDOM_INTEGERS
        made = args[0] if func is torch.Tensor.__setitem__ else () if func in _TO_PYTHON else result
        for tensor in _tensors_in(made):
            self._origins[tensor] = origins
            if not (tensor.is_floating_point() or tensor.is_complex()):
                self.kept |= origins
        if func in _TO_PYTHON:
            self.reads_numbers = True
            self.kept |= origins
        return result

    def summary(self) -> TracedCalls:
        return TracedCalls(self.kept, self._uniform & self.kept, self.integer_calls)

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
        if result.numel() <= 1:
            self.kept.add(number)
        elif func in _IN_PLACE_FORMS:
            self._fresh[result] = (number, result._version)
        if func in _UNIFORM_FLOATS and result.numel() > 1 and result.dtype in (torch.float32, torch.float64):
            self._uniform.add(number)
        return {number}


class RandomCallReplacer(TorchFunctionMode):
    def __init__(
        self,
        probe: Probe,
        seed: int,
        traced: TracedCalls,
        direct: Mapping[int, torch.Tensor],
        shapes: ShapeSource | None = None,
    ) -> None:
        super().__init__()
        self._probe, self._seed, self._shapes = probe, seed, shapes
        self._kept, self._discrete, self._integer_calls = traced
        self._direct = direct
        self._count = self._calls = self._shaping_calls = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = _without_generator(kwargs)
        if func not in _RANDOM_FLOATS and func not in _RANDOM_INTEGERS:
            return func(*args, **kwargs)
        if (shapes := self._shapes) is None:
            return self._draw(self._probe, func, args, kwargs)
        is_discrete = func in _RANDOM_INTEGERS or self._count in self._kept
        self._calls, self._shaping_calls = self._calls + 1, self._shaping_calls + is_discrete
        is_shaping = is_discrete and self._shaping_calls <= shapes.calls
        seed_torch(hash((shapes.seed if is_shaping else self._seed, self._calls)))
        result = self._draw(shapes.probe if is_shaping else self._probe, func, args, kwargs)
        seed_torch(hash((shapes.seed, -self._calls)))  # for random functions that are not followed
        return result

    def _draw(self, probe: Probe, func: Any, args: Any, kwargs: Any) -> Any:
        if func in _RANDOM_INTEGERS:
            if not (probe.integers and self._integer_calls):
                return func(*args, **kwargs)
            self._integer_calls -= 1  # or a loop that draws until its values differ would never end
            return probe.integers.replace(func(*args, **kwargs), _integer_range(func, args, kwargs))
        number, self._count = self._count, self._count + 1
        replaced = probe.transform is not None and number not in self._kept and probe.only in (None, number)
        is_overwritten = replaced and not probe.edits_own_values
        slot = self._direct.get(number)
        if func in _IN_PLACE_FORMS and slot is not None and slot.shape == _size(args, kwargs):
            result = slot if is_overwritten else _IN_PLACE_FORMS[func](slot)
        else:
            result = func(*args, **kwargs)
        if replaced:
            probe.fill(result)
        elif probe.integers and probe.integers.is_drawable and number in self._discrete:
            probe.integers.replace(result.mul_(_UNIFORM_STEPS).floor_(), range(_UNIFORM_STEPS)).div_(
                _UNIFORM_STEPS
            )
        return result
