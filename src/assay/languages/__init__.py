"""The languages that kernels are written in. To add one, add a module here that defines `LANGUAGE`.

The coordinator imports these modules, so none may import torch, or its own package, at the top.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Language:
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each format calls it, by the format's name."""
    package: str | None = None
    """The module that its kernels import. None if torch and the C++ and CUDA compilers are enough."""
    is_library: bool = False
    """Its package brings ready-made kernels, which are not the candidate's own."""
    is_compiled: bool = False
    """Its entry point is in a C++ or CUDA file."""
    fails_without_gpu: bool = False
    """Without a GPU, an exception in a candidate that uses its package is not held against the candidate."""
    compilers: Sequence[str] = ()
    """Functions, as "module:name", that compile and run no kernel. What they raise is a compile error."""
    autotuners: Sequence[str] = ()
    """Functions that search for a configuration, and their steps. They run kernels."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Settings that it needs in a sandbox."""
    is_compile_error: Callable[[BaseException], bool] = lambda error: False
    slow_imports: Sequence[str] = ()
    """The fork server imports these ahead, to store their bytecode."""
    cache_variable: str | None = None
    """The environment variable that names the folder for its compiled kernels."""
    tensor_adapter: Callable[[], Callable[[Any], object]] | None = None
    """Returns the function that turns a torch tensor into the language's own kind."""


@functools.cache
def all_languages() -> dict[str, Language]:
    """By the names of their modules."""
    modules = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}").LANGUAGE for name in modules}


def named_by(format_name: str) -> dict[str, Language]:
    """The languages that a format has names for, by those names."""
    return {name: each for each in all_languages().values() for name in each.names.get(format_name, ())}


def sandbox_environment() -> dict[str, str]:
    return {name: value for each in all_languages().values() for name, value in each.environment.items()}


def cache_environment(folder: Path) -> dict[str, str]:
    """Makes each language keep its compiled kernels in a subfolder named after its module."""
    languages = all_languages().items()
    return {each.cache_variable: str(folder / name) for name, each in languages if each.cache_variable}
