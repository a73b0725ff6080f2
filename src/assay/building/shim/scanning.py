"""Reads the names and directives out of C++ text. It errs towards finding too many."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from assay.backports import possessive_re

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?P<open>[<"])(?P<name>[^>"\n]{1,1024})[>"]', re.MULTILINE)
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", re.MULTILINE)
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:if|elif)(?:n?def)?\b(.*)", re.MULTILINE)
_NAME = re.compile(r"\b[A-Za-z_]\w*", re.ASCII)
# Unterminated ones end at the line or the text, which keeps the scan linear on hostile input.
_LITERAL_OR_COMMENT = possessive_re.compile(
    r'R"(?P<mark>[^\s()\\"]{0,16})\(.*?(?:\)(?P=mark)"|\Z)'
    r"""|"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]|\\.)'|//[^\n]*|/\*.*?(?:\*/|\Z)""",
    possessive_re.DOTALL,
)


class Code:
    """Source text without its comments."""

    def __init__(self, text: str) -> None:
        joined = text.replace("\r\n", "\n").replace("\\\n", "")
        self.text = _LITERAL_OR_COMMENT.sub(lambda found: " " if found[0][0] == "/" else found[0], joined)

    @cached_property
    def bare(self) -> str:
        """Without literals, and with single spaces."""
        return " ".join(_LITERAL_OR_COMMENT.sub('""', INCLUDE.sub("", self.text)).split())

    @cached_property
    def names(self) -> frozenset[str]:
        return names_in(self.bare)

    @cached_property
    def includes(self) -> list[str]:
        return [found["name"] for found in INCLUDE.finditer(self.text)]

    @cached_property
    def tested_macros(self) -> frozenset[str]:
        return names_in(" ".join(_CONDITION.findall(self.text)))

    def find(self, pattern: str) -> frozenset[str]:
        return frozenset(re.findall(pattern, self.bare))


def names_in(text: str) -> frozenset[str]:
    return frozenset(_NAME.findall(text))


def macros_defined(text: str) -> frozenset[str]:
    return frozenset(_DEFINE.findall(text))


def expand(unit: str, texts: Mapping[str, str], include_dirs: Sequence[str]) -> Code:
    """A unit with each of its own headers put where it is first included."""
    pieces: list[str] = []
    seen = {unit}
    stack = [(unit, _split_at_includes(texts[unit]))]
    while stack:
        path, parts = stack[-1]
        piece, included = next(parts, (None, None))
        if piece is None:
            stack.pop()
            continue
        pieces.append(piece)
        if included is None:
            continue
        places = (
            posixpath.join(folder, included["name"]) for folder in (posixpath.dirname(path), *include_dirs)
        )
        header = next((place for place in map(posixpath.normpath, places) if place in texts), None)
        if header is None:
            pieces.append(included[0])
        elif header not in seen:
            seen.add(header)
            stack.append((header, _split_at_includes(texts[header])))
    return Code("\n".join(pieces))


def _split_at_includes(source: str) -> Iterator[tuple[str, re.Match[str] | None]]:
    text, start = Code(source).text, 0
    for found in INCLUDE.finditer(text):
        yield text[start : found.start()], found
        start = found.end()
    yield text[start:], None
