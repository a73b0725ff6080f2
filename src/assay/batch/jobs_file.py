"""Reads a JSON Lines file of problems and candidates."""

import codecs
import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from assay.batch.plan import BadJob, Plan, PlannedJob
from assay.errors import UsageError
from assay.formats.sources import read_at_most
from assay.judging.options import Options
from assay.text import encodable

MAX_FILE_BYTES = 128 << 20
MAX_PATH_CHARACTERS = 4096
_EXAMPLE = '{"problem": "problem.py", "candidate": "candidate.py"}'
# Other keys are the user's own notes. These would look as if they had been obeyed.
_OPTIONS = {*Options.model_fields, "set", "seed"}

Parsed = TypeVar("Parsed")
Fields = dict[str, object]


def read_lines(path: Path, parse: Callable[[Fields], Parsed]) -> tuple[dict[int, Parsed], list[BadJob]]:
    """The good lines by number, and the bad ones."""
    parsed, bad_jobs = {}, []
    # Not splitlines, which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(re.split(r"\r\n|\r|\n", _read(path)), 1):
        if text := line.lstrip("\ufeff").strip():  # files that were joined have a mark each
            try:
                parsed[number] = parse(_fields(text))
            except UsageError as error:
                bad_jobs.append(BadJob.at(path, number, str(error)))
    if not parsed and not bad_jobs:
        raise UsageError(f"{path} holds no jobs. Each line is to look like {_EXAMPLE}.")
    return parsed, bad_jobs


def folder_of(path: Path) -> Path:
    """Where the paths in a jobs file start."""
    is_stream = not path.is_file() or path == Path("/dev/stdin")
    return Path() if is_stream else path.parent


def read_jobs_file(path: Path) -> Plan:
    pairs, bad_jobs = read_lines(path, lambda line: (path_in(line, "problem"), path_in(line, "candidate")))
    locate = functools.cache(folder_of(path).joinpath)
    ids = _problem_ids(problem for problem, _ in pairs.values())
    repeats: Counter[tuple[str, str]] = Counter()
    samples: Counter[str] = Counter()
    jobs = []
    for number, (problem, candidate) in pairs.items():
        jobs.append(
            PlannedJob(
                problem=problem,
                candidate=candidate,
                repeat=repeats[problem, candidate],
                problem_path=locate(problem),
                candidate_path=locate(candidate),
                named_in=path,
                line=number,
                level=None,
                problem_id=ids[problem],
                sample_id=samples[problem],
            )
        )
        repeats[problem, candidate] += 1
        samples[problem] += 1
    return Plan(jobs, bad_jobs, list(ids))


def _read(path: Path) -> str:
    content = read_at_most(path, MAX_FILE_BYTES, "jobs file")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes
        text = content.decode("utf-16", errors="replace")
    else:
        text = content.decode(errors="surrogateescape")
    return text.removesuffix("\x1a")  # the end-of-file mark of old Windows tools


def _fields(line: str) -> Fields:
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise UsageError(f"Not JSON: {cause}. Each line is to look like {_EXAMPLE}.") from None
    except (ValueError, RecursionError):
        raise UsageError("Its JSON is nested too deeply, or holds too long a number.") from None
    if not isinstance(fields, dict):
        raise UsageError(f"Not a JSON object. Each line is to look like {_EXAMPLE}.")
    if options := _OPTIONS & fields.keys():
        raise UsageError(f'"{min(options)}" is an option of the whole run, and cannot be set for one job.')
    return fields


def path_in(fields: Fields, key: str) -> str:
    if key not in fields:
        raise UsageError(f'The key "{key}" is missing.')
    value = fields[key]
    if not isinstance(value, str) or not value or "\0" in value:
        raise UsageError(f'"{key}" must be the path of a file.')
    if len(value) > MAX_PATH_CHARACTERS or "\n" in value:
        raise UsageError(f'"{key}" must be a path: one line of at most {MAX_PATH_CHARACTERS} characters.')
    if encodable(value) != value:
        raise UsageError(f'"{key}" is not UTF-8. Save the jobs file as UTF-8.')
    return value


def _problem_ids(problems: Iterable[str]) -> dict[str, int]:
    """KernelBench's own, as in 19_ReLU.py, if every problem has one to itself. Otherwise they are counted."""
    matches = {problem: re.match(r"([0-9]{1,9})_", Path(problem).name) for problem in dict.fromkeys(problems)}
    own = {problem: int(match[1]) for problem, match in matches.items() if match}
    if len(set(own.values())) == len(matches):
        return own
    return {problem: number for number, problem in enumerate(matches, 1)}
