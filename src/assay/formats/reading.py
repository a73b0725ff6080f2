"""What every format's reader is given, and what it may answer."""

import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Literal

from assay.errors import UnknownConstantError, UsageError
from assay.formats.sources import may_import_from, with_native_files, with_python_imports
from assay.problem import Precision, Source, Workload
from assay.sandbox.mounts import import_folders
from assay.text import shortened


@dataclass(frozen=True)
class InputFile:
    source: Source
    path: Path | None = None
    """None for text, which has no files beside it."""
    tree: Path | None = None
    """The folder that was given in its place. All that it holds belongs to the code."""
    origin: Literal["user", "text", "client"] = "user"
    """Text may be a model's, and a client is a server's. Less of this machine is shown to those unasked."""

    def folder(self, why: str) -> Path:
        if self.path is None:
            raise UsageError(f"{why}, so it must be given as a file and not as text.")
        return self.path.parent

    def require_python(self, problem: "InputFile", entry: str) -> None:
        """For a candidate's file. Text always gets a verdict."""
        suffix = self.path.suffix.lower() if self.path else ""
        if suffix == ".s":
            raise UsageError(
                f"{self.source.name} is assembly, which needs a C problem: the aarch64 target takes C "
                f"functions, and {problem.source.name} is none."
            )
        if suffix in (".c", ".cc", ".cpp", ".cxx", ".cu"):
            raise UsageError(
                f"{problem.source.name} takes a Python candidate, and {self.source.name} is none. Give a .py "
                f"file that builds it with torch.utils.cpp_extension.load and calls it in `{entry}`."
            )

    def with_native_files(self) -> Source:
        return with_native_files(self.source, self.path.parent) if self.path else self.source

    def with_all_files(self) -> Source:
        """With the Python files that it imports, too."""
        return self._with_imports(lambda name, path: False, must_travel=self.tree is None)

    def with_helpers(self, *taken: Path) -> Source:
        """As `with_all_files`, for a benchmark's folder, where an installed package keeps its name.

        `taken` holds the relative names and the full paths of the files that are the problem's.
        """

        def leaves_out(name: Path, path: Path) -> bool:
            return (
                name in taken or path.resolve() in taken or _is_in_sandbox(name.parts[0].removesuffix(".py"))
            )

        if self.path is None or not may_import_from(self.source.text, self.path.parent):
            return self.with_native_files()
        return self._with_imports(leaves_out, must_travel=False)

    def _with_imports(self, leaves_out: Callable[[Path, Path], bool], *, must_travel: bool) -> Source:
        source = self.with_native_files()
        try:
            return (
                with_python_imports(source, self.path.parent, leaves_out=leaves_out) if self.path else source
            )
        except UsageError:
            if must_travel:
                raise
            return source  # it may not need them, or find them in its folder or among the installed packages


def _is_in_sandbox(package: str) -> bool:
    installed = PathFinder.find_spec(package, list(map(str, import_folders())))
    return package in sys.stdlib_module_names or installed is not None


@dataclass(frozen=True)
class ProblemOptions:
    """The options that change the problem."""

    precision: Precision = "fp32"
    constants: Mapping[str, str] = field(default_factory=dict)
    selection: tuple[str, ...] = ()
    backward: bool = False
    baseline: Source | None = None

    def refuse(self, title: str, *options: str) -> None:
        wanted = {
            "--precision": self.precision not in ("as-written", "fp32"),
            "--set": self.constants,
            "--backward": self.backward,
            "a sealed baseline": self.baseline and self.baseline.language == "sealed",
        }
        for option in (option for option in options if wanted[option]):
            message = f"A {title} problem cannot be judged with {option}."
            if option == "--set":
                raise UnknownConstantError(message, next(iter(self.constants)))
            raise UsageError(message)


@dataclass(frozen=True)
class Unjudgeable:
    """Why a pair cannot be judged on this machine."""

    reason: str
    can_build: bool = False
    """A compiler could still refuse the candidate."""


NEEDS_GPU = "A {} solution needs an NVIDIA GPU, and the target is the CPU."


def is_installed(package: str) -> bool:
    try:
        return importlib.util.find_spec(package) is not None
    except ImportError:
        return False


def select(workloads: Sequence[Workload], patterns: Sequence[str]) -> list[Workload]:
    """A pattern is an id or a glob. Without any, all are chosen."""

    def matches(workload: Workload, pattern: str) -> bool:
        return workload.id == pattern or fnmatchcase(workload.id, pattern)

    for pattern in patterns:
        if not any(matches(workload, pattern) for workload in workloads):
            known = shortened("; ".join(workload.id for workload in workloads), 600)
            raise UsageError(f"No workload matches {pattern!r}. There are: {known}.")
    return [each for each in workloads if not patterns or any(matches(each, name) for name in patterns)]


def with_unique_ids(workloads: Sequence[Workload]) -> list[Workload]:
    unique: dict[str, Workload] = {}
    for workload in workloads:
        name, number = workload.id, 1
        while name in unique:
            number += 1
            name = f"{workload.id} ({number})"
        unique[name] = workload.model_copy(update={"id": name})
    return list(unique.values())


def with_backward(workloads: Sequence[Workload], wanted: bool) -> tuple[Workload, ...]:
    """Gradients are checked at the last workload's sizes."""
    last = workloads[-1].model_copy(update={"id": "backward", "backward": True})
    return (*workloads, last) if wanted else tuple(workloads)
