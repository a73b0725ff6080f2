"""Finds where in a Python file the lines of a C++ source came from."""

import ast
import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from assay.backports import ast_parse, ignoring_warnings

_FIELD = "\0"
"""Stands for an f-string's replacement field."""
_OPENING = re.compile(r"""#[^\n]*|(?P<prefix>[rRfFuU]{0,2})(?P<quote>'''|\"\"\"|'|")""")
_ESCAPE = re.compile(
    r"""\\(\n|[\\'"abfnrtv]|[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[^}]+\})"""
)
_REPLACEMENT_FIELD = re.compile(r"\{(?:[^{}]|\{[^{}]*\})*\}")
# What % and str.format replace, as well.
_PLACEHOLDER = re.compile(r"\0|\{\w*\}|%(?:\(\w+\))?[sdf]|\$\{?\w+\}?")
_SHORTEST_FRAGMENT = 6


class Position(NamedTuple):
    line: int
    column: int


@dataclass(frozen=True)
class _Line:
    text: str
    offsets: list[int]
    """Where in the file each character is written."""


@dataclass(frozen=True)
class Literal:
    """One string of a Python file, with a NUL for each replacement field."""

    span: tuple[int, int]
    text: str
    offsets: list[int]


def string_literals(python_source: str) -> Iterator[Literal]:
    for span in _string_spans(python_source):
        characters = list(_characters(python_source, *span))
        yield Literal(span, "".join(each for each, _ in characters), [offset for _, offset in characters])


class Literals:
    """The lines of a Python file's string literals."""

    def __init__(self, python_source: str) -> None:
        self._source = python_source
        self._lines = [line for literal in string_literals(python_source) for line in _lines(literal)]
        self._alignments: dict[str, dict[int, _Line]] = {}

    def locate(self, text: str, line: int, column: int) -> Position | None:
        """Where the character at this place in `text` is written. Places count from 1."""
        lines = text.split("\n")
        if not 0 < line <= len(lines) or not lines[line - 1].strip():
            return None
        wanted = lines[line - 1]
        origin = self._aligned(text).get(line - 1) or self._resembling(wanted, column - 1)
        if origin is None:
            return None
        offset = origin.offsets[_matching_index(wanted, column - 1, origin.text)]
        return Position(self._source.count("\n", 0, offset) + 1, offset - self._source.rfind("\n", 0, offset))

    def _aligned(self, text: str) -> dict[int, _Line]:
        # Aligning whole runs of lines tells apart the ones that occur twice.
        if text not in self._alignments:
            stripped = map(str.strip, text.split("\n"))
            numbered = [(number, line) for number, line in enumerate(stripped) if line]
            written = [line.text.strip() for line in self._lines]
            matcher = difflib.SequenceMatcher(None, [line for _, line in numbered], written, autojunk=False)
            self._alignments[text] = {
                numbered[ours + step][0]: self._lines[theirs + step]
                for ours, theirs, length in matcher.get_matching_blocks()
                for step in range(length)
            }
        return self._alignments[text]

    def _resembling(self, wanted: str, index: int) -> _Line | None:
        scored = ((_score(line.text, wanted, index), -number) for number, line in enumerate(self._lines))
        score, number = max(scored, default=(0, 0))
        return self._lines[-number] if score else None


def _score(written: str, wanted: str, index: int) -> int:
    """How much of the written line is in the wanted one, with a bonus if that part holds the index."""
    pieces = [piece.strip().replace("{{", "{").replace("}}", "}") for piece in _PLACEHOLDER.split(written)]
    position, covers_index = 0, False
    for piece in pieces:
        start = wanted.find(piece, position)
        if start < 0:
            return 0
        position = start + len(piece)
        covers_index |= start <= index < position
    length = sum(map(len, pieces))
    if length < min(_SHORTEST_FRAGMENT, len(wanted.strip())):
        return 0
    return length + (len(wanted) if covers_index or len(pieces) > 1 else 0)


def _matching_index(wanted: str, index: int, written: str) -> int:
    blocks = difflib.SequenceMatcher(None, wanted, written, autojunk=False).get_matching_blocks()
    end_of_previous = 0
    for ours, theirs, length in blocks:
        if index < ours:
            break
        if index < ours + length:
            return theirs + index - ours
        end_of_previous = theirs + length
    return min(end_of_previous, len(written) - 1)


def _string_spans(source: str) -> list[tuple[int, int]]:
    try:
        with ignoring_warnings():
            pending: list[ast.AST] = [ast_parse(source)]
    except (SyntaxError, ValueError):
        return []
    lines = source.split("\n")
    starts = [0, *(found.end() for found in re.finditer("\n", source))]

    def offset(line: int, utf8_column: int) -> int:
        return starts[line - 1] + len(lines[line - 1].encode()[:utf8_column].decode())

    spans = []
    while pending:
        node = pending.pop()
        if isinstance(node, ast.JoinedStr) or (
            isinstance(node, ast.Constant) and isinstance(node.value, str)
        ):
            end = offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
            spans.append((offset(node.lineno, node.col_offset), end))
        else:
            pending += ast.iter_child_nodes(node)
    return sorted(spans)


def _lines(literal: Literal) -> Iterator[_Line]:
    for line in re.finditer(".+", literal.text):
        if line[0].strip():
            yield _Line(line[0], literal.offsets[line.start() : line.end()])


def _characters(source: str, position: int, end: int) -> Iterator[tuple[str, int]]:
    """The value of one or more adjacent literals, with the offset of each character."""
    while opening := _OPENING.search(source, position, end):
        position = opening.end()
        if opening["quote"] is None:
            continue
        while position < end and not source.startswith(opening["quote"], position):
            value, length = _next_value(source, position, opening["prefix"].lower())
            yield from ((character, position + step) for step, character in enumerate(value))
            position += length
        position += len(opening["quote"])


def _next_value(source: str, position: int, prefix: str) -> tuple[str, int]:
    """What the text at `position` stands for, and how long that text is."""
    pair = source[position : position + 2]
    if "r" in prefix and pair in ("\\\\", "\\'", '\\"'):
        return pair, 2
    if "r" not in prefix and (escape := _ESCAPE.match(source, position)):
        return escape[0].encode().decode("unicode_escape"), len(escape[0])
    if "f" in prefix and pair in ("{{", "}}"):
        return pair[0], 2
    if "f" in prefix and (field := _REPLACEMENT_FIELD.match(source, position)):
        return _FIELD, len(field[0])
    return pair[0], 1
