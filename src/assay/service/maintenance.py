"""Backs a server's database up, and prunes it. Both are safe while the server runs."""

import fcntl
import json
import math
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

from assay.errors import MachineError, UsageError
from assay.service.archive import read_only, require_data_folder
from assay.service.contest import entries, rules
from assay.service.database import FILE, Database, check_integrity, connect, is_damage, timestamp
from assay.service.submissions import UNFINISHED
from assay.storage.files import sync_folder, writing
from assay.storage.locks import locked

_AT_ONCE = 100  # submissions in one transaction, behind which a new one may have to wait
_MOST_DAYS = 100_000

# A submission and those that judge it again go together, or not at all.
_PRUNABLE = f"""
    SELECT id, number FROM submissions AS first NOT INDEXED
    WHERE number > ?1 AND original IS NULL AND (?2 IS NULL OR problem = ?2) AND NOT EXISTS (
        SELECT 1 FROM submissions WHERE (id = first.id OR original = first.id)
            AND (+{UNFINISHED} OR created > ?3 OR (is_best AND NOT ?4))
    ) AND NOT EXISTS (SELECT 1 FROM json_each(?5) WHERE key = problem AND created >= value)
    ORDER BY number LIMIT {_AT_ONCE}
"""


def back_up(folder: Path, destination: Path) -> int:
    """Makes `destination` what `folder` is at one moment. Returns how many submissions that holds."""
    if any(destination.glob(f"{FILE}*")):  # a -wal file of another would be taken for the copy's
        raise UsageError(f"{destination} holds a database already. Choose another folder.")
    with read_only(folder) as source, writing(destination / FILE):
        destination.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=destination) as drafts:
            draft = Path(drafts, FILE)
            draft.touch(mode=0o600)
            with closing(connect(draft, "rw")) as copy:
                _copy(source, copy, destination)
                check_integrity(copy, folder / FILE)
                count = int(copy.execute("SELECT count(*) FROM submissions").fetchone()[0])
            draft.rename(destination / FILE)
    sync_folder(destination)
    return count


def _copy(source: sqlite3.Connection, copy: sqlite3.Connection, destination: Path) -> None:
    try:
        source.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")  # so that it can be read where nothing can be written
    except sqlite3.Error as error:
        if is_damage(error):
            raise
        raise MachineError(f"Cannot write {destination / FILE}: {error}.") from None


@contextmanager
def opened(folder: Path, problem: str | None, *, salvage: bool = False) -> Iterator[Database]:
    """A misspelt folder or problem must not look like one without submissions."""
    with closing(Database(require_data_folder(folder), salvage=salvage)) as database:
        if problem and not database.read("SELECT 1 FROM submissions WHERE problem = ? LIMIT 1", problem):
            raise UsageError(f"{folder} holds no submission to {problem}.")
        yield database


def prune(
    folder: Path, days: float, *, problem: str | None = None, boards: bool = False, dry_run: bool = False
) -> int:
    """Deletes finished submissions older than `days`, and returns their number.

    Those that count against the quota of an open problem stay, and those on a board unless `boards` is set.
    """
    if not (math.isfinite(days) and 0 <= days <= _MOST_DAYS):
        raise UsageError(f"The age must be from 0 to {_MOST_DAYS:,} days, not {days:g}.")
    with opened(folder, problem) as database:
        before = timestamp(datetime.now(timezone.utc) - timedelta(days=days))
        count = sum(_prune_in_steps(database, (problem, before, boards, _under_quota(database)), dry_run))
        if not dry_run:
            _delete_orphans(database)
            with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as has_no_server:
                if has_no_server:
                    database.compact()
    return count


def _under_quota(database: Database) -> str:
    """From each open problem with a quota to the time since which its submissions count, as JSON."""
    every = {name: rules.rules_of(database, name) for (name,) in database.read("SELECT problem FROM rules")}
    return json.dumps(
        {
            name: rules.counted_since(each)
            for name, each in every.items()
            if each.quota and rules.is_open(each)
        }
    )


def _prune_in_steps(database: Database, choice: tuple[object, ...], dry_run: bool) -> Iterator[int]:
    family = "SELECT id FROM submissions WHERE id = ?1 OR original = ?1"
    last = 0
    while True:
        with database.writing() as connection:
            if not (rows := connection.execute(_PRUNABLE, (last, *choice)).fetchall()):
                return
            last = rows[-1]["number"]
            doomed = [each for row in rows for (each,) in connection.execute(family, (row["id"],))]
            for each in () if dry_run else doomed:
                _delete(connection, each)
        yield len(doomed)


def _delete(connection: sqlite3.Connection, submission: str) -> None:
    row = connection.execute("SELECT * FROM submissions WHERE id = ?", (submission,)).fetchone()
    for table in ("verdicts", "jobs", "submissions"):
        connection.execute(f"DELETE FROM {table} WHERE id = ?", (submission,))
    if row["is_best"]:
        entries.promote_next_best(connection, dict(row))


def _delete_orphans(database: Database) -> None:
    with database.writing() as connection:
        connection.execute("DELETE FROM terms WHERE sha256 NOT IN (SELECT terms FROM jobs)")
        connection.execute(
            "DELETE FROM receipts WHERE EXISTS ("
            " SELECT 1 FROM json_each(ids) AS each WHERE each.value NOT IN (SELECT id FROM submissions))"
        )
