"""The service's one SQLite file: transactions that outlast a crash, and what happens when it is damaged."""

import fcntl
import logging
import os
import queue
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path

from assay.errors import MachineError, UsageError
from assay.sandbox.mounts import toolchain_paths
from assay.service import schema
from assay.storage.locks import locked
from assay.text import one_line, shortened

FILE = "assay.db"
_LOG = logging.getLogger("assay")
_BUSY_S = 10.0


class DamagedDatabase(MachineError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"{path} is damaged: {shortened(one_line(str(cause)), 200)}. Move its folder away, and put a "
            "backup in its place. Without one, `assay data export` saves what can still be read."
        )


class DamagedRecord(MachineError):
    """SQLite has no checksums, so it does not notice damage inside a text."""

    def __init__(self) -> None:
        super().__init__("A record in the server's database is damaged. Only a backup has it whole.")


def data_folder(given: str | os.PathLike[str] | None) -> Path:
    if given is not None:
        return Path(given)
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "assay")


def timestamp(time: datetime) -> str:
    """These sort as the times do."""
    return time.astimezone(timezone.utc).isoformat(timespec="seconds")


def now() -> str:
    return timestamp(datetime.now(timezone.utc))


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """`mode` is ro or rw."""
    address = f"{path.absolute().as_uri()}?mode={mode}"
    connection = sqlite3.connect(address, _BUSY_S, isolation_level=None, check_same_thread=False, uri=True)
    connection.row_factory = sqlite3.Row
    return connection


def is_damage(error: Exception) -> bool:
    """Python gives SQLITE_CORRUPT and SQLITE_NOTADB no subclass."""
    return type(error) is sqlite3.DatabaseError


def check_integrity(connection: sqlite3.Connection, path: Path) -> None:
    """Reads the whole file."""
    if (finding := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise DamagedDatabase(path, finding.removeprefix("*** in database main ***"))


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turns whatever keeps the file from being used into a UsageError."""
    try:
        yield
    except DamagedDatabase as error:
        raise UsageError(str(error)) from None
    except (OSError, sqlite3.Error) as error:
        cause = f"Cannot open {path}: {getattr(error, 'strerror', error)}."
        raise UsageError(str(DamagedDatabase(path, error)) if is_damage(error) else cause) from None


@contextmanager
def parsing_record() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError):
        raise DamagedRecord from None


class Database:
    """Thread-safe. Each read has a connection of its own, so that it waits for no write and no other read."""

    def __init__(self, folder: Path, *, verify: bool = False, salvage: bool = False) -> None:
        """Creates or migrates it. With `verify`, damage anywhere in the file is refused first.

        With `salvage`, a file that was cut short can still be read.
        """
        if shown := next((path for path in toolchain_paths() if folder.resolve().is_relative_to(path)), None):
            raise UsageError(f"Candidates can read {shown}, so the data folder {folder} must lie elsewhere.")
        self.path = folder / FILE
        self.damage: DamagedDatabase | None = None
        """Once it is set, nothing more is written."""
        self._write_lock = threading.Lock()
        self._readers: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        self._is_closed = False
        self._salvage = salvage
        with opening(self.path), ExitStack() as on_failure:
            self._create_file()
            self._writer = self._connect()
            on_failure.callback(self._writer.close)
            version = schema.version_of(self._writer, self.path)
            if verify:
                check_integrity(self._writer, self.path)
            self._writer.execute("PRAGMA journal_mode = WAL")
            self._writer.execute("PRAGMA synchronous = FULL")
            if version < schema.VERSION:
                self._migrate(is_new=version == 0)
            on_failure.pop_all()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All of it is on the disk afterwards, or none of it."""
        with self._write_lock, self._translating("written"):
            self._check_is_writable()
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                yield self._writer

    def read(self, query: str, *values: object) -> list[sqlite3.Row]:
        self._check_is_open()
        with self._translating("read"):
            try:
                reader = self._readers.get_nowait()
            except queue.Empty:
                reader = self._connect()
            try:
                return reader.execute(query, values).fetchall()
            finally:
                self._readers.put(reader)

    def compact(self) -> None:
        """Gives the space of deleted rows back. Writers wait meanwhile."""
        with self._write_lock, self._translating("compacted"):
            self._writer.execute("VACUUM")

    def close(self) -> None:
        """Afterwards the one file holds everything."""
        with self._write_lock:
            if self._is_closed:
                return
            self._is_closed = True
            with suppress(queue.Empty):
                while True:
                    self._readers.get_nowait().close()
            if not self.damage and not self._checkpoint():
                _LOG.warning("%s-wal still holds a part of the database. Keep the two together.", self.path)
            self._writer.close()

    def _connect(self) -> sqlite3.Connection:
        connection = connect(self.path, "rw")
        if self._salvage:
            connection.execute("PRAGMA writable_schema = ON")  # SQLite then overlooks missing pages
        return connection

    def _create_file(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            self.path.touch(mode=0o600)
        elif not self.path.stat().st_size:
            _LOG.warning("%s was empty, so it starts without keys and submissions.", self.path)
        self._file = self.path.stat()

    def _migrate(self, *, is_new: bool) -> None:
        with locked(self.path.parent, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_alone:
            if not (is_new or is_alone):
                raise UsageError(f"Another server, of an older Assay, is using {self.path}. Stop it first.")
            self._writer.execute("PRAGMA writable_schema = OFF")
            with self.writing() as connection:
                schema.migrate(connection, self.path)

    def _check_is_open(self) -> None:
        if self._is_closed:
            raise MachineError("The server is stopping.")

    def _check_is_writable(self) -> None:
        self._check_is_open()
        # SQLite would go on writing to a file that no longer has a name.
        if not (self.damage or (self.path.exists() and os.path.samestat(self._file, self.path.stat()))):
            self.damage = DamagedDatabase(self.path, "it was removed or replaced while in use")
        if self.damage:
            raise self.damage

    def _checkpoint(self) -> bool:
        """Closing does this too, but only if no other process has the file open."""
        try:
            _, frames, copied = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.Error:
            return False
        return bool(frames == copied)

    @contextmanager
    def _translating(self, verb: str) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            if str(error).startswith("Could not decode"):  # it goes on to quote the text
                raise DamagedRecord from None
            raise MachineError(f"The database cannot be {verb}: {error}.") from None
        except sqlite3.DatabaseError as error:
            if not is_damage(error):
                raise
            self.damage = DamagedDatabase(self.path, error)
            raise self.damage from None
