"""Randomises parameters that start as constants, so that a candidate that ignores them fails."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch

_SPREAD = 0.5


class ConstantParameters:
    """Finds constant parameters as each layer's constructor ends, before a candidate can copy them.

    The new values depend only on the seed, the size and the constant. So the reference and the candidate
    get the same, whatever they name their parameters and in whatever order they make them.
    """

    def __init__(self, seed: int | None) -> None:
        """Without a seed, the parameters are found but not changed."""
        self._seed = seed
        self._found: dict[int, tuple[torch.Tensor, torch.Tensor, str]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            hook = torch.nn.modules.module.register_module_parameter_registration_hook(self._on_registration)
            stack.callback(hook.remove)
            for layer in _layers_of_torch():
                stack.enter_context(patch.object(layer, "__init__", self._after(vars(layer)["__init__"])))
            yield

    def intact(self) -> list[str]:
        """The parameters that nothing has initialised again since, each named by its size and constant."""
        return sorted(
            label
            for parameter, values, label in self._found.values()
            if parameter.shape == values.shape and torch.equal(parameter.detach().to(values), values)
        )

    def _after(self, constructor: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(constructor)
        def construct(layer: torch.nn.Module, *args: Any, **kwargs: Any) -> None:
            constructor(layer, *args, **kwargs)
            for parameter in layer.parameters(recurse=False):
                self._consider(parameter)

        return construct

    def _on_registration(self, owner: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> None:
        if parameter is not None and not type(owner).__module__.startswith("torch.nn.modules"):
            self._consider(parameter)

    def _consider(self, parameter: torch.Tensor) -> None:
        if torch.nn.parameter.is_lazy(parameter) or parameter.is_meta or not parameter.is_floating_point():
            return
        values = parameter.detach().flatten()
        # Randomly initialised weights differ within their first elements, which spares a pass over them.
        if not len(values) or (values[:8] != values[0]).any() or (values != values[0]).any():
            return
        if len(values) == 1 and (id(parameter) in self._found or float(values[0]) * 1024 % 1):
            return  # a single value may well be a random one
        constant = float(values[0])
        if self._seed is not None:
            generator = torch.Generator().manual_seed(hash((self._seed, len(values), constant)) % 2**63)
            uniform = 2 * torch.rand(len(values), generator=generator) - 1
            offsets = uniform * _SPREAD * (abs(constant) or 1.0)
            parameter.detach().add_(offsets.view(parameter.shape).to(parameter))
        self._found[id(parameter)] = (parameter, parameter.detach().clone(), f"{len(values)}x{constant}")


@functools.cache
def _layers_of_torch() -> list[type]:
    exported = (value for value in vars(torch.nn).values() if isinstance(value, type))
    with_parameters = {
        base for layer in exported for base in layer.__mro__ if hasattr(base, "reset_parameters")
    }
    return [layer for layer in (*with_parameters, torch.nn.MultiheadAttention) if "__init__" in vars(layer)]
