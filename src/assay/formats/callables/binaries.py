"""Extensions that were built in the caller's process, as by `load_inline`. They travel as they are."""

import gc
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

_loaded: dict[str, ModuleType | None] = {}
"""By a file's name, which holds its hash. Operators cannot be registered twice."""


def file_of(module: ModuleType) -> str | None:
    """None unless it is an extension."""
    file = vars(module).get("__file__")
    return file if isinstance(file, str) and file.endswith(tuple(EXTENSION_SUFFIXES)) else None


def extensions() -> list[ModuleType]:
    """All that are loaded. Those from `load_inline` need not be in `sys.modules`."""
    return [each for each in gc.get_objects() if type(each) is ModuleType and file_of(each)]


def extension_of(function: Any) -> ModuleType | None:
    """For a function or a class that it exports."""
    named = sys.modules.get(str(function.__module__))
    if named is not None and getattr(named, function.__name__, None) is function:
        return named if file_of(named) else None
    if function.__module__ is None or (named is not None and not file_of(named)):
        return None
    return next((each for each in extensions() if vars(each).get(function.__name__) is function), None)


def load_extension(path: Path, name: str) -> ModuleType | None:
    from assay.building.intercept import import_module  # it imports torch's build tools

    if path.name not in _loaded:
        present = sys.modules.get(name)
        is_same = present and (file := file_of(present)) and Path(file).read_bytes() == path.read_bytes()
        _loaded[path.name] = present if is_same else import_module(name, path)
    return _loaded[path.name]


def load_library(path: Path) -> None:
    if path.name not in _loaded:
        torch.ops.load_library(str(path))
        _loaded[path.name] = None
