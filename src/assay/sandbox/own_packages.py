"""Finds a package that is installed in editable mode, or that lies on PYTHONPATH."""

import functools
import importlib.util
import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlparse

from assay.sandbox.mounts import import_folders, toolchain_paths


@dataclass(frozen=True)
class Package:
    place: str
    """Its path below a folder of the import path."""
    paths: tuple[Path, ...]
    """The first is its own. A build tool may keep compiled parts in others."""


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
