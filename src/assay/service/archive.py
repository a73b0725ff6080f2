"""Reads a server's folder without changing it, also while the server runs."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from assay.errors import UsageError
from assay.service import schema
from assay.service.database import FILE, connect, opening, parsing_record
from assay.verdict import Verdict

_PAGE = 200  # a long read would keep a stopping server from completing its file
_NEW_COLUMNS = "entrant, original, final"
_AS_MIGRATED = (
    "iif(client = '', name || iif(EXISTS (SELECT 1 FROM keys), ' (no key)', ''), client) AS entrant,"
    " NULL AS original, 0 AS final"
)


@dataclass(frozen=True)
class JudgedSubmission:
    id: str
    problem: str | None
    """None if the client sent its own."""
    entrant: str
    name: str
    created: str
    verdict: Verdict
    """Whole, also where it was reached on hidden workloads."""
    original: str | None
    """The submission that this one judges again."""
    final: bool


def is_data_folder(folder: Path) -> bool:
    return (folder / FILE).is_file()


def require_data_folder(folder: Path) -> Path:
    if not is_data_folder(folder):
        raise UsageError(f"{folder} is not a server's folder: it holds no {FILE}.")
    return folder


@contextmanager
def read_only(folder: Path) -> Iterator[sqlite3.Connection]:
    """Raises UsageError for a database that is missing, damaged or of a later Assay."""
    path = require_data_folder(folder) / FILE
    with opening(path), closing(connect(path, "ro")) as connection:
        if not schema.version_of(connection, path):
            raise UsageError(f"{path} is empty. If it once held submissions, put a backup in its place.")
        yield connection


def judged_submissions(folder: Path) -> Iterator[JudgedSubmission]:
    """The oldest first."""
    with read_only(folder) as connection:
        columns = _AS_MIGRATED if schema.version_of(connection, folder / FILE) == 1 else _NEW_COLUMNS
        query = (
            f"SELECT number, id, problem, name, created, body, {columns}"
            " FROM submissions JOIN verdicts USING (id) WHERE number > ? ORDER BY number LIMIT ?"
        )
        last = 0
        while rows := connection.execute(query, (last, _PAGE)).fetchall():
            last = rows[-1]["number"]
            yield from map(_judged, rows)


def _judged(row: sqlite3.Row) -> JudgedSubmission:
    with parsing_record():
        verdict = Verdict.model_validate_json(row["body"])
    shared = {name: row[name] for name in ("id", "problem", "entrant", "name", "created", "original")}
    return JudgedSubmission(**shared, verdict=verdict, final=bool(row["final"]))
