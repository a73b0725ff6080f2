"""Lets a process's code find the packages, files and variables of its view."""

import os
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from assay.formats.module_dir import problem_folder
from assay.problem import View


def enter(view: View) -> None:
    """Once in a process, before any of the user's code. Its sandbox already shows `view.readable`."""
    os.environ.update(view.environment)
    packages = Path(tempfile.gettempdir(), ".packages")
    _link(packages, view.packages)
    _link(problem_folder(), view.problem_files)
    _link(Path.cwd(), view.files)
    sys.path[:] = [*[str(packages)] * bool(view.packages), *sys.path, *view.import_path]


def _link(folder: Path, paths: Mapping[str, str]) -> None:
    for name, path in paths.items():
        with suppress(FileExistsError):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(path)
