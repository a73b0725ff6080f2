"""Reads a JSON Lines or Parquet file of problems and candidates."""

import functools
import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from assay.batch.job_options import OPTION_KEYS
from assay.batch.plan import BadJob, Plan, PlannedJob
from assay.batch.rows import MAX_ROW_CHARACTERS, RowStore, StoredRow, read_rows
from assay.batch.rows import Fields as Fields
from assay.errors import UsageError
from assay.formats.completions import candidate_in
from assay.text import encodable
from assay.verdict import Note

MAX_PATH_CHARACTERS = 4096
MAX_DEPTH = 32
_MOST_LABEL_CHARACTERS = 200
_EXAMPLE = '{"problem": "problem.py", "candidate": "candidate.py"}'
_NOT_RETURNED = frozenset({"problem", "candidate", "problem_text", "candidate_text", "env"})
"""The values of variables may be secrets."""
_NESTED_OPTIONS = Note(
    id="options-not-applied",
    message='The key "options" is only copied to the results. Put a job\'s options beside "problem".',
)

Parsed = TypeVar("Parsed")


class _Side(NamedTuple):
    name: str
    is_file: bool


def read_lines(path: Path, parse: Callable[[Fields], Parsed]) -> tuple[dict[int, Parsed], list[BadJob]]:
    """The good lines by number, and the bad ones. For a command whose jobs have no options of their own."""

    def without_options(_: str, fields: Fields) -> Parsed:
        if options := OPTION_KEYS & fields.keys():  # they would look as if they had been obeyed
            raise UsageError(
                f'"{min(options)}" is an option of the whole run, and cannot be set for one job.'
            )
        return parse(fields)

    return _parse_rows(path, without_options)


def folder_of(path: Path) -> Path:
    """Where the paths in a jobs file start."""
    is_stream = not path.is_file() or path == Path("/dev/stdin")
    return Path() if is_stream else path.parent


def read_jobs_file(path: Path) -> Plan:
    folder, store = folder_of(path), RowStore()
    locate = functools.cache(folder.joinpath)
    warnings: set[Note] = set()

    def parse(text: str, row: Fields) -> tuple[_Side, _Side, Fields, StoredRow | None]:
        problem, candidate, labels = _problem_in(row), _candidate_in(row), _labels(own_keys(row))
        if isinstance(nested := row.get("options"), dict) and OPTION_KEYS & nested.keys():
            warnings.add(_NESTED_OPTIONS)
        has_only_paths = problem.is_file and candidate.is_file and len(row) == 2
        return problem, candidate, labels, None if has_only_paths else store.add(text)

    rows, bad_jobs = _parse_rows(path, parse)
    ids = _problem_ids(problem.name for problem, *_ in rows.values())
    repeats: Counter[tuple[str, str]] = Counter()
    samples: Counter[str] = Counter()
    jobs = []
    for number, (problem, candidate, labels, row) in rows.items():
        jobs.append(
            PlannedJob(
                problem=problem.name,
                candidate=candidate.name,
                repeat=repeats[problem.name, candidate.name],
                problem_path=locate(problem.name) if problem.is_file else None,
                candidate_path=locate(candidate.name) if candidate.is_file else None,
                named_in=path,
                line=number,
                level=None,
                problem_id=ids[problem.name],
                sample_id=samples[problem.name],
                row=row,
                labels=labels,
            )
        )
        repeats[problem.name, candidate.name] += 1
        samples[problem.name] += 1
    return Plan(jobs, bad_jobs, list(ids), folder=folder, warnings=tuple(warnings))


def own_keys(row: Fields) -> Fields:
    """What comes back in the job's result."""
    source = _candidate_key(row)
    return {
        encodable(key): _storable(value, MAX_DEPTH)
        for key, value in row.items()
        if key not in _NOT_RETURNED and key != source
    }


def candidate_text(row: Fields) -> str:
    """Of a job whose candidate is no file. Null is what a model that gave no answer leaves."""
    key = _candidate_key(row)
    return candidate_in(row[key] or "") if key == "completion" else row[key] or ""


def _parse_rows(path: Path, parse: Callable[[str, Fields], Parsed]) -> tuple[dict[int, Parsed], list[BadJob]]:
    parsed, bad_jobs = {}, []
    for number, text in read_rows(path):
        try:
            parsed[number] = parse(text, _fields(text))
        except UsageError as error:
            bad_jobs.append(BadJob.at(path, number, str(error)))
    if not parsed and not bad_jobs:
        raise UsageError(f"{path} holds no jobs. Each line is to look like {_EXAMPLE}.")
    return parsed, bad_jobs


def _problem_in(row: Fields) -> _Side:
    if row.get("problem_text") is None:
        return _file_in(row, "problem", '"problem_text"')
    return _inline(row, "problem", "problem_text")


def _candidate_in(row: Fields) -> _Side:
    if (key := _candidate_key(row)) == "candidate":
        return _file_in(row, key, '"candidate_text", and a model\'s whole answer under "completion"')
    return _inline(row, "candidate", key)


def _candidate_key(row: Fields) -> str:
    """Beside a file or a source, a completion is only a record of where that came from."""
    keys = [key for key in ("candidate_text", "candidate", "completion") if key in row]
    with_value = [key for key in keys if row[key] is not None]
    return (with_value or [key for key in keys if key != "candidate"] or ["candidate"])[0]


def _file_in(row: Fields, key: str, keys_for_text: str) -> _Side:
    try:
        return _Side(path_in(row, key), is_file=True)
    except UsageError as error:
        raise UsageError(f"{error} Source text goes under {keys_for_text}.") from None


def _inline(row: Fields, role: str, key: str) -> _Side:
    """Without a name it gets one from its text, so that rows may move without being judged again."""
    text = row[key]
    if key == "completion" and isinstance(text, list):
        text = json.dumps(text)
    if not isinstance(text, str | None):
        kinds = "text or a list of chat messages" if key == "completion" else "text"
        raise UsageError(f'"{key}" must be {kinds}, not {text!r:.80}.')
    if (name := row.get(role)) is None:
        digest = hashlib.sha256((text or "").encode(errors="replace").replace(b"\r\n", b"\n")).hexdigest()
        return _Side(f"{role}-{digest[:12]}", is_file=False)
    if type(name) not in (str, int) or len(name := str(name)) > MAX_PATH_CHARACTERS or not name:
        raise UsageError(f'Beside "{key}", "{role}" must be a name of 1 to {MAX_PATH_CHARACTERS} characters.')
    return _Side(encodable(name), is_file=False)


def _storable(value: Any, depth: int) -> Any:
    """As results.jsonl will hold it."""
    if isinstance(value, str):
        return value if value.isascii() else encodable(value)
    if not isinstance(value, dict | list):
        return None if isinstance(value, float) and not math.isfinite(value) else value
    if not depth:
        raise UsageError(f"Its JSON is nested too deeply: a key's value may have {MAX_DEPTH} levels.")
    if isinstance(value, list):
        return [_storable(each, depth - 1) for each in value]
    return {encodable(key): _storable(each, depth - 1) for key, each in value.items()}


def _labels(extra: Fields) -> Fields:
    """The values that are short enough to group by."""
    return {key: value for key, value in extra.items() if len(str(value)) <= _MOST_LABEL_CHARACTERS}


def _fields(line: str) -> Fields:
    if len(line) > MAX_ROW_CHARACTERS:
        raise UsageError(f"It is longer than {MAX_ROW_CHARACTERS >> 20} MiB.")
    try:
        fields = json.loads(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise UsageError(f"Not JSON: {cause}. Each line is to look like {_EXAMPLE}.") from None
    except (ValueError, RecursionError):
        raise UsageError("Its JSON is nested too deeply, or holds too long a number.") from None
    if not isinstance(fields, dict):
        raise UsageError(f"Not a JSON object. Each line is to look like {_EXAMPLE}.")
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
