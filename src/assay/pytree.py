"""Takes nested arguments and results apart into tensors, and puts arguments together again."""

import ast
import importlib
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch

MAX_DEPTH = 16
MAX_TENSORS = 1024

TreeSpec = list[Any]
"""JSON: a kind, then its content. Only trusted processes make one."""

_SUBSCRIPT = re.compile(r"""\[(-?\d+|'[^']*'|"[^"]*")\]""")


class Unsupported(Exception):
    """A value that cannot travel between processes."""


class Buffers(list[torch.Tensor]):
    """Outputs that are passed in, for the call to fill."""


class Named(dict[str, object]):
    """Results that go by these names alone."""


_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "buffers": Buffers}


def flatten(value: object, tensors: list[torch.Tensor], depth: int = 0) -> TreeSpec:
    """Appends the tensors in order, and describes everything else."""
    _check_depth(depth)
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return ["tensor", len(tensors) - 1]
    if isinstance(value, list | tuple):
        kind = "buffers" if isinstance(value, Buffers) else "list" if isinstance(value, list) else "tuple"
        return [kind, [flatten(item, tensors, depth + 1) for item in value]]
    if isinstance(value, Mapping) and all(isinstance(key, str | int) for key in value):
        return ["dict", [[key, flatten(item, tensors, depth + 1)] for key, item in value.items()]]
    if isinstance(value, torch.dtype):
        return ["dtype", str(value).removeprefix("torch.")]
    if value is None or isinstance(value, bool | int | float | str):
        return ["plain", value]
    if isinstance(value, set):
        return ["set", [flatten(item, tensors, depth + 1) for item in value]]
    if _is_plain_object(value):
        state = flatten(vars(value), tensors, depth + 1)
        return ["object", [type(value).__module__, type(value).__qualname__, state]]
    raise Unsupported(f"a value of type {type(value).__name__}")


def unflatten(tree_spec: TreeSpec, tensors: list[torch.Tensor]) -> Any:
    kind, content = tree_spec
    if kind == "tensor":
        return tensors[content]
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](unflatten(item, tensors) for item in content)
    if kind == "object":
        owner = getattr(importlib.import_module(content[0]), content[1])
        instance = object.__new__(owner)
        vars(instance).update(unflatten(content[2], tensors))
        return instance
    if kind == "dict":
        return {key: unflatten(item, tensors) for key, item in content}
    return getattr(torch, content) if kind == "dtype" else content


def buffer_positions(tree_spec: TreeSpec) -> set[int]:
    """Of the tensors in the `Buffers` among a call's arguments."""
    return {tensor[1] for kind, content in tree_spec[1] if kind == "buffers" for tensor in content}


def as_returned(results: Mapping[str, torch.Tensor]) -> Any:
    """Undoes `named_results`, with tuples for sequences. The names are untrusted, and may raise."""
    root: dict[Any, Any] = {}
    for name, tensor in results.items():
        *path, last = ["output", *map(ast.literal_eval, _SUBSCRIPT.findall(name)[:MAX_DEPTH])]
        node = root
        for key in path:
            node = node.setdefault(key, {})
        node[last] = tensor
    return _with_tuples(root.get("output"))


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
            yield from named_results(item, key if isinstance(value, Named) else f"{name}[{key!r}]", depth + 1)
    elif value is not None:
        raise Unsupported(f"a value of type {type(value).__name__}")


def _with_tuples(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(isinstance(key, int) and 0 <= key < MAX_TENSORS for key in node):
        return tuple(_with_tuples(node.get(key)) for key in range(max(node) + 1))
    return {key: _with_tuples(item) for key, item in node.items()}


def _is_plain_object(value: object) -> bool:
    """An instance of a top-level class, with all its state in its attributes."""
    owner = type(value)
    is_named = getattr(sys.modules.get(owner.__module__), owner.__qualname__, None) is owner
    return is_named and owner.__new__ is object.__new__ and hasattr(value, "__dict__")


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise Unsupported(f"values nested more than {MAX_DEPTH} deep")
