"""Reads a source in any language, and splits it into definitions."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from assay.bisection.source import c_outline, python_outline
from assay.bisection.source.outline import Fragment, Outline, SourceTooLarge
from assay.errors import UsageError
from assay.formats.sources import decode, read_at_most

MOST_BYTES = 64 << 20
Language = Literal["c", "python", "other"]
_C_SUFFIXES = ".c .cc .cp .cpp .cxx .c++ .cu .cuh .h .hh .hpp .hxx .inl .ipp .tcc .i .ii .hip .cl"


@dataclass(frozen=True)
class SplitSource:
    path: Path
    sha256: str
    """Of its bytes."""
    text: str
    language: Language
    outline: Outline


def language_of(path: Path) -> Language:
    suffix = path.suffix.lower()
    return "python" if suffix == ".py" else "c" if suffix in _C_SUFFIXES.split() else "other"


def read_bytes(path: Path) -> bytes:
    return read_at_most(path, MOST_BYTES, "file")


def read_and_split(path: Path, split: str | None) -> SplitSource:
    content, language = read_bytes(path), language_of(path)
    text = decode(content)
    if "\0" in text:
        raise UsageError(f"{path} is not a text file.")
    if not text.strip():
        raise UsageError(f"{path} is empty, so there is nothing to search.")
    if language == "other" and split is None:
        raise UsageError(f"{path} is not C, C++, CUDA or Python. Say where definitions start with --split.")
    try:
        outline = outline_of(text, language, split)
    except SourceTooLarge as error:
        raise UsageError(f"{path} {error}.") from None
    if not outline.definitions:
        cause = "holds no definition" if split is None else f"has no line that matches {split!r}"
        raise UsageError(f"{path} {cause}, so there is nothing to search.")
    return SplitSource(path, hashlib.sha256(content).hexdigest(), text, language, outline)


def outline_of(text: str, language: Language, split: str | None) -> Outline:
    if split is not None:
        return Outline(list(_by_pattern(text, split)))
    return Outline(list((python_outline if language == "python" else c_outline).fragments(text)))


def _by_pattern(text: str, split: str) -> Iterator[Fragment]:
    """A definition starts on each line where the pattern does. Its first group, if any, is the name."""
    try:
        pattern = re.compile(split, re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise UsageError(f"--split is not a regular expression: {error}.") from None
    names: dict[int, str] = {}
    for found in pattern.finditer(text):
        if (start := text.rfind("\n", 0, found.start()) + 1) < len(text):
            name = found[1] if pattern.groups else None
            names.setdefault(start, name or text[start : start + 80].partition("\n")[0].strip())
    starts = list(names)
    preamble = text[: starts[0] if starts else None]
    yield Fragment("fixed", preamble)
    line = 1 + preamble.count("\n")
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        yield Fragment("definition", text[start:end], names[start][:200], line)
        line += text.count("\n", start, end)
