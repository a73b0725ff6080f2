"""Watches the compilers and autotuners that run in the candidate's process, so that their time is building.

Each language names its own. They are wrapped as their modules are imported, since importing them is slow.
"""

import functools
import inspect
import os
import re
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from assay.building.request import JitActivity, JitNotice
from assay.languages import all_languages

_BUILD_TOOL = re.compile(
    r"(?:^|[\s/;&|(])(?:nvcc|ptxas|g?cc|[cg]\+\+|clang(?:\+\+)?|ninja|c?make|build_ext)(?:-\d+)?(?:\s|$)"
)
_MARK = "_assay_from_compiler"

Patch = Callable[[ModuleType], None]


def install(notify: Callable[[JitNotice], None]) -> None:
    """`notify` hears whenever a compiler or a step of an autotuner starts or ends."""
    watcher = _Watcher(notify)
    patches: dict[str, list[Patch]] = defaultdict(list)
    for language in all_languages().values():
        for names, wrap in ((language.compilers, watcher.compiler), (language.autotuners, watcher.autotuner)):
            for module, _, path in (name.partition(":") for name in names):
                patches[module].append(functools.partial(_replace, path=path, wrap=wrap))
    for module in patches.keys() & sys.modules.keys():
        for patch in patches[module]:
            patch(sys.modules[module])
    sys.meta_path.insert(0, _AfterImport(patches))
    for path in ("Popen.wait", "Popen.communicate"):
        _replace(subprocess, path, functools.partial(watcher.command, words=lambda process: process.args))
    _replace(os, "system", functools.partial(watcher.command, words=lambda command: command))


def is_from_compiler(error: BaseException) -> bool:
    return _MARK in vars(error)


class _Watcher:
    def __init__(self, notify: Callable[[JitNotice], None]) -> None:
        self._notify = notify
        self._process = os.getpid()
        self._running: Counter[JitActivity] = Counter()
        self._lock = threading.RLock()

    def compiler(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            with self._during("compiling"):
                try:
                    return function(*args, **kwargs)
                except Exception as error:
                    vars(error)[_MARK] = True  # Dynamo clears tracebacks, so those cannot tell
                    raise

        return watched

    def autotuner(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self._during("tuning")(function)

    def command(self, function: Callable[..., Any], words: Callable[[Any], object]) -> Callable[..., Any]:
        """For a function that waits for a command. `words` finds that in its first argument."""

        @functools.wraps(function)
        def watched(first: Any, *args: Any, **kwargs: Any) -> Any:
            if not _is_build_command(words(first)):
                return function(first, *args, **kwargs)
            with self._during("compiling"):
                return function(first, *args, **kwargs)

        return watched

    @contextmanager
    def _during(self, activity: JitActivity) -> Iterator[None]:
        self._count(activity, 1)
        try:
            yield
        finally:
            self._count(activity, -1)

    def _count(self, activity: JitActivity, change: int) -> None:
        if os.getpid() != self._process:  # a forked compiler, for which its parent waits
            return
        with self._lock:
            was_compiling = self._running["compiling"]
            self._running[activity] += change
            if not self._running["compiling"]:
                self._notify(JitNotice(activity="tuning" if self._running["tuning"] else "running"))
            elif not was_compiling:
                self._notify(JitNotice(activity="compiling"))


def _is_build_command(command: object) -> bool:
    words = command if isinstance(command, list | tuple) else [command]
    return bool(_BUILD_TOOL.search(" ".join(map(str, words))))


def _replace(module: ModuleType, path: str, wrap: Callable[[Callable[..., Any]], object]) -> None:
    """Another version of the package may lack the function. Its time is then running time."""
    *classes, name = path.split(".")
    owner: object = module
    for each in classes:
        owner = getattr(owner, each, None)
    found = inspect.getattr_static(owner, name, None)
    if isinstance(found, staticmethod | classmethod):
        setattr(owner, name, type(found)(wrap(found.__func__)))  # type: ignore[arg-type]
    elif found is not None:
        setattr(owner, name, wrap(found))


class _AfterImport:
    """A finder that patches some modules as soon as they have run, before anything copies their names."""

    def __init__(self, patches: Mapping[str, Sequence[Patch]]) -> None:
        self._patches = patches

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._patches or not (spec := PathFinder.find_spec(name, path)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            execute(module)
            for patch in self._patches[name]:
                patch(module)

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec
