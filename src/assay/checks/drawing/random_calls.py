"""Follows the random calls that an input function makes, and gives them a probe's values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from assay.checks.probes import Probe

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


def _tensors_in(values: object) -> Iterator[torch.Tensor]:
    if isinstance(values, torch.Tensor):
        yield values
    elif isinstance(values, list | tuple):
        for value in values:
            yield from _tensors_in(value)


class TracedCalls(NamedTuple):
    kept: set[int]
    discrete: set[int]
    """Those of the kept calls that are uniform, and so can be probed as integers are."""
    integer_calls: int


class RandomCallTracer(TorchFunctionMode):
    """Numbers the random calls, and traces their results to learn which ones a probe may replace."""

    def __init__(self, *, keeps_generators: bool) -> None:
        super().__init__()
        self._keeps_generators = keeps_generators
        self.count = 0
        self.kept: set[int] = set()
        """Random calls that a probe must leave alone: scalars, and sources of integers, masks or numbers."""
        self.integer_calls = 0
        self._uniform: set[int] = set()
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
        self.integer_calls += func in _RANDOM_INTEGERS
        for tensor in _tensors_in(args[0] if func is torch.Tensor.__setitem__ else result):
            self._origins[tensor] = origins
            if not (tensor.is_floating_point() or tensor.is_complex()):
                self.kept |= origins
        if func in _TO_PYTHON:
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
    def __init__(self, probe: Probe, traced: TracedCalls, direct: Mapping[int, torch.Tensor]) -> None:
        super().__init__()
        self._probe = probe
        self._kept, self._discrete, self._integer_calls = traced
        self._direct = direct
        self._count = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = _without_generator(kwargs)
        if func in _RANDOM_INTEGERS and self._probe.integers and self._integer_calls:
            self._integer_calls -= 1  # or a loop that draws until its values differ would never end
            return self._probe.integers.replace(func(*args, **kwargs), _integer_range(func, args, kwargs))
        if func not in _RANDOM_FLOATS:
            return func(*args, **kwargs)
        number, self._count = self._count, self._count + 1
        replaced = self._probe.transform is not None and number not in self._kept
        is_overwritten = replaced and not self._probe.edits_own_values
        slot = self._direct.get(number)
        if func in _IN_PLACE_FORMS and slot is not None and slot.shape == _size(args, kwargs):
            result = slot if is_overwritten else _IN_PLACE_FORMS[func](slot)
        else:
            result = func(*args, **kwargs)
        if replaced:
            self._probe.fill(result)
        elif self._probe.integers and self._probe.integers.is_drawable and number in self._discrete:
            self._probe.integers.replace(result.mul_(_UNIFORM_STEPS).floor_(), range(_UNIFORM_STEPS)).div_(
                _UNIFORM_STEPS
            )
        return result
