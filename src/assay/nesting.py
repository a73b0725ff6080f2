"""Takes nested arguments and results apart into tensors, and puts arguments together again."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

MAX_DEPTH = 16
MAX_TENSORS = 1024

Skeleton = list[Any]
"""JSON: a kind, then its content."""


class Unsupported(Exception):
    """A value that cannot travel between processes."""


def take_apart(value: object, tensors: list[torch.Tensor], depth: int = 0) -> Skeleton:
    """Appends the tensors in order, and describes everything else."""
    _check_depth(depth)
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return ["tensor", len(tensors) - 1]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return [kind, [take_apart(item, tensors, depth + 1) for item in value]]
    if isinstance(value, Mapping) and all(isinstance(key, str | int) for key in value):
        return ["dict", [[key, take_apart(item, tensors, depth + 1)] for key, item in value.items()]]
    if isinstance(value, torch.dtype):
        return ["dtype", str(value).removeprefix("torch.")]
    if value is None or isinstance(value, bool | int | float | str):
        return ["plain", value]
    raise Unsupported(f"a value of type {type(value).__name__}")


def put_together(skeleton: Skeleton, tensors: list[torch.Tensor]) -> Any:
    kind, content = skeleton
    if kind == "tensor":
        return tensors[content]
    if kind == "list":
        return [put_together(item, tensors) for item in content]
    if kind == "tuple":
        return tuple(put_together(item, tensors) for item in content)
    if kind == "dict":
        return {key: put_together(item, tensors) for key, item in content}
    return getattr(torch, content) if kind == "dtype" else content


def named_results(value: object, name: str = "output", depth: int = 0) -> Iterator[tuple[str, torch.Tensor]]:
    """Numbers count as tensors, lists as tuples, and None as nothing."""
    _check_depth(depth)
    if isinstance(value, torch.Tensor):
        yield name, value
    elif isinstance(value, bool | int | float):
        yield name, torch.tensor(value)
    elif isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from named_results(item, f"{name}[{position}]", depth + 1)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from named_results(item, f"{name}[{key!r}]", depth + 1)
    elif value is not None:
        raise Unsupported(f"a value of type {type(value).__name__}")


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Unsupported(f"values nested more than {MAX_DEPTH} deep")
