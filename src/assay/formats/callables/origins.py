"""Decides whether a module can be imported in a sandbox, and from where."""

import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from assay.formats.sources import is_present, with_python_imports
from assay.problem import Source
from assay.sandbox import own_packages
from assay.sandbox.mounts import toolchain_paths

Namespace = Mapping[str, Any]
"""A module's globals."""


class Origin(NamedTuple):
    module: str
    folder: Path | None = None
    """From which it is imported. None if it is installed."""


class Origins:
    def __init__(self, *, imports_callers: bool = False) -> None:
        """The files that are calling Assay are normally not imported: their globals may have changed."""
        self._installed = toolchain_paths()
        frames = () if imports_callers else traceback.walk_stack(sys._getframe())
        self._callers = {id(frame.f_globals) for frame, _ in frames}

    def is_installed(self, path: str | Path) -> bool:
        return any(map(Path(path).resolve().is_relative_to, self._installed))

    def of(self, namespace: Namespace) -> Origin | None:
        """None for one that only this process has, such as a notebook's."""
        name, file = str(namespace.get("__name__")), namespace.get("__file__")
        if name == "__main__" or getattr(sys.modules.get(name), "__dict__", None) is not namespace:
            return None
        if not file:  # it is built in, or another module has made it
            is_known = getattr(sys.modules.get(name.partition(".")[0]), "__spec__", None)
            return Origin(name) if is_known else None
        if self.is_installed(file):
            return Origin(name)
        if id(namespace) in self._callers:
            return None
        return of_file(file) if file.endswith(".py") else Origin(name)

    def with_imports(self, source: Source, origins: list[Origin]) -> Source:
        """Adds the project's files that the source and these modules need."""
        folders = (*(each.folder for each in origins if each.folder), *map(Path, sys.path))
        own = [folder for folder in dict.fromkeys(folders) if not self.is_installed(folder)]
        modules = [each.module for each in origins if _is_dotted_name(each.module)]
        importing = Source(name=source.name, text=_imports(modules) + source.text)
        found = with_python_imports(importing, *own, leaves_out=_is_shown_in_place)
        # A sandbox is shown the packages that the text names, and a pickle's are not in it.
        text = _imports([each for each in modules if own_packages.find(each)]) + source.text
        return source.model_copy(update={"text": text, "companions": found.companions | source.companions})


def _imports(modules: list[str]) -> str:
    return "".join(f"import {each}\n" for each in modules)


def _is_shown_in_place(name: Path, path: Path) -> bool:
    """A copy of a package's Python files would hide its compiled parts."""
    package = own_packages.find(".".join(name.with_suffix("").parts))
    return bool(package and path.is_relative_to(package.paths[0].resolve()))


def of_file(file: str) -> Origin | None:
    """By the packages around it, since pytest gives modules names under which they cannot be imported."""
    path = Path(file).absolute()
    if path.suffix != ".py" or not path.stem.isidentifier() or not is_present(path):
        return None
    folder = next(folder for folder in path.parents if not is_present(folder / "__init__.py"))
    module = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    return Origin(module, folder)


def _is_dotted_name(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))
