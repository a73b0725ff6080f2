"""Finds the files beside a source that do not travel with it: data, binaries, and the rest of its folder."""

import re
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from assay.formats import sealed
from assay.formats.reading import InputFile
from assay.formats.sources import imported_files, is_present, may_import_from
from assay.judging.access.listing import files_in, is_hidden
from assay.problem import Source

MOST_FILES_IN_A_FOLDER = 10_000
_MOST_NAMES, _MOST_FOLDERS = 256, 64
BINARIES = r"ptx|cubin|fatbin|so[.\d]*"
"""A candidate gets no data by naming it, since that could be the answers or somebody's keys."""
BINARIES_AND_DATA = BINARIES + "|json|jsonl|yaml|yml|toml|txt|csv|bin|pt|pth|npy|npz|pkl|safetensors"
_FOLDER = re.compile(r"""["'/]([^"'/\n\0]{1,64})(?=["'/])""")
_RUNS_FILES = ("run.json", "results.jsonl")
_NOT_FOR_CANDIDATES = ("assay.db", sealed.BINARY, sealed.WRAPPER)
"""Their folders hold other people's kernels, or a sealed solution."""


def needed_by(source: Source, given: InputFile, packages: Collection[Path], suffixes: str) -> dict[str, Path]:
    """By their names in the source's own folder. `packages` are the user's own that it imports."""
    if given.path is None or source.language == sealed.LANGUAGE:
        return {}
    if not (given.tree or source.companions or _may_name_a_file(source.text, given.path.parent, suffixes)):
        return {}
    root = given.path.parent.resolve()
    # The Python files that travel hide their package, so its other files must lie beside them.
    copied = {root / Path(name).parts[0] for name in source.companions} & set(map(Path.resolve, packages))
    trees = [*copied, *([given.tree.resolve()] if given.tree else [])]
    found = {file for tree in trees for file in files_in(tree, MOST_FILES_IN_A_FOLDER)}
    for name, text in {source.name: source.text, **source.companions}.items():
        if name.endswith(".py"):
            found.update(_named_files(text, [root / Path(name).parent, root], suffixes))
            found.update(_extension_modules(text, Path(name).parent, root))
    named = {str(path.relative_to(root)): path for path in sorted(found) if _may_be_shown(path, root)}
    return {name: path for name, path in named.items() if name not in (source.name, *source.companions)}


def included_below(root: Path, included: Path, taken: Collection[str]) -> Iterator[Path]:
    """So that a relative name finds them too. A folder that holds copies is given by its entries."""
    path = root if root.is_relative_to(included) else included
    if not path.is_relative_to(root) or (name := str(path.relative_to(root))) in taken:
        return
    if path == root or any(each.startswith(f"{name}/") for each in taken):
        entries = [each for each in sorted(path.iterdir()) if not is_hidden(each.name)]
        for entry in entries[:MOST_FILES_IN_A_FOLDER]:
            yield from included_below(root, entry, taken)
    else:
        yield path


def _may_name_a_file(text: str, folder: Path, suffixes: str) -> bool:
    return _has_name(text, suffixes) or may_import_from(text, folder)


def _has_name(text: str, suffixes: str) -> bool:
    return bool(re.search(rf"""\.(?:{suffixes})["']""", text))


def _named_files(text: str, starts: Sequence[Path], suffixes: str) -> list[Path]:
    """A path may be put together from several strings, so any folder that the text names may hold them."""
    if not _has_name(text, suffixes):
        return []
    quoted = re.findall(rf"""["'/]([^"'/\n\0]{{1,200}}\.(?:{suffixes}))(?=["'])""", text)
    names = list(dict.fromkeys(quoted))[:_MOST_NAMES]
    words = [word for word in dict.fromkeys(_FOLDER.findall(text)) if not is_hidden(word)][: 4 * _MOST_NAMES]
    folders = list(dict.fromkeys(starts))
    for folder in folders:
        if len(folders) < _MOST_FOLDERS:
            folders += [folder / word for word in words if is_present(folder / word, folder=True)]
    return [
        folder / name for folder in folders[:_MOST_FOLDERS] for name in names if is_present(folder / name)
    ]


def _extension_modules(text: str, package: Path, root: Path) -> Iterator[Path]:
    if not package.parts and not may_import_from(text, root):
        return
    for module in (each for each in imported_files(text, package) if each.name != "__init__.py"):
        places = (root / module.with_name(module.stem + suffix) for suffix in EXTENSION_SUFFIXES)
        yield from filter(is_present, places)


def _may_be_shown(path: Path, root: Path) -> bool:
    """Neither by its own name nor by that of a link's target."""
    if not is_present(path):
        return False
    for each in {path, path.resolve()}:
        if not each.is_relative_to(root) or any(map(is_hidden, each.relative_to(root).parts)):
            return False
        folders = (root / folder for folder in each.relative_to(root).parents)
        if any(is_present(folder / name) for folder in folders for name in _NOT_FOR_CANDIDATES):
            return False
        if each.name in _RUNS_FILES and all(is_present(each.with_name(name)) for name in _RUNS_FILES):
            return False  # they hold a run's seeds
    return True
