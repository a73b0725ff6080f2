"""The languages that kernels are written in. To add one, add a module here that defines `LANGUAGE`.

The coordinator imports these modules, so none may import torch, or its own package, at the top.
"""

import functools
import importlib
import os
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

Step = Callable[[str], bytes]
"""A part of compiling that depends on its argument alone, so that candidates can share its result."""
Offload = Callable[[Step, str], bytes | None]
"""Has a step taken in a clean sandbox, or answered from the cache. None if the caller must take it."""


class RefusedLine(NamedTuple):
    function: str
    """Its source."""
    line: int
    message: str


@dataclass(frozen=True)
class HeaderLibrary:
    variable: str
    """The environment variable that names its checkout."""
    default_root: str
    folders: Sequence[str]
    """Those of the checkout that compilers search."""
    headers: Sequence[str]
    """One for each first part that the names of its headers can have."""

    @property
    def root(self) -> Path:
        return Path(os.environ.get(self.variable) or self.default_root).absolute()

    @property
    def include_dirs(self) -> list[Path]:
        return [self.root / folder for folder in self.folders]

    def has(self, header: str) -> bool:
        return any(os.access(folder / header, os.R_OK) for folder in self.include_dirs)


@dataclass(frozen=True)
class Language:
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What each format calls it, by the format's name."""
    title: str = ""
    package: str | None = None
    """The module that its kernels import. None if torch and the C++ and CUDA compilers are enough."""
    modules: Sequence[str] = ()
    """Further modules that belong to it."""
    programs: Sequence[str] = ()
    """What a candidate may expect on the path."""
    headers: HeaderLibrary | None = None
    remedy: str = ""
    """What to do if it is missing or broken."""
    trials: Sequence[str] = ()
    """Right candidates, which show whether it works here. Their `kernel` doubles rows of 128 floats."""
    runs_on_cpu: bool = False
    is_library: bool = False
    """Its package brings ready-made kernels, which are not the candidate's own."""
    is_compiled: bool = False
    """Its entry point is in a C++ or CUDA file."""
    fails_without_gpu: bool = False
    """Without a GPU, an exception in a candidate that uses its package is not held against the candidate."""
    compilers: Sequence[str] = ()
    """Functions, as "module:name", that compile and run no kernel. What they raise is a compile error."""
    failure_logs: Mapping[str, Callable[..., str | None]] = field(default_factory=dict)
    """For a compiler that raises nothing: finds the log of a failure, from its result and arguments."""
    autotuners: Sequence[str] = ()
    """Functions that search for a configuration, and their steps. They run kernels."""
    wrappers: Mapping[str, Callable[[Callable[..., Any]], Callable[..., Any]]] = field(default_factory=dict)
    """Decorators that make its builds faster, by the function that each is for."""
    steps: Sequence[Step] = ()
    step_imports: Sequence[str] = ()
    """What those steps need. It is imported once, for all their sandboxes."""
    offloading: Mapping[str, Callable[[Offload, Callable[..., Any]], Callable[..., Any]]] = field(
        default_factory=dict
    )
    """Wraps the functions that take those steps."""
    start_dry_run: Callable[[int], None] | None = None
    """From then on a launch only compiles, for this compute capability, such as 90."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """Settings that it needs in a sandbox."""
    is_compile_error: Callable[[BaseException], bool] = lambda error: False
    refused_line: Callable[[BaseException], RefusedLine | None] = lambda error: None
    """For a compiler whose errors count lines from the start of a function."""
    slow_imports: Sequence[str] = ()
    """The fork server imports these ahead, to store their bytecode. Importing them is building."""
    tensor_adapter: Callable[[], Callable[[Any], object]] | None = None
    """Returns the function that turns a torch tensor into the language's own kind."""
    compile_once: Callable[[Callable[..., object]], Callable[..., object]] | None = None
    """For an entry point that would be traced in every call."""


@functools.cache
def all_languages() -> dict[str, Language]:
    """By the names of their modules."""
    modules = sorted(module.name for module in pkgutil.iter_modules(__path__))
    return {name: importlib.import_module(f"{__name__}.{name}").LANGUAGE for name in modules}


def import_ahead(modules: Iterable[str]) -> None:
    """One that is absent or broken is left to fail where it is used."""
    for name in modules:
        with suppress(Exception):
            importlib.import_module(name)


def named_by(format_name: str) -> dict[str, Language]:
    """The languages that a format has names for, by those names."""
    return {name: each for each in all_languages().values() for name in each.names.get(format_name, ())}


def with_dry_run(texts: Sequence[str]) -> list[str]:
    """The names of those that have one, and whose package these sources name."""
    able = ((name, each.package) for name, each in all_languages().items() if each.start_dry_run)
    return [name for name, package in able if package and any(package in text for text in texts)]


def header_libraries() -> list[HeaderLibrary]:
    return [each.headers for each in all_languages().values() if each.headers]


def sandbox_environment() -> dict[str, str]:
    return {name: value for each in all_languages().values() for name, value in each.environment.items()}
