"""Names the flag that would show a sandbox what it has failed to find."""

import importlib.util
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from assay.sandbox.mounts import toolchain_paths
from assay.sandbox.namespaces import SCRATCH

_MODULE = re.compile(r"No module named '(\w+)")
_VARIABLE = re.compile(r"""KeyError: '(\w+)'""")
_FILE = re.compile(
    r"""(?:No such file or directory|Permission denied)[^'"\n]{0,20}['"]([^'"\n]{1,500})['"]"""
    r"|([^\s'\"]{1,500}): cannot open shared object"
    r"|Could not load this library: (\S{1,500})"
    r"|fatal error: (\S{1,500}): No such file"
)


def flag_for(failure: str, folders: Sequence[Path], hidden: Sequence[Path]) -> str:
    """`folders` hold the job's files. Empty unless the thing exists here, and may be shown."""
    for name in _VARIABLE.findall(failure):
        if name in os.environ and "environ" in failure:
            return f"The variable {name} is set outside the sandbox. Pass it on with `--env {name}`."
    for name in _MODULE.findall(failure):
        if (path := _module(name, folders)) and _is_showable(path, hidden):
            return f"{name} exists outside the sandbox. Show it with {_include(path.parent)}."
    for name in ("".join(groups) for groups in _FILE.findall(failure)):
        path = Path(name).relative_to(SCRATCH) if Path(name).is_relative_to(SCRATCH) else Path(name)
        if path.is_absolute() and _is_showable(path, hidden):
            return f"{path} exists outside the sandbox. Show it with {_include(path)}."
        for place in (folder / path for folder in folders if _is_showable(folder / path, hidden)):
            return (
                f"{place} exists outside the sandbox. Give the candidate as its folder, "
                f"or open the file by its full path and add {_include(place)}."
            )
    return ""


def _module(name: str, folders: Sequence[Path]) -> Path | None:
    with suppress(ImportError, ValueError):
        if (spec := importlib.util.find_spec(name)) and (
            spec.has_location or spec.submodule_search_locations
        ):
            return Path(next(iter(spec.submodule_search_locations or ()), spec.origin or "")).absolute()
    places = (folder / each for folder in folders for each in (name, f"{name}.py"))
    return next(filter(os.path.exists, places), None)


def _is_showable(path: Path, hidden: Sequence[Path]) -> bool:
    with suppress(OSError, ValueError):
        return path.exists() and not any(map(path.resolve().is_relative_to, [*hidden, *toolchain_paths()]))
    return False


def _include(path: Path) -> str:
    return f"`--include {shlex.quote(str(path))}`"
