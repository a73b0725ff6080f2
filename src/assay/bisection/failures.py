"""Classifies how a build ended, from its exit status and its output."""

import re
import signal
from typing import Literal

from assay.bisection.monitor import CommandRun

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
_VARYING = re.compile(
    r"(?<=line )\d+|(?<=\w:)\d+(?::\d+)?|(?<=\w\()\d+(?=\))|tmpxft_[\w-]+|0x[0-9a-f]+|\.\.\."
)


def outcome_of(run: CommandRun) -> Outcome:
    if run.status is None:
        return "timeout" if run.exceeded == "time" else "out_of_memory"
    if run.status == 0:
        return "complete"
    messages = "\n".join(line for line in _lines(run.log) if not _is_source_diagnostic(line))
    # A SIGKILL that we did not send comes from the OOM killer.
    if re.search(OUT_OF_MEMORY, messages) or run.status in (-signal.SIGKILL, _SHELLS_SIGNAL + signal.SIGKILL):
        return "out_of_memory"
    by_signal = run.status < 0 or 0 < run.status - _SHELLS_SIGNAL < signal.SIGRTMIN
    return "crash" if by_signal or re.search(CRASH, messages) else "error"


def first_error(log: str) -> str:
    """The first error's message, without its file and line. Empty if there is none."""
    lines = _lines(log)
    # Python's last exception is the one that ended it.
    ordered = lines[::-1] if "Traceback (most recent call last):" in lines else lines
    linker = (line[line.index("undefined reference") :] for line in lines if "undefined reference" in line)
    found = next((found[1] for line in ordered if (found := _ERROR.search(line))), "")
    is_link_failure = "returned 1 exit status" in found or "linker command" in found
    return (next(linker, found) if is_link_failure else found)[:400]


def stable_parts(message: str) -> list[str]:
    """The message without the line numbers, addresses and temporary names that vary between attempts."""
    return _VARYING.split(message)


def _lines(log: str) -> list[str]:
    return [line[:2000] for line in _COLOURS.sub("", log).splitlines() if not _QUOTED_SOURCE.match(line)]


def _is_source_diagnostic(line: str) -> bool:
    """An ordinary diagnostic may quote any words, as `#error out of memory` does."""
    return line.startswith("  ") or bool(re.search(r"[\d)]: (?:error|warning|note)\b", line))
