"""What every format's reader is given, and what it may answer."""

import importlib.util
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from assay.errors import UnknownConstantError, UsageError
from assay.formats.sources import with_native_files, with_python_imports
from assay.problem import Precision, Source, Workload
from assay.text import shortened


@dataclass(frozen=True)
class InputFile:
    source: Source
    path: Path | None = None
    """None for text, which has no files beside it."""

    def folder(self, why: str) -> Path:
        if self.path is None:
            raise UsageError(f"{why}, so it must be given as a file and not as text.")
        return self.path.parent

    def require_python(self, problem: "InputFile", entry: str) -> None:
        """For a candidate's file. Text always gets a verdict."""
        if self.path and self.path.suffix.lower() in (".c", ".cc", ".cpp", ".cxx", ".cu", ".s"):
            raise UsageError(
                f"{problem.source.name} takes a Python candidate, and {self.source.name} is none. Give a .py "
                f"file that builds it with torch.utils.cpp_extension.load and calls it in `{entry}`."
            )

    def with_native_files(self) -> Source:
        return with_native_files(self.source, self.path.parent) if self.path else self.source

    def with_all_files(self) -> Source:
        """With the Python files that it imports, too."""
        return with_python_imports(self.with_native_files(), self.path.parent) if self.path else self.source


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
            "a sealed baseline": self.baseline,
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
