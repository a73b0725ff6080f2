"""Reads source files as people save them."""

import ast
import codecs
import io
import re
import tokenize
from pathlib import Path

from assay.errors import UsageError
from assay.problem import Source
from assay.sandbox.mounts import PACKAGE_FOLDER

MAX_SOURCE_BYTES = 4 << 20
MAX_COMPANIONS = 64
_NATIVE_FILE = re.compile(r"""["'<]([^"'<>\n]{1,200}\.(?:cuh?|cc|cpp|cxx|c|hpp|h|inl))["'>]""")
_WIDE_ENCODINGS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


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
    return Source(name=path.name.encode(errors="replace").decode(), text=text)


def source_from_text(text: str, name: str, role: str) -> Source:
    if not isinstance(text, str):
        raise UsageError(f"The {role} must be source text, not {type(text).__name__}.")
    content = text[: MAX_SOURCE_BYTES + 1].encode(errors="replace")
    if len(content) > MAX_SOURCE_BYTES:
        raise UsageError(f"The {role} is larger than {MAX_SOURCE_BYTES >> 20} MiB.")
    return Source(name=name, text=_plain_lines(content.decode("utf-8-sig")))


def decode(content: bytes) -> str:
    """Any byte order mark, declared encoding or line end gives the same text."""
    try:
        wide = content.startswith(_WIDE_ENCODINGS)
        encoding = "utf-16" if wide else tokenize.detect_encoding(io.BytesIO(content).readline)[0]
        text = content.decode(encoding)
        text.encode()  # some codecs can yield lone surrogates
    except (SyntaxError, UnicodeError, LookupError):
        text = content.decode("cp1252", errors="replace")  # what Windows editors write undeclared
    return _plain_lines(text)


def _plain_lines(text: str) -> str:
    # Ctrl-Z is the end-of-file mark of old Windows tools.
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def with_companions(source: Source, folder: Path) -> Source:
    """Adds the C, C++ and CUDA files in or below `folder` that the source names, and those that they name.

    The sandbox hides the user's files, and `load` needs these.
    """
    root = folder.resolve()
    companions: dict[str, str] = {}
    unread = [(source.text, root)]
    while unread:
        text, beside = unread.pop()
        for path in _named_files(text, beside, root):
            if (name := str(path.relative_to(root))) not in companions:
                companions[name] = read_source(path, "source file").text
                unread.append((companions[name], path.parent))
                _check_size(source, companions)
    return source.model_copy(update={"companions": companions})


def with_python_imports(source: Source, *folders: Path) -> Source:
    """Adds the Python files in or below `folders` that the source imports, and what those import or name."""
    roots = [folder.resolve() for folder in folders]
    companions, unread = dict(source.companions), [(source.text, Path())]
    while unread:
        for name in _imported_files(*unread.pop()):
            paths = (
                root / name
                for root in roots
                if is_present(root / name) and (root / name).resolve().is_relative_to(root)
            )
            if (
                str(name) not in companions
                and (path := next(paths, None))
                and not path.is_relative_to(PACKAGE_FOLDER)
            ):
                imported = with_companions(read_source(path, "source file"), path.parent)
                companions |= {
                    str(name.parent / native): text for native, text in imported.companions.items()
                }
                companions[str(name)] = imported.text
                unread.append((imported.text, name.parent))
                _check_size(source, companions)
    return source.model_copy(update={"companions": companions})


def _imported_files(text: str, package: Path) -> list[Path]:
    """The relative paths that they would have."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []  # it is reported with its line when it is run
    modules = [
        Path(*each.name.split(".")) for node in nodes if isinstance(node, ast.Import) for each in node.names
    ]
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        start = package.parts[: len(package.parts) + 1 - node.level] if node.level else ()
        modules += [Path(*start, *(node.module or "").split("."), each.name) for each in node.names]
    packages = sorted({each for module in modules for each in (module, *module.parents[:-1])})
    return [place for each in packages for place in (Path(f"{each}.py"), each / "__init__.py")]


def _named_files(text: str, beside: Path, root: Path) -> list[Path]:
    names = list(dict.fromkeys(_NATIVE_FILE.findall(text)))[: 16 * MAX_COMPANIONS]
    # In os.path.join(here, "csrc", "kernel.cu") the folder is a string of its own.
    words = set(re.findall(r"""["']([\w-]{1,64})["']""", text)) if names else set()
    folders = [beside, root, *(root / word for word in sorted(words) if is_present(root / word, folder=True))]
    places = (folder / name.rpartition("}")[2].lstrip("/") for name in names for folder in folders[:16])
    found = (
        place.resolve() for place in [*places, *map(Path, names)] if place.is_absolute() and is_present(place)
    )
    return [path for path in found if path.is_relative_to(root) and _NATIVE_FILE.match(f'"{path.name}"')]


def is_present(path: Path, *, folder: bool = False) -> bool:
    try:
        return path.is_dir() if folder else path.is_file()
    except OSError:
        return False


def _check_size(source: Source, companions: dict[str, str]) -> None:
    if len(companions) > MAX_COMPANIONS or sum(map(len, companions.values())) > MAX_SOURCE_BYTES:
        limit = f"{MAX_COMPANIONS} files or {MAX_SOURCE_BYTES >> 20} MiB"
        raise UsageError(f"{source.name} names more than {limit} of other source.")
