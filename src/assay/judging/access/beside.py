"""Finds the data files and binaries beside a source file that it names or imports."""

import re
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from assay.formats import sealed
from assay.formats.reading import InputFile
from assay.formats.sources import imported_files, is_present, may_import_from, named_files
from assay.judging.access.listing import files_in, is_hidden
from assay.problem import Source

MOST_FILES_IN_A_FOLDER = 10_000
_SUFFIXES = (
    "json|jsonl|yaml|yml|toml|txt|csv|ptx|cubin|fatbin|bin|pt|pth|npy|npz|pkl|safetensors|so(?:[.]\\d+)*"
)
_DATA_SUFFIX = re.compile(rf"""\.(?:{_SUFFIXES})["']""")
_DATA_FILE = re.compile(rf"""["']([^"'<>\n]{{1,200}}\.(?:{_SUFFIXES}))["']""")
_ASSAYS_FILES = ("run.json", "assay.db", sealed.BINARY, sealed.WRAPPER)
"""Their folders hold seeds, other people's kernels, or a sealed solution."""


def needed_by(source: Source, given: InputFile) -> dict[str, Path]:
    """By their names in the source's own folder. Its companions travel with it, and are left out."""
    if given.path is None or source.language == sealed.LANGUAGE:
        return {}
    if not (given.tree or source.companions or _may_name_a_file(source.text, given.path.parent)):
        return {}
    root = given.path.parent.resolve()
    found = set(files_in(given.tree.resolve(), MOST_FILES_IN_A_FOLDER)) if given.tree else set()
    for name, text in {source.name: source.text, **source.companions}.items():
        if name.endswith(".py"):
            found.update(named_files(text, root / Path(name).parent, root, _DATA_FILE))
            found.update(_extension_modules(text, Path(name).parent, root))
    named = {str(path.relative_to(root)): path for path in sorted(found) if _may_be_shown(path, root)}
    return {name: path for name, path in named.items() if name not in (source.name, *source.companions)}


def _may_name_a_file(text: str, folder: Path) -> bool:
    return bool(_DATA_SUFFIX.search(text)) or may_import_from(text, folder)


def _extension_modules(text: str, package: Path, root: Path) -> Iterator[Path]:
    if not package.parts and not may_import_from(text, root):
        return
    for module in (each for each in imported_files(text, package) if each.name != "__init__.py"):
        places = (root / module.with_name(module.stem + suffix) for suffix in EXTENSION_SUFFIXES)
        yield from filter(is_present, places)


def _may_be_shown(path: Path, root: Path) -> bool:
    if not (path.is_relative_to(root) and path.resolve().is_relative_to(root)):
        return False
    relative = path.relative_to(root)
    is_assays = any(is_present(root / folder / name) for folder in relative.parents for name in _ASSAYS_FILES)
    return not is_assays and not any(map(is_hidden, relative.parts))
