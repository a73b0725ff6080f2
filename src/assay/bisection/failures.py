"""Tells the ways in which a build can end apart."""

import re
import signal
from typing import Literal

from assay.bisection.watch import Ran

Outcome = Literal["complete", "timeout", "out_of_memory", "crash", "error", "invalid_prefix"]

# These two also serve `grep -E` in the test script.
OUT_OF_MEMORY = "out of memory|memory exhausted|bad_alloc|MemoryError|annot allocate memory|Killed signal"
CRASH = (
    "nternal compiler error|PLEASE submit a bug report|command failed due to signal|died due to signal|"
    "Segmentation fault|Fatal Python error|Internal Compiler Error|signal terminated program"
)
_SHELLS_SIGNAL = 128
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
_ERROR = re.compile(r"(?:error|Error|ERROR|Exception|fatal)\b[^:\n]{0,24}:(?!:) *(\S.*)")
_QUOTED_SOURCE = re.compile(r"[ \d]*\| | {4}")
_WHAT_MOVES = re.compile(
    r"(?<=line )\d+|(?<=\w:)\d+(?::\d+)?|(?<=\w\()\d+(?=\))|tmpxft_[\w-]+|0x[0-9a-f]+|\.\.\."
)


def outcome_of(ran: Ran) -> Outcome:
    if ran.status is None:
        return "timeout" if ran.exceeded == "time" else "out_of_memory"
    if ran.status == 0:
        return "complete"
    said = "\n".join(line for line in _lines(ran.log) if not _is_about_the_source(line))
    # Nobody but the kernel, short of memory, has a reason to kill a compiler.
    if re.search(OUT_OF_MEMORY, said) or ran.status in (-signal.SIGKILL, _SHELLS_SIGNAL + signal.SIGKILL):
        return "out_of_memory"
    by_signal = ran.status < 0 or 0 < ran.status - _SHELLS_SIGNAL < signal.SIGRTMIN
    return "crash" if by_signal or re.search(CRASH, said) else "error"


def first_error(log: str) -> str:
    """Its message, without its place. Empty if there is none."""
    lines = _lines(log)
    # Python's last exception is the one that ended it.
    ordered = lines[::-1] if "Traceback (most recent call last):" in lines else lines
    linker = (line[line.index("undefined reference") :] for line in lines if "undefined reference" in line)
    found = next((found[1] for line in ordered if (found := _ERROR.search(line))), "")
    return (next(linker, found) if "returned 1 exit status" in found or "linker command" in found else found)[
        :400
    ]


def steady_parts(message: str) -> list[str]:
    """What stays the same as lines move."""
    return _WHAT_MOVES.split(message)


def _lines(log: str) -> list[str]:
    return [line[:2000] for line in _COLOURS.sub("", log).splitlines() if not _QUOTED_SOURCE.match(line)]


def _is_about_the_source(line: str) -> bool:
    """An ordinary diagnostic may quote any words, as `#error out of memory` does."""
    return line.startswith("  ") or bool(re.search(r"[\d)]: (?:error|warning|note)\b", line))
