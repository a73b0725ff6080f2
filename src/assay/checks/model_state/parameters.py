"""Moves the parameters and buffers that start as constants, so that a candidate that ignores them fails."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple
from unittest.mock import patch

import torch
from torch.nn.modules import module as modules

_SPREAD = 0.5
_FILLERS = ("constant_", "ones_", "zeros_")

Kind = Literal["parameter", "buffer", "attribute"]


class FoundConstant(NamedTuple):
    number: int
    name: str
    """Empty if the finished model does not hold it."""
    kind: Kind
    shape: tuple[int, ...]
    value: float


class ConstantParameters:
    """Numbers a model's tensors in the order in which its constructor makes them.

    One construction finds the constant ones. In the next, each is moved as soon as it holds its constant,
    before the constructor can copy it or fold it into other weights.
    """

    def __init__(self, moves: Mapping[int, tuple[float, int]]) -> None:
        """For a tensor's number, its constant and the seed of its new values."""
        self._moves = moves
        self._seen: dict[int, tuple[int, torch.Tensor, Kind]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            for register, kind in (
                (modules.register_module_parameter_registration_hook, "parameter"),
                (modules.register_module_buffer_registration_hook, "buffer"),
            ):
                stack.callback(register(functools.partial(self._on_registration, kind)).remove)
            for layer in _layers_of_torch() if self._moves else ():
                stack.enter_context(patch.object(layer, "__init__", self._after(vars(layer)["__init__"])))
            for name in _FILLERS if self._moves else ():
                stack.enter_context(
                    patch.object(torch.nn.init, name, self._after(getattr(torch.nn.init, name)))
                )
            yield

    def finish(self, model: torch.nn.Module) -> list[FoundConstant]:
        names: dict[int, str] = {}
        for name, tensor, kind in tensors_of(model):
            names.setdefault(id(tensor), name)
            self._seen.setdefault(id(tensor), (len(self._seen), tensor, kind))
            self._move(tensor)
        return [
            FoundConstant(number, names.get(id(tensor), ""), kind, tuple(tensor.shape), value)
            for number, tensor, kind in self._seen.values()
            if (value := _constant_in(tensor)) is not None
        ]

    def _after(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """For a function whose first argument is the layer, or the tensor, that it initialises."""

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            owner = args[0] if args else result
            is_layer = isinstance(owner, torch.nn.Module)
            for tensor in (
                (*owner.parameters(recurse=False), *owner.buffers(recurse=False)) if is_layer else [owner]
            ):
                self._move(tensor)
            return result

        return wrapper

    def _on_registration(
        self, kind: Any, owner: torch.nn.Module, name: str, tensor: torch.Tensor | None
    ) -> None:
        if tensor is not None:
            self._seen.setdefault(id(tensor), (len(self._seen), tensor, kind))
            self._move(tensor)

    def _move(self, tensor: torch.Tensor) -> None:
        if (seen := self._seen.get(id(tensor))) and (move := self._moves.get(seen[0])):
            constant, seed = move
            if _constant_in(tensor) == constant:
                uniform = (
                    2 * torch.rand(tensor.shape, generator=torch.Generator().manual_seed(seed), device="cpu")
                    - 1
                )
                # New memory, since the old may be expanded, or belong to a global.
                tensor.data = (constant + uniform * _SPREAD * (abs(constant) or 1.0)).to(tensor)


def tensors_of(model: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor, Kind]]:
    yield from ((name, tensor, "parameter") for name, tensor in model.named_parameters())
    yield from ((name, tensor, "buffer") for name, tensor in model.named_buffers())
    for prefix, layer in model.named_modules():
        plain = ((name, value) for name, value in vars(layer).items() if type(value) is torch.Tensor)
        yield from ((f"{prefix}.{name}".lstrip("."), value, "attribute") for name, value in plain)


def _constant_in(tensor: torch.Tensor) -> float | None:
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.layout != torch.strided:
        return None
    if not (tensor.is_floating_point() and tensor.element_size() > 1 and tensor.numel()):
        return None
    values = tensor.detach()
    first = values[(0,) * values.dim()]
    # Randomly initialised weights differ at their two ends, which spares a pass over them.
    if not math.isfinite(first) or values[(-1,) * values.dim()] != first or (values != first).any():
        return None
    # A single value may well be a random one.
    is_round = not float(first) * 1024 % 1 or first == torch.tensor(float(f"{first:.3g}"), dtype=first.dtype)
    return float(first) if values.numel() > 1 or is_round else None


@functools.cache
def _layers_of_torch() -> list[type]:
    exported = (value for value in vars(torch.nn).values() if isinstance(value, type))
    with_parameters = {
        base for layer in exported for base in layer.__mro__ if hasattr(base, "reset_parameters")
    }
    return [layer for layer in (*with_parameters, torch.nn.MultiheadAttention) if "__init__" in vars(layer)]
