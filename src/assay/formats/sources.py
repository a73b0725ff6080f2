"""Reads source files as people save them."""

import ast
import codecs
import functools
import io
import json
import os
import re
import sys
import time
import tokenize
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from assay.backports import ast_parse
from assay.errors import UsageError
from assay.problem import Source
from assay.sandbox.mounts import PACKAGE_FOLDER
from assay.text import encodable

MAX_SOURCE_BYTES = 4 << 20
MAX_EXTRA_FILES = 64
_LONGEST_IMPORT = 2000
_TIME_STAMP_S = 0.05  # two changes so close together may leave a folder with the same time
STDIN = Path("/dev/stdin")
_NATIVE_FILE = re.compile(r"""["'<]([^"'<>\n]{1,200}\.(?:cuh?|cc|cpp|cxx|c|hpp|h|inl))["'>]""")


def read_at_most(path: Path, most_bytes: int, role: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the {role} {path}: {error.strerror}.") from None
    if len(content) > most_bytes:
        raise UsageError(f"The {role} {path} is larger than {most_bytes >> 20} MiB.")
    return content


def read_source(path: Path, role: str) -> Source:
    text = decode(read_at_most(path, MAX_SOURCE_BYTES, role))
    if "\0" in text:
        raise UsageError(f"The {role} {path} is not a text file.")
    return Source(name=encodable(path.name), text=text)


def read_stdin(name: str, role: str) -> Source:
    """It is not opened by its path, which fails where a parent process has made it a socket."""
    content = sys.stdin.buffer.read(MAX_SOURCE_BYTES + 1) if sys.stdin and not sys.stdin.isatty() else b""
    if len(content) > MAX_SOURCE_BYTES:
        raise UsageError(f"The {role} on stdin is larger than {MAX_SOURCE_BYTES >> 20} MiB.")
    if not (text := decode(content)).strip() or "\0" in text:
        raise UsageError(f"There is no source text on stdin. Pipe the {role} in, or name its file.")
    return Source(name=name, text=text)


def source_from_text(text: str, name: str, role: str) -> Source:
    if not isinstance(text, str):
        raise UsageError(f"The {role} must be source text, not {type(text).__name__}.")
    content = text[: MAX_SOURCE_BYTES + 1].encode(errors="replace")
    if len(content) > MAX_SOURCE_BYTES:
        raise UsageError(f"The {role} is larger than {MAX_SOURCE_BYTES >> 20} MiB.")
    return Source(name=name, text=_plain_lines(content.decode("utf-8-sig")))


def decode(content: bytes) -> str:
    """Nothing is guessed, so a bad byte changes no other character.

    The encoding is the one that a byte order mark or a `coding:` line states, or else UTF-8.
    """
    with suppress(SyntaxError, LookupError, UnicodeError):  # a comment such as "# Position encoding: rotary"
        return _decode_as(tokenize.detect_encoding(io.BytesIO(content).readline)[0], content)
    return _decode_as(json.detect_encoding(content), content)


def _decode_as(encoding: str, content: bytes) -> str:
    return _plain_lines(encodable(content.decode(encoding, errors="assay.windows-1252")))


def _as_windows_1252(error: Any) -> tuple[str, int]:
    """For bytes that the encoding has no character for. This is what Windows editors write undeclared."""
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error("assay.windows-1252", _as_windows_1252)


def parse_python(text: str) -> ast.Module | None:
    """None for a file with an error, which is reported with its line when it is run."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return ast_parse(text)
    return None


def top_level_functions(text: str, name: str) -> list[ast.arguments]:
    """The parameters of each function of this name."""
    body = module.body if (module := parse_python(text)) else []
    return [node.args for node in body if isinstance(node, ast.FunctionDef) and node.name == name]


def _plain_lines(text: str) -> str:
    # Ctrl-Z is the end-of-file mark of old Windows tools.
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def with_native_files(source: Source, folder: Path) -> Source:
    """Adds the C, C++ and CUDA files in or below `folder` that the source names, and those that they name.

    The sandbox hides the user's files, and `load` needs these.
    """
    root = folder.resolve()
    extra_files: dict[str, str] = {}
    unread = [(source.text, root)]
    while unread:
        text, beside = unread.pop()
        for path in _named_files(text, beside, root):
            if (name := str(path.relative_to(root))) not in extra_files:
                extra_files[name] = read_source(path, "source file").text
                unread.append((extra_files[name], path.parent))
                _check_size(source, extra_files)
    return source.model_copy(update={"companions": extra_files})


def with_python_imports(
    source: Source, *folders: Path, leaves_out: Callable[[Path, Path], bool] = lambda name, path: False
) -> Source:
    """Adds the Python files in or below `folders` that the source imports, and what those import or name.

    `leaves_out` gets a file's relative name and its path.
    """
    roots = [folder.resolve() for folder in folders]
    extra_files, unread = dict(source.companions), [(source.text, Path())]
    while unread:
        for name in imported_files(*unread.pop()):
            present = (root for root in roots if is_present(root / name))
            paths = (root / name for root in present if (root / name).resolve().is_relative_to(root))
            path = next(paths, None)
            is_new = path and str(name) not in extra_files and not path.is_relative_to(PACKAGE_FOLDER)
            if path and is_new and not leaves_out(name, path):
                imported = with_native_files(read_source(path, "source file"), path.parent)
                extra_files |= {str(name.parent / each): text for each, text in imported.companions.items()}
                extra_files[str(name)] = imported.text
                unread.append((imported.text, name.parent))
                _check_size(source, extra_files)
    return source.model_copy(update={"companions": extra_files})


def may_import_from(text: str, folder: Path) -> bool:
    """Much quicker than parsing, which a large batch would notice."""
    try:
        status = folder.stat()
        is_settled = time.time() - status.st_mtime > _TIME_STAMP_S
        stems = _stems_in(os.fspath(folder), status.st_ino, status.st_mtime if is_settled else time.time())
    except OSError:  # a folder that may be entered but not listed
        return True
    return not stems.isdisjoint(re.findall(r"\w+", " ".join(import_lines(text))))


def import_lines(text: str) -> list[str]:
    return [line[:_LONGEST_IMPORT] for line in text.split("\n") if "import" in line]


@functools.lru_cache(64)
def _stems_in(folder: str, inode: int, changed: float) -> frozenset[str]:
    return frozenset(name.partition(".")[0] for name in os.listdir(folder))  # noqa: PTH208


def imported_files(text: str, package: Path) -> list[Path]:
    """The relative paths that they would have."""
    nodes = list(ast.walk(tree)) if (tree := parse_python(text)) else []
    modules = [
        Path(*each.name.split(".")) for node in nodes if isinstance(node, ast.Import) for each in node.names
    ]
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        start = package.parts[: len(package.parts) + 1 - node.level] if node.level else ()
        modules += [Path(*start, *(node.module or "").split("."), each.name) for each in node.names]
    packages = sorted({each for module in modules for each in (module, *module.parents[:-1])})
    return [place for each in packages for place in (Path(f"{each}.py"), each / "__init__.py")]


def _named_files(text: str, beside: Path, root: Path) -> list[Path]:
    names = list(dict.fromkeys(_NATIVE_FILE.findall(text)))[: 16 * MAX_EXTRA_FILES]
    if not names:
        return []
    # In os.path.join(here, "csrc", "kernel.cu") the folder is a string of its own.
    words = set(re.findall(r"""["']([\w-]{1,64})["']""", text))
    folders = [beside, root, *(root / word for word in sorted(words) if is_present(root / word, folder=True))]
    places = (folder / name.rpartition("}")[2].lstrip("/") for name in names for folder in folders[:16])
    found = (
        place.resolve() for place in [*places, *map(Path, names)] if place.is_absolute() and is_present(place)
    )
    return [path for path in found if path.is_relative_to(root) and _NATIVE_FILE.match(f'"{path.name}"')]


def is_present(path: Path, *, folder: bool = False) -> bool:
    # Unlike Path's methods, these say no when the question is forbidden.
    return os.path.isdir(path) if folder else os.path.isfile(path)  # noqa: PTH112, PTH113


def _check_size(source: Source, extra_files: dict[str, str]) -> None:
    if len(extra_files) > MAX_EXTRA_FILES or sum(map(len, extra_files.values())) > MAX_SOURCE_BYTES:
        limit = f"{MAX_EXTRA_FILES} files or {MAX_SOURCE_BYTES >> 20} MiB"
        raise UsageError(f"{source.name} names more than {limit} of other source. Give it as its folder.")
