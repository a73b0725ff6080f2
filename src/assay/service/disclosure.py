"""What a verdict on a listed problem tells its entrant, who chose neither the problem nor the options."""

import re
from pathlib import PurePosixPath
from typing import TypeVar

from assay.judging.job import Job
from assay.judging.options import Options
from assay.judging.tracebacks import without_judge_frames
from assay.problem import Source
from assay.service.problems.templates import without_paths
from assay.verdict import Part, Status, Verdict

_FLAG_NAMES = (*Options().as_in_verdict(), "target", "rules", "seed")
_FLAG = re.compile(rf"(?<![\w-])--(?:{'|'.join(name.replace('_', '-') for name in _FLAG_NAMES)})(?![\w=-])")
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) ")
_HIDDEN = "It was judged on hidden workloads, so only administrators see more."
_STOPPED = (Status.TIMEOUT, Status.MEMORY_FAULT, Status.RUNTIME_ERROR, Status.OUT_OF_MEMORY)

_Part = TypeVar("_Part", bound=Part)


def for_entrant(job: Job, verdict: Verdict) -> Verdict:
    """Without the seed, the server's files, and advice that only its operator could follow."""
    options, log = without_paths(job.options).as_in_verdict(), without_judge_frames(verdict.log)
    return without_flags(verdict).model_copy(
        update={"seed": None, "replay": "", "options": options, "log": log}
    )


def without_flags(verdict: Verdict) -> Verdict:
    """Drops each sentence that advises an option of a verdict."""
    workloads = tuple(_without_flags(each, "reason") for each in verdict.workloads)
    warnings = tuple(_without_flags(each, "message") for each in verdict.warnings)
    return _without_flags(verdict, "reason").model_copy(update={"workloads": workloads, "warnings": warnings})


def _without_flags(part: _Part, field: str) -> _Part:
    text = getattr(part, field)
    kept = " ".join(each for each in _BETWEEN_SENTENCES.split(text) if not _FLAG.search(each))
    return part.model_copy(update={field: kept or text})  # a compiler's only message may name its own flag


def outcome_only(verdict: Verdict) -> Verdict:
    """Names what is kept, since a candidate can write what it saw into nearly any text."""
    kept = ("status", "speedup", "target", "rules", "checks_version")
    return Verdict(**{name: getattr(verdict, name) for name in kept}, reason=_HIDDEN, seed=None, hashes={})


def error_line(verdict: Verdict, source: Source) -> int | None:
    """In the candidate's main file, whose suffix a compiler may have seen as another."""
    name = rf"{re.escape(PurePosixPath(source.name).stem)}\.\w+"
    if verdict.target == "aarch64":  # its compilers see every candidate under one name
        name = r"kernel\.c" if source.language == "c" else r"kernel\.[sS]"
    frame = rf'File "(?:[^"\n]*/)?{name}", line (\d{{1,9}})'
    found = (
        re.findall(rf"(?<![\w.-]){name}:(\d{{1,9}}):", verdict.reason)
        or re.findall(frame, verdict.detail)[::-1]
        # The stack of a process that was stopped is in its log, with the innermost call first.
        or re.findall(f"{frame} in", verdict.log if verdict.status in _STOPPED else "")
    )
    return int(found[0]) if found else None
