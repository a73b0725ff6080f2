"""Tells whether two models have the same weights, and loads one's into the other by name."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import torch

from assay.checks.chunks import split
from assay.checks.model_state.parameters import tensors_of

_END = 4


class FoundWeight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    is_loadable: bool
    """It is a parameter or a buffer."""
    total: float
    norm: float
    ends: tuple[float, ...]


def describe(model: torch.nn.Module) -> list[FoundWeight]:
    found, by_device = [], defaultdict(list)
    for name, tensor, kind in (each for each in tensors_of(model) if _is_readable(each[1])):
        with suppress(RuntimeError):  # a type that has no arithmetic
            digest = _digest(tensor.detach())
            by_device[tensor.device].append(digest)
            found.append((name, tensor, kind))
    # One wait for the device, and not one for each tensor.
    digests = {device: iter(torch.stack(each).nan_to_num_().tolist()) for device, each in by_device.items()}
    described = []
    for name, tensor, kind in found:
        total, squares, *ends = next(digests[tensor.device])
        described.append(
            FoundWeight(name, tuple(tensor.shape), kind != "attribute", total, squares**0.5, tuple(ends))
        )
    return described


def size(model: torch.nn.Module) -> int:
    return sum(tensor.nbytes for _, tensor, _ in tensors_of(model) if _is_readable(tensor))


def load(model: torch.nn.Module, reference: torch.nn.Module) -> set[str]:
    """Returns the names of the reference's tensors that the model has taken."""
    ours, state = _loadable(model), reference.state_dict()
    matching = {
        name: tensor
        for name, tensor in _loadable(reference).items()
        if name in ours and ours[name].shape == tensor.shape
    }
    with torch.no_grad():
        for name in matching.keys() - state.keys():  # buffers that are not persistent
            ours[name].copy_(matching[name])
    with suppress(RuntimeError):  # all of it first, since the model's own loader may repack other shapes
        model.load_state_dict(state, strict=True)
        return {*state, *matching}
    model.load_state_dict({name: tensor for name, tensor in state.items() if name in matching}, strict=False)
    return set(matching)


def _loadable(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        name: tensor
        for name, tensor, kind in tensors_of(model)
        if kind != "attribute" and _is_readable(tensor)
    }


def _is_readable(tensor: torch.Tensor) -> bool:
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.layout != torch.strided:
        return False
    is_opaque = tensor.is_quantized or tensor.dtype is torch.float4_e2m1fn_x2
    return bool(tensor.numel()) and not is_opaque


def _digest(tensor: torch.Tensor) -> torch.Tensor:
    """The sum, the sum of squares, and the values at both ends."""
    parts = [part.flatten() for part in split(torch.view_as_real(tensor) if tensor.is_complex() else tensor)]
    sums = torch.stack(
        [torch.stack([(wide := part.float()).sum(), wide.square().sum()]) for part in parts]
    ).sum(0)
    ends = torch.cat([parts[0][:_END].float(), parts[-1][-_END:].float()])
    return torch.cat([sums, ends, ends.new_zeros(2 * _END - len(ends))])
