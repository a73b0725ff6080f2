"""Finds the problems among files and folders."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from assay.errors import UsageError
from assay.formats import open_problem
from assay.formats.flashinfer_trace import reader as traceset
from assay.formats.flashinfer_trace.definition import ProblemDetails
from assay.formats.kernelbench_com import reader as kernelbench_com
from assay.formats.sources import is_present
from assay.health.recognition import is_main_file, recognise
from assay.problem import Problem
from assay.text import encodable

MAX_DEPTH = 32
MAX_ENTRIES = 200_000
_NOT_THE_USERS = ("__pycache__", "node_modules", "site-packages")


@dataclass
class Found:
    problems: list[Path] = field(default_factory=list)
    unreadable: dict[Path, str] = field(default_factory=dict)
    """Folders, which may hold problems."""
    doubtful: dict[Path, str] = field(default_factory=dict)


def find_problems(paths: Sequence[Path]) -> Found:
    """A file that is named counts as a problem, whatever it holds. Each problem is found once."""
    search = _Search()
    for path in paths:
        if is_present(path, folder=True):
            search.add_folder(path)
            continue
        if not os.path.lexists(path):
            open_problem(path)  # raises, unless the library has a problem with this id
        search.add_problem(kernelbench_com.main_file(path))
    found = search.found
    if not (found.problems or found.unreadable):
        near = "".join(f" {path}: {why}" for path, why in list(found.doubtful.items())[:3])
        where = ", ".join(map(str, paths))
        raise UsageError(f"There is no problem in a format that Assay reads in {where}.{near}")
    return found


def name_of(path: Path, problem: Problem | None) -> str:
    if problem and problem.format == traceset.NAME:
        return ProblemDetails.model_validate_json(problem.details).definition.name
    return encodable(Path(os.path.normpath(path.absolute())).parent.name if is_main_file(path) else path.stem)


class _Search:
    def __init__(self) -> None:
        self.found = Found()
        self._seen: set[str] = set()
        self._entries = 0

    def add_problem(self, path: Path) -> None:
        if self._is_new(path):
            self.found.problems.append(path)

    def add_folder(self, folder: Path, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise UsageError(f"{folder} lies more than {MAX_DEPTH} folders deep. Give a folder nearer to it.")
        entries = self._entries_of(folder) if self._is_new(folder) else []
        # A kernelbench.com problem's reference and solutions each look like a KernelBench problem.
        is_one_problem = folder / kernelbench_com.SETTINGS in entries
        for path in entries:
            if is_present(path, folder=True):
                if path.name not in _NOT_THE_USERS and not is_present(path / "pyvenv.cfg"):
                    self.add_folder(path, depth + 1)
            elif not (is_one_problem and path.suffix == ".py"):
                self._add_file(path)

    def _add_file(self, path: Path) -> None:
        if os.path.exists(path) and not is_present(path):  # noqa: PTH110 - reading a pipe would never end
            return
        seen = recognise(path)
        if seen.is_problem:
            self.add_problem(path)
        elif seen.doubt:
            self.found.doubtful[path] = seen.doubt

    def _entries_of(self, folder: Path) -> list[Path]:
        try:
            entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
        except OSError as error:
            self.found.unreadable[folder] = f"Cannot read the folder {folder}: {error.strerror}."
            return []
        self._entries += len(entries)
        if self._entries > MAX_ENTRIES:
            raise UsageError(
                f"The folders hold more than {MAX_ENTRIES:,} files. Give those with the problems."
            )
        return sorted(entries, key=_with_numbers_in_order)

    def _is_new(self, path: Path) -> bool:
        """Links may lead to one place twice, or in a circle."""
        is_new = (real := os.path.realpath(path)) not in self._seen
        self._seen.add(real)
        return is_new


def _with_numbers_in_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)
