"""Names the part of the compiler in which a reproducer fails."""

import re
from collections.abc import Sequence

from assay.bisection.attempts import AttemptRunner
from assay.bisection.searches import first_failing

_PASS_MARKER = "BISECT: running pass"
_PASS = re.compile(r"\((\d+)\) (.*)")
_BEFORE_THE_PASSES = "front end, or a pass that cannot be left out"
_NVCC_STAGES = {
    "cudafe++": "front end",
    "cicc": "cicc",
    "ptxas": "ptxas",
    "fatbinary": "fatbinary",
    "nvlink": "nvlink",
}


def stage_of(attempts: AttemptRunner, kept: Sequence[int]) -> str | None:
    """Only for clang and nvcc. None too if the failure goes away under the flags that trace the stages."""
    family = attempts.commands["candidate"].family
    find_stage = {"clang": _clang, "nvcc": _nvcc}.get(family or "")
    return find_stage(attempts, kept) if find_stage else None


def _nvcc(attempts: AttemptRunner, kept: Sequence[int]) -> str | None:
    attempt = attempts.run("stage", "candidate", kept, "--verbose", "#$ ")
    words = attempt.marked.replace('"', "").split()
    if not attempts.reproduces(attempt) or len(words) < 2:
        return None
    return _NVCC_STAGES.get(words[1].rpartition("/")[2], "front end" if "-E" in words else "host compiler")


def _clang(attempts: AttemptRunner, kept: Sequence[int]) -> str | None:
    names: dict[int, str] = {}

    def fails(limit: int) -> bool | None:
        attempt = attempts.run("stage", "candidate", kept, f"-mllvm -opt-bisect-limit={limit}", _PASS_MARKER)
        if found := _PASS.search(attempt.marked):
            names[int(found[1])] = found[2]
        return attempts.fails(attempt)

    if not fails(2**31 - 1):
        return None
    if not names:
        return _BEFORE_THE_PASSES
    # The pass that was running is the likely cause, but an earlier one may have blown up its input.
    last = max(names)
    culprit = first_failing(last - 1, fails)[1] if fails(last - 1) else last
    return f"pass {culprit}: {names.get(culprit, 'unnamed')}" if culprit else _BEFORE_THE_PASSES
