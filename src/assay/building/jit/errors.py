"""Finds the line of the candidate's files that a compiler in its process has refused, and the reason."""

import linecache
import re
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from assay.building.jit import watcher
from assay.building.literals import Literals
from assay.languages import all_languages

_MOST_CAUSES = 8
# nvcc, NVRTC and GCC quote the line below their message.
_DIAGNOSTIC = re.compile(
    r"(?:\(\d+\)|:\d+:\d+): (?P<message>(?:\w+ )?error.*)\n(?: *\d+ \|)?(?P<quoted>.*)", re.MULTILINE
)

Files = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class CompileError:
    place: str
    """As "path:line", or empty."""
    message: str
    log: str = ""
    """The compiler's words, where the exception does not have them."""
    is_in_source: bool = False
    """The compiler has worked far enough to object to the candidate's own code."""


def causes(error: BaseException, *, with_context: bool = True) -> list[BaseException]:
    """The error, and then those that led to it."""
    chain = [error]
    while len(chain) < _MOST_CAUSES:
        earlier = chain[-1].__cause__ or (chain[-1].__context__ if with_context else None)
        if earlier is None:
            break
        chain.append(earlier)
    return chain


def without_colour(text: str) -> str:
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def headline(error: BaseException) -> str:
    lines = [line.strip() for line in without_colour(str(error)).splitlines() if line.strip()]
    introduces_next = lines and lines[0].endswith(":")
    return f"{type(error).__name__}: {' '.join(lines[: 2 if introduces_next else 1])}".removesuffix(": ")


def as_compile_error(error: BaseException, scratch: Path) -> CompileError | None:
    languages = all_languages().values()
    log = watcher.log_of_failure_before(error)
    if not log and not any(
        watcher.is_from_compiler(each) or any(language.is_compile_error(each) for language in languages)
        for each in causes(error, with_context=False)
    ):
        return None
    files, chain = _candidate_files(scratch), causes(error)
    for each in reversed(chain):
        for found in filter(None, (language.refused_line(each) for language in languages)):
            if place := _place_of_function(found.function, found.line, files):
                return CompileError(place, found.message or headline(chain[-1]), is_in_source=True)
    text, message = without_colour(log or str(error)), headline(error)
    if diagnostic := _DIAGNOSTIC.search(text):
        message = diagnostic["message"]
        if place := _place_in_literal(diagnostic["quoted"], files):
            return CompileError(place, message, log, is_in_source=True)
    named = [
        f"{path}:{line}"
        for path, line in re.findall(r'(/[^\s"]+)"?(?::|, line )(\d+)', text)
        if path in files
    ]
    return CompileError(next(reversed(named), "") or next(_frames_in(files, chain), ""), message, log)


def _candidate_files(scratch: Path) -> Files:
    """Assay has put them into the line cache without a time, unlike generated code."""
    entries = (
        (path, entry) for path, entry in list(linecache.cache.items()) if path.startswith(f"{scratch}/")
    )
    return {path: entry[2] for path, entry in entries if len(entry) == 4 and entry[1] is None}


def _place_of_function(function: str, line: int, files: Files) -> str:
    wanted = [each.strip() for each in function.splitlines()]
    for path, lines in reversed(list(files.items())):  # the problem's files come first
        written = [each.strip() for each in lines]
        for start in range(len(written)):
            if written[start : start + len(wanted)] == wanted:
                return f"{path}:{start + line}"
    return ""


def _place_in_literal(quoted: str, files: Files) -> str:
    for path, lines in reversed(list(files.items())):
        if path.endswith(".py") and (found := Literals("".join(lines)).locate(quoted.strip(), 1, 1)):
            return f"{path}:{found.line}"
    return ""


def _frames_in(files: Files, chain: Sequence[BaseException]) -> Iterator[str]:
    """The deepest comes first."""
    for error in reversed(chain):
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            if frame.f_code.co_filename in files:
                yield f"{frame.f_code.co_filename}:{line}"
