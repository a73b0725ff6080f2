"""Follows a source's imports through the user's own packages."""

import functools
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from assay.formats.sources import import_lines
from assay.judging.access.listing import files_in, stamp
from assay.sandbox.own_packages import Package, find

_IMPORT = re.compile(
    r"""(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w[\w.]*)[ \t]+import[ \t(]+|import[ \t]+)([\w., \t]*)"""
)
_BY_NAME = re.compile(r"""(?:import_module|__import__)\(\s*["'](\w[\w.]*)["']""")
_REUSE_FACTOR = 20  # so that listing a large package takes a twentieth of a batch's time at most


@dataclass(frozen=True)
class Contents:
    imports: frozenset[str]
    stamp: str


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
    text = "\n".join(import_lines(text))
    names = set(_BY_NAME.findall(text))
    for module, listed in _IMPORT.findall(text):
        members = [words[0] for words in map(str.split, listed.split(",")) if words]
        names.update([module, *(f"{module}.{each}" for each in members)] if module else members)
    return names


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
