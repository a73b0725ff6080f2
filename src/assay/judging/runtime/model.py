"""Constructs and calls a model, in the same way in every process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from assay import pytree
from assay.checks import randomness
from assay.checks.drawing.parallel import drawing_on_all_cores
from assay.checks.model_state import weights
from assay.checks.model_state.parameters import ConstantParameters, FoundConstant
from assay.formats.program import Program
from assay.judging.protocol.worker import ModelInit

Results = list[tuple[str, torch.Tensor]]


@dataclass
class Instance:
    module: torch.nn.Module
    forward: Callable[..., object]
    has_dropout: bool
    constants: list[FoundConstant]

    def call(self, arguments: list[Any], *, backward: bool) -> Results:
        """With `backward`, the last argument is the list of the outputs' gradients."""
        if backward:
            with torch.enable_grad():
                return self._with_gradients(arguments[:-1], arguments[-1])
        return list(pytree.named_results(self.forward(*arguments)))

    def _with_gradients(self, arguments: list[Any], gradients: Sequence[torch.Tensor]) -> Results:
        tensors: list[torch.Tensor] = []
        pytree.flatten(arguments, tensors)
        leaves = {
            f"input {n}": tensor.requires_grad_()
            for n, tensor in enumerate(tensors)
            if tensor.is_floating_point()
        }
        # By size, so that a candidate may make its layers in another order.
        trained = sorted((p for p in self.module.parameters() if p.requires_grad), key=torch.Tensor.numel)
        leaves |= {f"parameter {number}": parameter for number, parameter in enumerate(trained)}
        results = self.call(arguments, backward=False)
        floats = [tensor for _, tensor in results if tensor.is_floating_point()]
        pairs = [
            (tensor, gradient)
            for tensor, gradient in zip(floats, gradients, strict=True)
            if tensor.requires_grad
        ]
        if not pairs:
            raise RuntimeError("No output has a gradient. A custom kernel needs a torch.autograd.Function.")
        outputs, seeds = zip(*pairs, strict=True)
        found = torch.autograd.grad(outputs, list(leaves.values()), seeds, materialize_grads=True)
        named = [(f"gradient of {name}", gradient) for name, gradient in zip(leaves, found, strict=True)]
        return [(name, tensor.detach()) for name, tensor in (*results, *named)]


def construct(program: Program, init: ModelInit, device: torch.device) -> Instance:
    randomness.dropout_functions().enabled = init.dropout
    program.select_model(init.constants)
    module, found = _built(program.construct, init, device, program.cast)
    assert module is not None
    has_dropout = not init.dropout and randomness.switch_off_dropout_layers(module)
    if init.loads:
        reference, given = _built(program.construct_reference, init.loads, device, program.cast)
        loaded = set() if reference is None else weights.load(module, reference)
        found = [each for each in found if each.name not in loaded]
        # These move with the reference's.
        found += [each._replace(number=-1) for each in given if each.name in loaded]
    return Instance(module, program.entry_point(module), has_dropout, found)


def _built(
    constructor: Callable[..., torch.nn.Module | None],
    init: ModelInit,
    device: torch.device,
    cast: torch.dtype | None,
) -> tuple[torch.nn.Module | None, list[FoundConstant]]:
    constants = ConstantParameters(init.moves)
    with torch.enable_grad(), constants.watching(), drawing_on_all_cores():
        module = constructor(init.seed, dropout=init.dropout)
    if module is None:
        return None, []
    found = constants.finish(module)
    return module.to(device=device, dtype=cast), found
