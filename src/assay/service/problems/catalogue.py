"""The listed problems: the operator's folders, the bundled examples, and those added through the API."""

import functools
import logging
import queue
import sqlite3
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from assay.errors import UsageError
from assay.formats.sources import is_present
from assay.judging.options import Options
from assay.judging.scheduler import Scheduler
from assay.remote.contest import NewProblem, ProblemChange
from assay.remote.protocol import NAME
from assay.service.contest.entries import retire_final_edition
from assay.service.database import DamagedRecord, Database, parsing_record
from assay.service.errors import Conflict, NotFound
from assay.service.problems import checking, listing
from assay.service.problems.listing import HIDDEN_FOLDER, Listing, Version

_LOG = logging.getLogger("assay")
_AFTER_ALL_SUBMISSIONS = sys.maxsize
_POLL_S = 1.0


class Catalogue:
    def __init__(self, database: Database, folders: Sequence[Path], options: Options) -> None:
        """`options` hold for the folders' problems, or else the examples."""
        self._database = database
        self._listings: dict[str, Listing] = {}
        self._changing = threading.Lock()
        self._unchecked: queue.SimpleQueue[Listing] = queue.SimpleQueue()
        for folder in folders:
            self._list_folder(folder, options)
        for name in () if folders else listing.example_names():
            self._list_or_warn(name, functools.partial(listing.from_example, name, options))
        for name, body in database.read("SELECT name, body FROM problems ORDER BY name"):
            self._list_or_warn(name, functools.partial(_stored, body))
        for name, text in database.read("SELECT problem, text FROM hidden_versions"):
            self._restore_hidden(name, text)

    def all(self) -> list[Listing]:
        return list(self._listings.copy().values())

    def get(self, name: str) -> Listing | None:
        return self._listings.get(name)

    def find(self, name: str) -> Listing:
        if found := self.get(name):
            return found
        raise NotFound(f"There is no listed problem named {name}.")

    def current(self, name: str) -> Listing:
        """As its files are now, so that what is shown, checked and judged is the same."""
        found = self.find(name)
        with self._changing:
            if found.reload():
                self._unchecked.put(found)
        return found

    def check_in_background(self, scheduler: Scheduler, stopped: threading.Event) -> None:
        """One at a time, so that a long list holds up neither the start nor any submission."""
        for each in self.all():
            self._unchecked.put(each)

        def check_all() -> None:
            while not stopped.is_set():
                with suppress(queue.Empty):
                    found = self._unchecked.get(timeout=_POLL_S)
                    _check_or_warn(found.public, found.name, scheduler)
                    if (hidden := found.hidden) and not stopped.is_set():
                        _check_or_warn(hidden, f"{found.name}'s hidden version", scheduler)

        threading.Thread(target=check_all, name="assay-problems", daemon=True).start()

    def add(self, new: NewProblem, scheduler: Scheduler) -> Listing:
        """Raises UsageError unless it can be judged."""
        self._check_is_free(new.name)
        added = listing.from_request(new)
        require_judgeable(added.public, "The problem", scheduler)
        if new.hidden_text:
            added.hidden = _checked_hidden(added, new.hidden_text, scheduler)
        with self._database.writing() as connection:
            body = new.model_dump_json(exclude={"hidden_text"})
            try:
                connection.execute("INSERT INTO problems VALUES (?, ?)", (new.name, body))
            except sqlite3.IntegrityError:
                raise _name_is_taken(new.name) from None
            _store_hidden(connection, new.name, new.hidden_text)
        self._listings[new.name] = added
        return added

    def change(self, name: str, change: ProblemChange, scheduler: Scheduler) -> Listing:
        """Its rules, its hidden version and its boards stay. Raises UsageError unless it can be judged."""
        found = self._find_added(name, "changed")
        stored = _parsed(self._database.read("SELECT body FROM problems WHERE name = ?", name)[0][0])
        new = stored.model_copy(update=change.model_dump(exclude_none=True))
        changed = listing.from_request(new)
        public = found.public if new.text == stored.text else changed.public
        if public is not found.public:
            require_judgeable(public, "The problem", scheduler)
        if found.hidden and (wanted := found.hidden.problem.format) != public.problem.format:
            raise UsageError(f"The problem must have the format of its hidden version, {wanted}.")
        with self._database.writing() as connection:
            body = new.model_dump_json(exclude={"hidden_text"})
            connection.execute("UPDATE problems SET body = ? WHERE name = ?", (body, name))
            found.public, found.description = public, changed.description
        return found

    def remove(self, name: str) -> None:
        """Submissions to it keep their verdicts, and those that wait still get one."""
        self._find_added(name, "removed")
        with self._database.writing() as connection:
            connection.execute("DELETE FROM problems WHERE name = ?", (name,))
            connection.execute("DELETE FROM rules WHERE problem = ?", (name,))
            _store_hidden(connection, name, None)
            retire_final_edition(connection, name)
        self._listings.pop(name, None)

    def set_hidden(self, name: str, text: str | None, scheduler: Scheduler) -> None:
        """None removes it."""
        found = self.current(name)
        if found.has_hidden_folder:
            raise Conflict(
                f"The hidden version of {name} lies in its folder {HIDDEN_FOLDER}. Change it there."
            )
        hidden = None if text is None else _checked_hidden(found, text, scheduler)
        with self._database.writing() as connection:
            _store_hidden(connection, name, text)
        found.hidden = hidden

    def _find_added(self, name: str, verb: str) -> Listing:
        if not (found := self.find(name)).is_added:
            raise Conflict(f"{name} was not added through the API, so it cannot be {verb} through it.")
        return found

    def _check_is_free(self, name: str) -> None:
        if name in self._listings:
            raise _name_is_taken(name)
        if not NAME.fullmatch(name):
            raise UsageError("A name has up to 100 letters, digits and _.+-.")

    def _list_or_warn(self, name: str, read: Callable[[], Listing]) -> None:
        try:
            self._check_is_free(name)
            self._listings[name] = read()
        except (UsageError, DamagedRecord) as error:
            _LOG.warning("%r is not listed. %s", name, error)

    def _list_folder(self, folder: Path, options: Options) -> None:
        try:
            paths = sorted(path for path in folder.absolute().iterdir() if path.name[0] not in "._")
        except OSError as error:
            raise UsageError(f"Cannot read the folder of problems {folder}: {error.strerror}.") from None
        before = len(self._listings)
        for path in paths:
            if is_present(path, folder=True):
                self._list_or_warn(path.name, functools.partial(listing.from_folder, path, options))
            elif path.suffix in (".py", ".c"):
                self._list_or_warn(path.stem, functools.partial(listing.from_file, path, options))
        if len(self._listings) == before:
            raise UsageError(
                f"{folder} holds no problem. Each is a .py or .c file or a folder, directly in it."
            )

    def _restore_hidden(self, name: str, text: str) -> None:
        if (found := self.get(name)) and not found.has_hidden_folder:
            try:
                found.hidden = found.hidden_version(text)
            except UsageError as error:
                _LOG.warning("The hidden version of %s is not used. %s", name, error)


def require_judgeable(version: Version, what: str, scheduler: Scheduler) -> None:
    if version.finding.health in ("checking", "not_checked"):
        version.finding = checking.check(version.template, scheduler)
    version.finding.require_judgeable(what)


def _stored(body: str) -> Listing:
    return listing.from_request(_parsed(body))


def _parsed(body: str) -> NewProblem:
    with parsing_record():
        return NewProblem.model_validate_json(body)


def _checked_hidden(public: Listing, text: str, scheduler: Scheduler) -> Version:
    hidden = public.hidden_version(text)
    if hidden.problem.format != (wanted := public.public.problem.format):
        raise UsageError(f"The hidden version must have the problem's format, {wanted}.")
    require_judgeable(hidden, "The hidden version", scheduler)
    return hidden


def _check_or_warn(version: Version, what: str, scheduler: Scheduler) -> None:
    try:
        if version.finding.health == "checking":
            version.finding = checking.check(version.template, scheduler, _AFTER_ALL_SUBMISSIONS)
    except UsageError as error:
        version.finding = checking.Finding("broken", str(error))
    if version.finding.is_unjudgeable:
        _LOG.warning("%s cannot be judged. %s", what, version.finding.reason)


def _store_hidden(connection: sqlite3.Connection, name: str, text: str | None) -> None:
    connection.execute("DELETE FROM hidden_versions WHERE problem = ?", (name,))
    if text:
        connection.execute("INSERT INTO hidden_versions VALUES (?, ?)", (name, text))


def _name_is_taken(name: str) -> Conflict:
    return Conflict(f"There is a problem named {name} already.")
