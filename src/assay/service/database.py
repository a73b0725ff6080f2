"""The service's one SQLite file: its schema, and transactions that outlast a crash."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

from assay.errors import MachineError, UsageError
from assay.sandbox.mounts import toolchain_paths

FILE = "assay.db"
_APPLICATION_ID = 0x41535359
_BUSY_S = 10.0

# Each entry takes the schema one version further. Released entries never change.
_MIGRATIONS = (
    """
    CREATE TABLE keys (
        sha256 TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, created TEXT NOT NULL, revoked TEXT
    );
    CREATE UNIQUE INDEX keys_in_use ON keys (name) WHERE revoked IS NULL;
    CREATE TABLE problems (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE submissions (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, client TEXT NOT NULL, name TEXT NOT NULL,
        problem TEXT, edition TEXT, created TEXT NOT NULL, state TEXT NOT NULL,
        crashes INTEGER NOT NULL DEFAULT 0, status TEXT, device TEXT, speedup TEXT, low REAL
    );
    CREATE INDEX submissions_by_client ON submissions (client, number);
    CREATE INDEX unfinished ON submissions (client) WHERE state IN ('queued', 'running');
    CREATE INDEX ranked ON submissions (problem, edition) WHERE low IS NOT NULL;
    CREATE TABLE terms (sha256 TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE jobs (
        id TEXT PRIMARY KEY REFERENCES submissions (id), terms TEXT NOT NULL REFERENCES terms,
        body TEXT NOT NULL
    );
    CREATE TABLE verdicts (id TEXT PRIMARY KEY REFERENCES submissions (id), body TEXT NOT NULL);
    CREATE TABLE receipts (
        client TEXT, key TEXT, sha256 TEXT NOT NULL, ids TEXT NOT NULL, PRIMARY KEY (client, key)
    )
    """,
)


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    if given is not None:
        return Path(given)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "assay")


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")


class Database:
    """Thread-safe. Reading has a connection of its own, so that it never waits for a write's flush."""

    def __init__(self, folder: Path) -> None:
        if shown := next((path for path in toolchain_paths() if folder.resolve().is_relative_to(path)), None):
            raise UsageError(f"Candidates can read {shown}, so the data folder {folder} must lie elsewhere.")
        self.path = folder / FILE
        self._write_lock, self._read_lock = threading.Lock(), threading.Lock()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            self._writer, self._reader = self._connect(), self._connect()
            self._version()
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.execute("PRAGMA synchronous = FULL")
            self._migrate()
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"Cannot open {self.path}: {getattr(error, 'strerror', error)}.") from None

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All of it is on the disk afterwards, or none of it."""
        try:
            with self._write_lock, self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer
        except sqlite3.OperationalError as error:
            raise MachineError(f"The database cannot be written: {error}.") from None

    def read(self, query: str, *values: object) -> list[sqlite3.Row]:
        try:
            with self._read_lock:
                return self._reader.execute(query, values).fetchall()
        except sqlite3.OperationalError as error:
            raise MachineError(f"The database cannot be read: {error}.") from None

    def close(self) -> None:
        with self._write_lock, self._read_lock:
            self._reader.close()
            self._writer.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, _BUSY_S, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        return connection

    def _version(self) -> int:
        owner, version, tables = self._writer.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and owner != _APPLICATION_ID:
            raise UsageError(f"{self.path} is not Assay's database. Choose another folder.")
        if version > len(_MIGRATIONS):
            raise UsageError(
                f"{self.path} has schema {version}, and this Assay reads {len(_MIGRATIONS)}. Upgrade Assay."
            )
        return int(version)

    def _migrate(self) -> None:
        with self.writing() as connection:
            for version in range(self._version(), len(_MIGRATIONS)):
                for statement in _MIGRATIONS[version].split(";"):  # executescript would commit halfway
                    connection.execute(statement)
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {version + 1}")
