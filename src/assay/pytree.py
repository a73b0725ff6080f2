"""Flattens nested arguments and results into tensors, and rebuilds the arguments in another process.

torch's pytree takes arguments apart. Its own spec cannot be serialised for a class that is not registered.
`unflatten` and `named_results` run inside every timed call, so they do without its slower general code.
"""

import ast
import collections
import functools
import importlib
import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.utils import _pytree

MAX_DEPTH = 16
MAX_TENSORS = 1024

TreeSpec = list[Any]
"""JSON: a kind, then its content. Only trusted processes make one."""

_TOO_DEEP = f"values nested more than {MAX_DEPTH} deep"
_SUBSCRIPT = re.compile(r"""\[(-?\d+|'[^']*'|"[^"]*")\]""")


class Unsupported(Exception):
    """A value that cannot travel between processes."""


class Buffers(list[torch.Tensor]):
    """Outputs that are passed in, for the call to fill."""


class Named(dict[str, object]):
    """Results that go by these names alone."""


_COLLECTIONS: dict[str, Any] = {"buffers": Buffers, "list": list, "tuple": tuple, "set": set}
_namedtuple = functools.cache(collections.namedtuple)


def flatten(value: object, tensors: list[torch.Tensor], depth: int = 0) -> TreeSpec:
    """Appends the tensors in order, and describes everything else."""
    try:
        leaves, structure = _pytree.tree_flatten(value, _is_leaf)
    except RecursionError:  # it holds itself
        raise Unsupported(_TOO_DEEP) from None
    return _describe(structure, iter(leaves), tensors, depth)


def unflatten(tree_spec: TreeSpec, tensors: list[torch.Tensor]) -> Any:
    kind, content = tree_spec
    if kind == "tensor":
        return tensors[content]
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind]([unflatten(item, tensors) for item in content])
    if kind == "dict":
        return {key: unflatten(item, tensors) for key, item in content}
    if kind == "namedtuple":
        module, name, fields, items = content
        return _as_namedtuple(module, name, tuple(fields), [unflatten(item, tensors) for item in items])
    if kind == "object":
        instance = object.__new__(getattr(importlib.import_module(content[0]), content[1]))
        vars(instance).update(unflatten(content[2], tensors))
        return instance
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


def _is_leaf(node: object) -> bool:
    """Any other class that is registered with torch in this process may not be in the next."""
    has_fields = isinstance(node, tuple) and (_pytree.is_namedtuple(node) or _pytree.is_structseq(node))
    return not (has_fields or type(node) in (list, tuple, dict))


def _describe(
    node: _pytree.TreeSpec, leaves: Iterator[Any], tensors: list[torch.Tensor], depth: int
) -> TreeSpec:
    _check_depth(depth)
    if node.is_leaf():
        return _describe_leaf(next(leaves), tensors, depth)
    children = node.children() if hasattr(node, "children") else node.children_specs  # torch 2.9
    items = [_describe(child, leaves, tensors, depth + 1) for child in children]
    if node.type in (list, tuple):
        return [node.type.__name__, items]
    if node.type is dict:
        if not all(isinstance(key, str | int) for key in node.context):
            raise Unsupported("a value of type dict")
        return ["dict", [[key, item] for key, item in zip(node.context, items, strict=True)]]
    owner = node.context if node.type is collections.namedtuple else node.type
    return ["namedtuple", [owner.__module__, owner.__name__, list(owner.__match_args__), items]]


def _describe_leaf(value: Any, tensors: list[torch.Tensor], depth: int) -> TreeSpec:
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return ["tensor", len(tensors) - 1]
    if value is None or isinstance(value, bool | int | float | str):
        return ["plain", value]
    if isinstance(value, torch.dtype):
        return ["dtype", str(value).removeprefix("torch.")]
    if isinstance(value, Mapping):
        return flatten(dict(value), tensors, depth)
    for kind, collection in _COLLECTIONS.items():
        if isinstance(value, collection):  # a subclass, such as torch.Size, arrives as its base
            return [kind, flatten(list(value), tensors, depth)[1]]
    if _is_plain_object(value):
        state = flatten(vars(value), tensors, depth + 1)
        return ["object", [type(value).__module__, type(value).__qualname__, state]]
    raise Unsupported(f"a value of type {type(value).__name__}")


def _as_namedtuple(module: str, name: str, fields: tuple[str, ...], items: list[object]) -> Any:
    """Of its own class if this process has that, and otherwise of one with the same name and fields."""
    owner: Any = getattr(sys.modules.get(module), name, None)
    if _pytree.is_structseq_class(owner):  # such as torch.return_types.max
        return owner(items)
    if getattr(owner, "_fields", None) != fields:
        owner = _namedtuple(name, fields, rename=True)
    return tuple.__new__(owner, items)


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
        raise Unsupported(_TOO_DEEP)
