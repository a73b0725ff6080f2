"""Finds the packages that a source imports from an editable install or from PYTHONPATH."""

import functools
import importlib.util
import json
import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlparse

from assay.judging.access.listing import files_in, stamp
from assay.sandbox.mounts import import_folders, toolchain_paths

_IMPORT = re.compile(
    r"""(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w[\w.]*)[ \t]+import[ \t(]+|import[ \t]+)([\w., \t]*)"""
)
_BY_NAME = re.compile(r"""(?:import_module|__import__)\(\s*["'](\w[\w.]*)["']""")
_REUSE_FACTOR = 20  # so that listing a large package takes a twentieth of a batch's time at most


@dataclass(frozen=True)
class Package:
    place: str
    """Its path below a folder of the import path."""
    paths: tuple[Path, ...]
    """The first is its own. A build tool may keep compiled parts in others."""


@dataclass(frozen=True)
class Contents:
    imports: frozenset[str]
    stamp: str


@dataclass
class _Installs:
    installed: list[Path]
    python_path: set[Path]
    editable_path: set[Path] = field(default_factory=set)
    """The folders that .pth files add to the import path."""
    projects: dict[Path, set[str]] = field(default_factory=dict)
    """The folder of each editable install, with the top-level names that it declares."""
    ordinary: set[str] = field(default_factory=set)
    """Names that are known to need nothing."""


_contents: dict[Package, tuple[float, Contents]] = {}


def imported_by(texts: Iterable[str], *, from_python_path: bool) -> dict[Package, Contents]:
    """With those that they import in turn."""
    found: dict[Package, Contents] = {}
    unread = {name for text in texts for name in imported_names(text)}
    seen = set(unread)
    while unread:
        if (package := find(unread.pop(), from_python_path=from_python_path)) and package not in found:
            found[package] = contents(package)
            unread |= found[package].imports - seen
            seen |= unread
    return found


def imported_names(text: str) -> set[str]:
    """It errs towards too many, and is quick enough for a package of thousands of files."""
    names = set(_BY_NAME.findall(text))
    for module, listed in _IMPORT.findall(text):
        members = [words[0] for words in map(str.split, listed.split(",")) if words]
        names.update([module, *(f"{module}.{each}" for each in members)] if module else members)
    return names


def find(module: str, *, from_python_path: bool = True) -> Package | None:
    """Runs none of its code. None for the standard library, ordinary installs and the caller's project."""
    installs = _installs(tuple(sys.path), os.environ.get("PYTHONPATH", ""), len(sys.meta_path))
    top, *below = module.split(".")
    if not top or top in installs.ordinary or top in sys.stdlib_module_names:
        return None
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    folders = [Path(each).absolute() for each in spec.submodule_search_locations or ()]
    paths = folders or ([Path(spec.origin).absolute()] if spec.has_location and spec.origin else [])
    outside = [path for path in paths if not any(map(path.is_relative_to, installs.installed))]
    if not outside:
        installs.ordinary.add(top)
    own = [path for path in outside if _is_installed(path, top, installs, from_python_path)]
    if not own or spec.has_location:
        return Package(top if folders else own[0].name, tuple(own)) if own else None
    return next(filter(None, (_inside_namespace(path, top, below) for path in own)), None)


def contents(package: Package) -> Contents:
    start = time.monotonic()
    if start >= _contents.get(package, (0.0,))[0]:
        files = [file for path in package.paths for file in files_in(path)]
        stamps = {file: stamp([file]) for file in files}
        names = (_names_in(file, changed) for file, changed in stamps.items() if file.suffix == ".py")
        found = Contents(frozenset[str]().union(*names), stamp(files))
        _contents[package] = start + _REUSE_FACTOR * (time.monotonic() - start), found
    return _contents[package][1]


@functools.lru_cache(1 << 16)
def _names_in(file: Path, changed: str) -> set[str]:
    with suppress(OSError):
        return imported_names(file.read_text(encoding="utf-8-sig", errors="replace"))
    return set()


def _is_installed(path: Path, name: str, installs: _Installs, from_python_path: bool) -> bool:
    if path.parent in installs.editable_path or (from_python_path and path.parent in installs.python_path):
        return True
    # An import hook found it, unless it lies beside the caller's script or in the working folder.
    is_hooked = path.parent not in {Path(entry).absolute() for entry in sys.path}
    projects = installs.projects.items()
    return any(path.is_relative_to(folder) and (is_hooked or name in names) for folder, names in projects)


def _inside_namespace(folder: Path, place: str, below: list[str]) -> Package | None:
    """Any folder passes for a namespace package, data too, so only the code that is named in it counts."""
    for part in below:
        if module := next((each for each in folder.glob(f"{part}.*") if each.suffix in (".py", ".so")), None):
            return Package(f"{place}/{module.name}", (module,))
        folder, place = folder / part, f"{place}/{part}"
        if (folder / "__init__.py").exists():
            return Package(place, (folder,))
    return None


@functools.lru_cache(4)
def _installs(import_path: tuple[str, ...], python_path: str, hooks: int) -> _Installs:
    """The arguments change when a running Python takes in another install."""
    given = {Path(entry).absolute() for entry in python_path.split(os.pathsep) if entry}
    installs = _Installs(toolchain_paths(), given)
    for folder in import_folders():
        for file in folder.glob("*.pth"):
            with suppress(OSError, ValueError):
                lines = (line.strip() for line in file.read_text(encoding="utf-8-sig").splitlines())
                installs.editable_path.update(Path(os.path.normpath(folder / line)) for line in lines if line)
        for file in folder.glob("*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, KeyError):
                if (origin := json.loads(file.read_bytes()))["dir_info"]["editable"]:
                    names = installs.projects.setdefault(Path(unquote(urlparse(origin["url"]).path)), set())
                    names.add(file.parent.name.partition("-")[0])
                    names.update(file.with_name("top_level.txt").read_text(encoding="utf-8").split())
    return installs
