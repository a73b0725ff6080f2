"""Submissions with their sources, and the standings, as files to keep."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any, Literal

from assay.errors import MachineError
from assay.remote.contest import Entries, Standings
from assay.service.database import DamagedDatabase, DamagedRecord, Database, parsing_record
from assay.service.submissions import source_of
from assay.storage.spreadsheet import table, table_in_pieces

_PAGE = 50
_MOST_DAMAGED_IN_A_ROW = 100_000  # where the end is damaged, nothing else says that it is the end
_FIELDS = ("id", "problem", "edition", "entrant", "name", "created", "state", "status", "device", "original")
_SWITCHES = ("final", "hidden", "is_best")
_CSV_COLUMNS = (*_FIELDS, *_SWITCHES, "speedup", "speedup_low", "speedup_high", "reason", "file", "source")
# As bytes, so that a text with damage in it fails alone, and not with its whole page.
_ROWS = f"""
    SELECT number, {", ".join(_FIELDS + _SWITCHES)},
        CAST(sent AS BLOB) AS sent, CAST(jobs.body AS BLOB) AS job, CAST(verdicts.body AS BLOB) AS verdict
    FROM submissions NOT INDEXED LEFT JOIN jobs USING (id) LEFT JOIN verdicts USING (id)
    WHERE number > ?1 AND (?2 IS NULL OR problem = ?2) AND (is_best OR ?3) ORDER BY number LIMIT ?4
"""


def submissions(
    database: Database, kind: Literal["csv", "json"], problem: str | None, entries: Entries
) -> Iterator[bytes]:
    """The oldest first. After damage it raises MachineError, once the rest makes a whole file."""
    pages = _pages(database, problem, entries)
    if kind == "json":
        yield from _as_json(pages)
    else:
        yield from table_in_pieces(_CSV_COLUMNS, (map(_csv_row, page) for page in pages))
    if database.damage:
        raise MachineError(f"{database.path} is damaged, so the export has only what could still be read.")


def standings_as_csv(standings: Standings) -> bytes:
    names = [each.name for each in standings.problems]
    rows = (
        [each.rank, each.entrant, each.points, each.solved]
        + [each.results[name].points if name in each.results else None for name in names]
        for each in standings.standings
    )
    return table(("rank", "entrant", "points", "solved", *(f"points.{name}" for name in names)), rows)


def _pages(database: Database, problem: str | None, entries: Entries) -> Iterator[list[dict[str, Any]]]:
    """From the first damage on they hold one row each, so that it costs no other."""
    last, failures, size = 0, 0, _PAGE
    while failures < _MOST_DAMAGED_IN_A_ROW:
        try:
            rows = database.read(_ROWS, last, problem, entries == "all", size)
        except DamagedDatabase:
            last, failures, size = last + (size == 1), failures + 1, 1
            continue
        if not rows:
            return
        last, failures = rows[-1]["number"], 0
        yield list(map(_record, rows))


def _record(row: sqlite3.Row) -> dict[str, Any]:
    record = {name: row[name] for name in _FIELDS} | {name: bool(row[name]) for name in _SWITCHES}
    try:
        with parsing_record():
            source, verdict = source_of(row["sent"], row["job"]), json.loads(row["verdict"] or "null")
    except DamagedRecord as error:  # the others can still be saved
        return record | {"source": None, "verdict": None, "error": str(error)}
    sent = {"file": source.name, "text": source.text, "files": source.companions}
    return record | {"source": sent, "verdict": verdict}


def _as_json(pages: Iterable[list[dict[str, Any]]]) -> Iterator[bytes]:
    yield b'{"schema": 1, "submissions": ['
    for number, page in enumerate(pages):
        yield (",\n" if number else "\n").encode() + ",\n".join(map(json.dumps, page)).encode()
    yield b"\n]}\n"


def _csv_row(record: dict[str, Any]) -> list[object]:
    verdict, source = record["verdict"] or {}, record["source"] or {}
    speedup = verdict.get("speedup") or {}
    return [
        *(record[name] for name in _FIELDS + _SWITCHES),
        *(speedup.get(name) for name in ("value", "low", "high")),
        *(record.get("error") or verdict.get("reason"), source.get("file"), source.get("text")),
    ]
