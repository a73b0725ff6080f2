"""Opens a candidate: a file, stdin, or a folder in which the entry point has to be found."""

import ast
import re
from pathlib import Path

from assay.errors import UsageError
from assay.formats import sealed
from assay.formats.reading import InputFile
from assay.formats.sources import STDIN, is_present, parse_python, read_source, read_stdin
from assay.problem import Source
from assay.text import listed

_BENCHMARKS_FILES = (sealed.MANIFEST, "solution.json", "submission.py", "solution.py")
_CANDIDATE_FILES = (*_BENCHMARKS_FILES, "kernel.py")
_BY_NAME = "import importlib\nglobals().update(vars(importlib.import_module({!r})))\n"
_ENTRY_NAMES = "ModelNew|kernel|custom_kernel|run|solution"
_ENTRY_POINT = re.compile(
    rf"(?m)^(?:(?:def|class) +)?(?:{_ENTRY_NAMES})\b *[(:=]|\bvoid\s+(?:solution|run)\s*\("
)


def open_candidate(path: Path, role: str = "candidate") -> InputFile:
    if path == STDIN:
        return InputFile(read_stdin("candidate.py", "candidate"))
    if not is_present(path, folder=True):
        return InputFile(read_source(path, role), path)
    package, init = path.resolve(), path / "__init__.py"
    if is_present(init) and _exports_entry_point(read_source(init, role).text) and not _benchmarks_file(path):
        module = package.name
    else:
        source = read_source(file := _entry_file(path, role), role)
        imports_itself = rf"(?m)^\s*(?:from\s+\.|(?:from|import)\s+{re.escape(package.name)}\b)"
        if (
            file.suffix != ".py"
            or not re.search(imports_itself, source.text)
            or is_present(path / f"{package.name}.py")
        ):
            return InputFile(source, file, tree=path)
        module = f"{package.name}.{file.stem}"
    is_plain = all(part.isidentifier() for part in module.split("."))
    text = f"from {module} import *\n" if is_plain else _BY_NAME.format(module)
    return InputFile(
        Source(name="assay_entry.py", text=text), package.with_name("assay_entry.py"), tree=package
    )


def _exports_entry_point(text: str) -> bool:
    body = tree.body if (tree := parse_python(text)) else []
    names = {
        each.asname or each.name for node in body if isinstance(node, ast.ImportFrom) for each in node.names
    }
    return bool(names & {"*", *_ENTRY_NAMES.split("|")} or _ENTRY_POINT.search(text))


def _benchmarks_file(folder: Path) -> Path | None:
    names = _BENCHMARKS_FILES if sealed.is_folder(folder) else _BENCHMARKS_FILES[1:]
    return next(filter(is_present, (folder / name for name in names)), None)


def _entry_file(folder: Path, role: str) -> Path:
    if named := _benchmarks_file(folder) or next(filter(is_present, [folder / "kernel.py"]), None):
        return named
    files = sorted(path for suffix in (".py", ".cu", ".cpp") for path in folder.glob(f"[!.]*{suffix}"))
    found = [path for path in files if is_present(path) and _ENTRY_POINT.search(read_source(path, role).text)]
    if len(found) == 1:
        return found[0]
    if not found and is_present(folder / sealed.MANIFEST):  # its reader says what the folder lacks
        return folder / sealed.MANIFEST
    if found:
        names = listed([path.name for path in found])
        raise UsageError(f"The {role} {folder} holds several kernels: {names}. Name one of these files.")
    raise UsageError(
        f"The {role} {folder} is a folder, and holds none of {', '.join(_CANDIDATE_FILES)}, "
        "and no other file that defines an entry point."
    )
