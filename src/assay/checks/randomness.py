"""Seeds the random generators, and switches a model's dropout off."""

import functools
import pickle
import random
from collections.abc import Callable
from typing import Any

import numpy
import torch
from torch.nn import functional

_DROPOUT_FUNCTIONS = [name for name in dir(functional) if "dropout" in name and not name.startswith("_")]
_LAYERS_WITH_A_RATE = (torch.nn.RNNBase, torch.nn.MultiheadAttention)


def seed_everything(seed: int) -> None:
    seed_torch(seed)
    random.seed(seed)
    numpy.random.seed(seed % 2**32)


def seed_torch(seed: int) -> None:
    torch.default_generator.manual_seed(seed)  # torch.manual_seed is disabled while inputs are drawn
    if torch.cuda.is_initialized():  # ten times quicker than manual_seed, which visits every back end
        torch.cuda.default_generators[0].manual_seed(seed)
    elif torch.version.cuda is not None:
        torch.manual_seed(seed)


def generator_states(*, with_torch: bool) -> object:
    generators = [torch.default_generator, *torch.cuda.default_generators[:1]] if with_torch else []
    states = [each.get_state().tolist() for each in generators]
    return pickle.dumps((random.getstate(), numpy.random.get_state(), states))


def switch_off_dropout_layers(model: torch.nn.Module) -> bool:
    """Returns whether there was any. Unlike `eval`, this leaves batch norm as the problem has it."""
    found = False
    for layer in model.modules():
        if isinstance(layer, torch.nn.modules.dropout._DropoutNd) and layer.p:
            layer.p, found = 0.0, True
        elif isinstance(layer, _LAYERS_WITH_A_RATE) and layer.dropout:
            layer.dropout, found = 0.0, True
    return found


class DropoutFunctions:
    """Patches `torch.nn.functional.dropout` and its variants, for rates written into `forward`."""

    def __init__(self) -> None:
        self.enabled = True
        self.suppressed = False
        """Whether dropout was ever skipped in a call where it would have had an effect."""
        for name in _DROPOUT_FUNCTIONS:
            setattr(functional, name, self._wrap(getattr(functional, name), "alpha" not in name))

    def _wrap(self, original: Callable[..., torch.Tensor], trains: bool) -> Callable[..., torch.Tensor]:
        @functools.wraps(original)
        def dropout(
            input: torch.Tensor, p: float = 0.5, training: bool = trains, inplace: bool = False
        ) -> Any:
            if training and p and not self.enabled:
                self.suppressed, p = True, 0.0
            return original(input, p, training, inplace)

        dropout.__prepare_scriptable__ = lambda: original  # type: ignore[attr-defined]
        return dropout


@functools.cache
def dropout_functions() -> DropoutFunctions:
    """The first call must come before any problem is loaded, since that may import the functions by name."""
    return DropoutFunctions()
