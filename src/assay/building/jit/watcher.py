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
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any

from assay.building.request import MAX_REQUEST_BYTES, JitActivity, JitNotice, StepRequest
from assay.languages import Step, all_languages
from assay.sandbox.channel import Channel, ChannelError

_BUILD_TOOL = re.compile(
    r"(?:^|[\s/;&|(])(?:nvcc|ptxas|g?cc|[cg]\+\+|clang(?:\+\+)?|ninja|c?make|build_ext)(?:-\d+)?(?:\s|$)"
)
_MARK = "_assay_from_compiler"
_WAITING_MODULES = (__name__, "subprocess")

_last_failure: list[tuple[FrameType, str]] = []

Patch = Callable[[ModuleType], None]
Send = Callable[[JitNotice | StepRequest, Sequence[int]], None]
"""To the coordinator, with descriptors."""


def install(send: Send) -> None:
    """`send` hears whenever a compiler or a step of an autotuner starts or ends."""
    watcher = _Watcher(send)
    patches: dict[str, list[Patch]] = defaultdict(list)
    for key, language in all_languages().items():
        wrappers = {**language.wrappers, **dict.fromkeys(language.autotuners, watcher.autotuner)}
        for name, offloading in language.offloading.items():
            wrappers[name] = functools.partial(offloading, functools.partial(watcher.offload, key))
        for name in language.compilers:
            wrappers[name] = functools.partial(watcher.compiler, failure_log=language.failure_logs.get(name))
        for name, wrap in wrappers.items():
            module, _, path = name.partition(":")
            patches[module].append(functools.partial(_replace, path=path, wrap=wrap))
        for module in language.slow_imports:
            patches.setdefault(module, [])
    for module in patches.keys() & sys.modules.keys():
        for patch in patches[module]:
            patch(sys.modules[module])
    sys.meta_path.insert(0, _AfterImport(patches, watcher))
    for path in ("Popen.wait", "Popen.communicate"):
        _replace(subprocess, path, functools.partial(watcher.command, words=lambda process: process.args))
    _replace(os, "system", functools.partial(watcher.command, words=lambda command: command))


def is_from_compiler(error: BaseException) -> bool:
    return _MARK in vars(error)


def log_of_failure_before(error: BaseException) -> str:
    """Of the last compiler that raises nothing, if it failed and the function that ran it has then raised."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return next((log for caller, log in _last_failure if caller in frames), "")


def _note_outcome(failure_log: str | None) -> None:
    _last_failure.clear()
    if failure_log:
        callers = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
        caller = next(each for each in callers if each.f_globals.get("__name__") not in _WAITING_MODULES)
        _last_failure.append((caller, failure_log))


def _decoded(stream: str | bytes) -> str:
    return stream if isinstance(stream, str) else stream.decode(errors="replace")


class _Watcher:
    def __init__(self, send: Send) -> None:
        self._send = send
        self._process = os.getpid()
        self._running: Counter[JitActivity] = Counter()
        self._lock = threading.RLock()

    def compiler(
        self, function: Callable[..., Any], failure_log: Callable[..., str | None] | None
    ) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            with self.during("compiling"):
                try:
                    result = function(*args, **kwargs)
                except Exception as error:
                    vars(error)[_MARK] = True  # Dynamo clears tracebacks, so those cannot tell
                    raise
            if failure_log:
                _note_outcome(failure_log(result, *args))
            return result

        return watched

    def offload(self, language: str, step: Step, argument: str) -> bytes | None:
        """Each request has a socket of its own, so that threads can wait side by side."""
        request = StepRequest(language=language, step=step.__name__, argument=argument)
        if os.getpid() != self._process or len(request.model_dump_json().encode()) > MAX_REQUEST_BYTES:
            return None
        ours, theirs = Channel.pair()
        with closing(ours), suppress(ChannelError):
            with closing(theirs), self._lock:
                self._send(request, [theirs.fileno()])
            with os.fdopen(ours.receive().descriptors[0], "rb") as result:
                return result.read()
        return None

    def autotuner(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self.during("tuning")(function)

    def command(self, function: Callable[..., Any], words: Callable[[Any], object]) -> Callable[..., Any]:
        """For a function that waits for a command. `words` finds that in its first argument."""

        @functools.wraps(function)
        def watched(first: Any, *args: Any, **kwargs: Any) -> Any:
            has_ended = getattr(first, "returncode", None) is not None
            if has_ended or not _is_build_command(words(first)):
                return function(first, *args, **kwargs)
            with self.during("compiling"):
                result = function(first, *args, **kwargs)
            if not self._running["compiling"]:  # a compiler may try commands that are meant to fail
                status = getattr(first, "returncode", result)
                streams = (_decoded(each) for each in (result if isinstance(result, tuple) else ()) if each)
                _note_outcome(
                    "".join(streams) or f"The build ended with status {status}." if status else None
                )
            return result

        return watched

    @contextmanager
    def during(self, activity: JitActivity) -> Iterator[None]:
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
                self._send(JitNotice(activity="tuning" if self._running["tuning"] else "running"), ())
            elif not was_compiling:
                self._send(JitNotice(activity="compiling"), ())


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
    """A finder that patches some modules as soon as they have run, before anything copies their names.

    To load a compiler can take longer than to run it, so that counts as compiling too.
    """

    def __init__(self, patches: Mapping[str, Sequence[Patch]], watcher: _Watcher) -> None:
        self._patches, self._watcher = patches, watcher

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._patches or not (spec := PathFinder.find_spec(name, path)) or not spec.loader:
            return None
        execute = spec.loader.exec_module

        def execute_and_patch(module: ModuleType) -> None:
            with self._watcher.during("compiling"):
                execute(module)
            for patch in self._patches[name]:
                patch(module)

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec
