"""Rewrites a compiler's log for the author of the kernel: errors first, at lines of their own files."""

import posixpath
import re
from dataclasses import dataclass, field
from pathlib import Path

from assay.building.literals import Literals
from assay.building.sources import CollectedSources

MAX_ERRORS = 8
MAX_WARNINGS = 3
MAX_LINES_EACH = 8
MAX_LINE_LENGTH = 240

# GCC writes `file:line:column: kind:` and nvcc writes `file(line): kind:`.
_PLACE = re.compile(
    r"(?P<path>[^\s:(][^:(]*)(?::(?P<line>\d+)(?::(?P<column>\d+))?|\((?P<nvcc_line>\d+)\)): +(?P<rest>.*)"
)
_KIND = re.compile(r"(?:fatal |catastrophic )?(error|warning)\b")
_QUOTED_SOURCE = re.compile(r" +\d* \|")
_NOISE = re.compile(
    r"In file included from | +from .*:\d+[:,]$|\S+: (In|At) "
    r"|\d+ errors? detected in|compilation terminated|Remark: "
)


@dataclass
class _Message:
    is_error: bool
    lines: list[str] = field(default_factory=list)


def explain(log: str, collected: CollectedSources, candidate_file: Path) -> str:
    source_map = _SourceMap(collected, candidate_file)
    messages = _messages(log.splitlines(), source_map)
    # nvcc compiles a file twice, and may say everything twice.
    errors = list(dict.fromkeys(_trimmed(message.lines) for message in messages if message.is_error))
    warnings = list(dict.fromkeys(_trimmed(message.lines) for message in messages if not message.is_error))
    if not errors:
        return _trimmed(log.strip().splitlines(), MAX_ERRORS * MAX_LINES_EACH)
    more = [f"... and {len(errors) - MAX_ERRORS} more errors"] if len(errors) > MAX_ERRORS else []
    return "\n".join([*errors[:MAX_ERRORS], *more, *warnings[:MAX_WARNINGS]])


def _messages(lines: list[str], source_map: "_SourceMap") -> list[_Message]:
    messages: list[_Message] = []
    origin: list[str] = []
    for number, line in enumerate(lines):
        if not line.strip() or _NOISE.match(line):
            continue
        place = _PLACE.fullmatch(line)
        kind = _KIND.match(place["rest"]) if place else None
        shown = source_map.rewrite(place, lines[number + 1 : number + 3]) if place else line
        if place and place["rest"].startswith(("required ", "recursively ")):
            # GCC names the line that led to a template's error before the error itself.
            origin = [shown] if source_map.is_own(place) else origin
        elif kind:
            messages.append(_Message(kind[1] == "error", [shown, *origin]))
            origin = []
        elif not place and not line[0].isspace():
            messages.append(_Message("warning" not in line and " info " not in line, [line]))
        elif messages:
            # GCC's margin holds line numbers of the generated file.
            messages[-1].lines.append(_QUOTED_SOURCE.sub("    |", shown, count=1))
    return messages


def _trimmed(lines: list[str], limit: int = MAX_LINES_EACH) -> str:
    cut = (line if len(line) <= MAX_LINE_LENGTH else f"{line[:MAX_LINE_LENGTH]}..." for line in lines[:limit])
    return "\n".join(cut)


class _SourceMap:
    def __init__(self, collected: CollectedSources, candidate_file: Path) -> None:
        self._texts = collected.request.texts()
        self._origins = collected.origins
        self._candidate_name = candidate_file.name
        self._literals = Literals(_read_python(candidate_file))

    def is_own(self, place: re.Match[str]) -> bool:
        return posixpath.normpath(place["path"]) in self._texts

    def rewrite(self, place: re.Match[str], following: list[str]) -> str:
        path = posixpath.normpath(place["path"])
        if path not in self._texts:
            return place[0].rpartition("/include/")[2] if "/include/" in place["path"] else place[0]
        line = int(place["line"] or place["nvcc_line"])
        written = "".join(self._texts[path].split("\n")[line - 1 : line])
        if place["column"]:
            column = _from_display_column(written, int(place["column"]))
        else:
            column = _caret_column(written, following)
        if path in self._origins:
            return f"{self._origins[path].name}:{line}:{column}: {place['rest']}"
        if found := self._literals.locate(self._texts[path], line, column):
            return f"{self._candidate_name}:{found.line}:{found.column}: {place['rest']}"
        return f"{path}:{line}:{column}: {place['rest']}"


def _from_display_column(written: str, column: int) -> int:
    # GCC counts a tab as reaching the next multiple of eight.
    if "\t" not in written:
        return column
    lengths = range(1, len(written) + 1)
    return next((count for count in lengths if len(written[:count].expandtabs()) >= column), column)


def _caret_column(written: str, following: list[str]) -> int:
    """nvcc gives no column, but quotes the line, indented anew, with a caret below."""
    indent = len(written) - len(written.lstrip())
    if len(following) < 2 or following[1].strip() != "^":
        return indent + 1
    quoted, caret = following
    return indent + 1 + max(caret.index("^") - (len(quoted) - len(quoted.lstrip())), 0)


def _read_python(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")  # a worker's copy is UTF-8, whatever encoding it declares
    except (OSError, UnicodeError):
        return ""
