"""Stores submissions and their verdicts. A verdict and a cancellation exclude each other."""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from assay.judging.job import Job
from assay.problem import Source
from assay.remote.protocol import Limits
from assay.service.contest import entries, rules
from assay.service.database import Database, now, parsing_record
from assay.service.errors import Conflict, ContentTooLarge, TooManyRequests
from assay.service.keys import ADMINISTRATORS, entrant_name
from assay.verdict import Verdict

UNFINISHED = "state IN ('queued', 'running')"
_SHARED = {"problem", "baseline", "suite_cases"}
"""The parts of a job that many submissions share, and that are stored once, in the table `terms`."""


@dataclass(frozen=True)
class Rejudging:
    original: str
    client: str
    """The original's, who may read this one too."""
    final: bool
    hidden: bool


@dataclass(frozen=True)
class NewSubmission:
    name: str
    job: Job
    problem: str | None = None
    edition: str | None = None
    """These two are set for a listed problem."""
    verdict: Verdict | None = None
    """Set if it needs no judging."""
    sent: Source | None = None
    """The candidate before its format's reader had it."""
    rejudging: Rejudging | None = None


@dataclass(frozen=True)
class IdempotencyRecord:
    key: str
    sha256: str
    """Of the request."""


class SubmissionStore:
    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits

    def add(
        self, client: str, batch: Sequence[NewSubmission], idempotency: IdempotencyRecord | None
    ) -> tuple[list[str], bool]:
        """Their ids, and whether they are new. All are stored, or none. They are for one problem."""
        with self._database.writing() as connection:
            if earlier := self.submitted_before(client, idempotency):
                return earlier, False
            if problem := batch[0].problem:
                entrants = (entrant_name(connection, client, new.name) for new in batch)
                rules.check_admits(self._database, problem, entrants)
            self.check_capacity(client, len(batch))
            ids = [_insert(connection, client, new) for new in batch]
            if idempotency:
                row = client, idempotency.key, idempotency.sha256, json.dumps(ids)
                connection.execute("INSERT INTO receipts VALUES (?, ?, ?, ?)", row)
        return ids, True

    def add_rejudgings(self, batch: Sequence[NewSubmission]) -> list[str]:
        """No deadline, quota or limit of the queue holds for these, and they count against none."""
        with self._database.writing() as connection:
            return [_insert(connection, new.rejudging.client, new) for new in batch if new.rejudging]

    def submitted_before(self, client: str, idempotency: IdempotencyRecord | None) -> list[str]:
        query = "SELECT sha256, ids FROM receipts WHERE client = ? AND key = ?"
        if not (idempotency and (rows := self._database.read(query, client, idempotency.key))):
            return []
        if rows[0]["sha256"] != idempotency.sha256:
            raise Conflict("This Idempotency-Key was used for another request.")
        with parsing_record():
            return list(json.loads(rows[0]["ids"]))

    def check_capacity(self, client: str, count: int) -> None:
        query = f"SELECT count(*), total(client = ?) FROM submissions WHERE {UNFINISHED} AND original IS NULL"
        everyones, own = self._database.read(query, client)[0]
        if count > (most := min(self._limits.queue, self._limits.queue_per_client)):
            raise ContentTooLarge(f"The queue takes {most:,} submissions at most.")
        if own + count > self._limits.queue_per_client:
            raise TooManyRequests(
                f"A client may have {self._limits.queue_per_client:,} unfinished submissions."
            )
        if everyones + count > self._limits.queue:
            raise TooManyRequests(f"The queue is full: it takes {self._limits.queue:,} submissions.")

    def start(self, submission: str) -> None:
        with self._database.writing() as connection:
            query = "UPDATE submissions SET state = 'running' WHERE id = ? AND state = 'queued'"
            connection.execute(query, (submission,))

    def record_verdict(self, submission: str, verdict: Verdict) -> bool:
        """False if it had ended already."""
        with self._database.writing() as connection:
            return _record_verdict(connection, submission, verdict)

    def cancel(self, submission: str) -> bool:
        with self._database.writing() as connection:
            query = f"UPDATE submissions SET state = 'cancelled' WHERE id = ? AND {UNFINISHED}"
            return bool(connection.execute(query, (submission,)).rowcount)

    def requeue(self, *, crashed: bool) -> None:
        with self._database.writing() as connection:
            change = "state = 'queued', crashes = crashes + ?"
            connection.execute(
                f"UPDATE submissions SET {change} WHERE {UNFINISHED} AND state = 'running'", (crashed,)
            )

    def unfinished(self) -> list[tuple[str, str]]:
        """Each id with the client in whose turns it is judged, the oldest first."""
        query = (
            "SELECT id, iif(original IS NULL, client, ?) FROM submissions INDEXED BY unfinished"
            f" WHERE {UNFINISHED} ORDER BY number"
        )
        return [(submission, client) for submission, client in self._database.read(query, ADMINISTRATORS)]

    def count(self, state: str) -> int:
        """`state` is queued or running."""
        query = f"SELECT count(*) FROM submissions WHERE {UNFINISHED} AND state = ?"
        return int(self._database.read(query, state)[0][0])

    def crashes(self, submission: str) -> int:
        return int(
            self._database.read("SELECT total(crashes) FROM submissions WHERE id = ?", submission)[0][0]
        )

    def is_for_listed_problem(self, submission: str) -> bool:
        return bool(
            self._database.read("SELECT 1 FROM submissions WHERE id = ? AND problem NOT NULL", submission)
        )

    def job(self, submission: str) -> Job:
        query = "SELECT terms.body, jobs.body FROM jobs JOIN terms ON terms = sha256 WHERE id = ?"
        with parsing_record():
            shared, own = self._database.read(query, submission)[0]
            return Job.model_validate(json.loads(shared) | json.loads(own))

    def source(self, submission: str) -> Source:
        """The candidate as it was sent."""
        with parsing_record():
            return source_of(*self._database.read("SELECT sent, body FROM jobs WHERE id = ?", submission)[0])


def source_of(sent: str | bytes | None, job: str | bytes) -> Source:
    """From a row of the table `jobs`."""
    return Source.model_validate_json(sent) if sent else Source(**json.loads(job)["candidate"])


def _insert(connection: sqlite3.Connection, client: str, new: NewSubmission) -> str:
    submission, again = secrets.token_hex(12), new.rejudging
    connection.execute(
        "INSERT INTO submissions"
        " (id, client, entrant, name, problem, edition, created, original, final, hidden, state)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'queued')",
        (
            *(submission, client, entrant_name(connection, client, new.name)),
            *(new.name, new.problem, new.edition, now()),
            *((again.original, again.final, again.hidden) if again else (None, False, False)),
        ),
    )
    _insert_job(connection, submission, new.job, new.sent)
    if new.problem and new.edition:
        entries.open_edition(connection, new.problem, new.edition, final=bool(again and again.final))
    if new.verdict:
        _record_verdict(connection, submission, new.verdict)
    return submission


def _insert_job(connection: sqlite3.Connection, submission: str, job: Job, sent: Source | None) -> None:
    shared = job.model_dump_json(include=_SHARED)
    digest = hashlib.sha256(shared.encode()).hexdigest()
    connection.execute("INSERT OR IGNORE INTO terms VALUES (?, ?)", (digest, shared))
    kept_apart = sent.model_dump_json() if sent and sent.text != job.candidate.text else None
    row = submission, digest, job.model_dump_json(exclude=_SHARED), kept_apart
    connection.execute("INSERT INTO jobs (id, terms, body, sent) VALUES (?, ?, ?, ?)", row)


def _record_verdict(connection: sqlite3.Connection, submission: str, verdict: Verdict) -> bool:
    # A candidate can fool the clock of the source's rules.
    speedup = verdict.speedup if verdict.accepted and verdict.rules == "strict" else None
    changed = connection.execute(
        "UPDATE submissions SET state = 'done', status = ?, device = ?, speedup = ?, low = ?,"
        f" needs_own_kernels = ?, counts = ? AND problem NOT NULL WHERE id = ? AND {UNFINISHED}",
        (
            verdict.status.value,
            str(verdict.machine.get("device", verdict.target)),
            speedup and speedup.model_dump_json(),
            speedup and speedup.low,
            verdict.own_kernels and verdict.own_kernels.needed,
            verdict.accepted,
            submission,
        ),
    )
    if changed.rowcount:
        connection.execute("INSERT INTO verdicts VALUES (?, ?)", (submission, verdict.to_json()))
        entries.place(connection, submission)
    return bool(changed.rowcount)
