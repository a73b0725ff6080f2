"""Finds and lists submissions, as far as the caller may see them."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from assay.remote.contest import Entrant
from assay.remote.protocol import State, Submission, SubmissionList, SubmissionPage
from assay.service import disclosure
from assay.service.database import Database, parsing_record
from assay.service.errors import NotFound
from assay.service.keys import Caller
from assay.service.problems.catalogue import Catalogue
from assay.service.submissions import UNFINISHED, SubmissionStore
from assay.verdict import Speedup, Status, Verdict

_SELECT = (
    "SELECT number, id, client, entrant, problem, edition, name, state, created, status, speedup, device,"
    " original, final, hidden FROM submissions"
)


@dataclass(frozen=True)
class Filter:
    problem: str | None = None
    entrant: str | None = None
    status: Status | None = None
    states: Sequence[State] = ()


class History:
    def __init__(self, database: Database, store: SubmissionStore, catalogue: Catalogue) -> None:
        self._database = database
        self._store = store
        self._catalogue = catalogue

    def find(self, submission: str, caller: Caller) -> Submission:
        """As in a list."""
        return self._shown(self._row(submission, caller))

    def listed(self, ids: Sequence[str], caller: Caller) -> SubmissionList:
        return SubmissionList(submissions=[self.find(each, caller) for each in ids])

    def open(self, submission: str, caller: Caller) -> Submission:
        """With its verdict."""
        found = self.find(submission, caller)
        query = "SELECT id FROM submissions WHERE original = ? ORDER BY number"
        more: dict[str, object] = {"rejudged": [row[0] for row in self._database.read(query, submission)]}
        if found.status:
            verdict = self._verdict(submission)
            if not may_see_details(found, caller):
                verdict = disclosure.outcome_only(verdict)
            more["verdict"] = verdict
            if verdict.status not in (Status.ACCEPTED, Status.UNJUDGEABLE):
                more["error_line"] = disclosure.error_line(verdict, self._store.source(submission))
        return found.model_copy(update=more)

    def page(self, caller: Caller, wanted: Filter, before: str | None, count: int) -> SubmissionPage:
        """The newest first."""
        last_seen = None if before is None else self._row(before, caller)["number"]
        where, values = _where(wanted, _owner(caller), last_seen)
        rows = self._database.read(f"{_SELECT} {where} ORDER BY number DESC LIMIT ?", *values, count + 1)
        last = rows[count - 1]["id"] if rows[count:] else None
        return SubmissionPage(submissions=list(map(self._shown, rows[:count])), next=last)

    def entrants(self) -> list[Entrant]:
        query = (
            "SELECT entrant, count(*) AS submissions, sum(status IS 'accepted') AS accepted,"
            " max(created) AS latest FROM submissions"
            " WHERE +original IS NULL GROUP BY entrant ORDER BY entrant"
        )
        return [Entrant(**row) for row in self._database.read(query)]

    def _row(self, submission: str, caller: Caller) -> sqlite3.Row:
        """Another client's looks like none at all."""
        query = f"{_SELECT} WHERE id = ? AND client = coalesce(?, client)"
        if not (rows := self._database.read(query, submission, _owner(caller))):
            raise NotFound("You have no such submission.")
        return rows[0]

    def _verdict(self, submission: str) -> Verdict:
        rows = self._database.read("SELECT body FROM verdicts WHERE id = ?", submission)
        with parsing_record():
            return Verdict.model_validate_json(rows[0][0])

    def _shown(self, row: sqlite3.Row) -> Submission:
        listing = self._catalogue.get(row["problem"])
        outdated = bool(listing and not row["final"] and row["edition"] != listing.public.edition)
        with parsing_record():
            speedup = row["speedup"] and Speedup.model_validate_json(row["speedup"])
            return Submission.model_validate(dict(row) | {"speedup": speedup, "outdated": outdated})


def _where(wanted: Filter, client: str | None, before: int | None) -> tuple[str, list[object]]:
    """SQLite has no statistics here, so it is told which index leaves the fewest rows."""
    compared = {
        "client = ?": client,
        "problem = ?": wanted.problem,
        "entrant = ?": wanted.entrant,
        "status = ?": wanted.status and wanted.status.value,
        "number < ?": before,
    }
    given = {condition: value for condition, value in compared.items() if value is not None}
    conditions, states = list(given), sorted(set(wanted.states))
    if states:
        conditions.append(f"state IN ({', '.join('?' * len(states))})")
    if states and "done" not in states:
        conditions.append("status IS NULL")
    index = ""
    if states and {"queued", "running"}.issuperset(states):
        index = "INDEXED BY unfinished"
        conditions.append(UNFINISHED)
    elif client is not None or wanted.entrant is not None:
        index = f"INDEXED BY submissions_by_{'entrant' if client is None else 'client'}"
    return f"{index} WHERE {' AND '.join(conditions) or 1}", [*given.values(), *states]


def may_see_details(submission: Submission, caller: Caller) -> bool:
    return caller.role == "admin" or not submission.hidden


def _owner(caller: Caller) -> str | None:
    return None if caller.role == "admin" else caller.name
