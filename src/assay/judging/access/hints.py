"""Names the flag that would show a sandbox what it has failed to find."""

import importlib.util
import os
import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from assay.sandbox.mounts import clean_environment, toolchain_paths
from assay.sandbox.namespaces import SCRATCH

_MODULE = re.compile(r"No module named '(\w+)")
_VARIABLE = re.compile(
    r"""(?:environ(?:\.get)?[\[(]|getenv\()\s*["'](\w+)|environ[\s\S]{0,500}?KeyError: '(\w+)'"""
)
_IN_SCRATCH = re.compile(rf"^(?:{SCRATCH}|/tmp/assay-\w+)/(?:problem/)?")
_FILE = re.compile(
    r"""(?:No such file or directory|Permission denied)[^'"\n]{0,20}['"]([^'"\n]{1,500})['"]"""
    r"|([^\s'\"]{1,500}): cannot open shared object"
    r"|Could not load this library: (\S{1,500})"
    r"|fatal error: (\S{1,500}): No such file"
)


def flag_for(failure: str, folders: Sequence[Path], hidden: Sequence[Path], passed: Collection[str]) -> str:
    """`folders` hold the job's files. Empty unless the thing exists here, and may be shown."""
    if "attempted relative import" in failure:
        return "Give the candidate as its folder, which is then imported as a package."
    for name in ("".join(groups) for groups in _VARIABLE.findall(failure)):
        if name in os.environ and name not in (*passed, *clean_environment(), "HOME", "TMPDIR"):
            return f"The variable {name} is set outside the sandbox. Pass it on with `--env {name}`."
    for name in _MODULE.findall(failure):
        if (path := _module(name, folders)) and _is_showable(path, hidden):
            return f"{name} exists outside the sandbox. Show it with {_include(path.resolve().parent)}."
    for name in ("".join(groups) for groups in _FILE.findall(failure)):
        path = Path(_IN_SCRATCH.sub("", name))
        for place in (Path(os.path.normpath(folder / path)) for folder in folders):
            if _is_showable(place, hidden):
                # Only what lies in or below the code's folder can be found by a relative name.
                advice = ", and open it by that path" * (not path.is_absolute() and ".." in path.parts)
                return f"{place} exists outside the sandbox. Show it with {_include(place)}{advice}."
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
