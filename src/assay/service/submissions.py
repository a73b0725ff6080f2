"""Submissions and their verdicts, in the database. A verdict and a cancellation exclude each other."""

import hashlib
import json
import secrets
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from assay.judging.job import Job
from assay.remote.protocol import Limits, Submission
from assay.service.database import Database, now
from assay.service.errors import Conflict, ContentTooLarge, NotFound, TooManyRequests
from assay.verdict import Verdict

_UNFINISHED = "state IN ('queued', 'running')"
_SHOWN = "id, client, problem, name, state, created, status"
_SHARED = {"problem", "baseline", "suite_cases"}
"""The parts of a job that many submissions share, and that are stored once, in the table `terms`."""


@dataclass(frozen=True)
class NewSubmission:
    name: str
    job: Job
    problem: str | None = None
    problem_version: str | None = None
    """These two are set for a listed problem."""
    verdict: Verdict | None = None
    """Set if it needs no judging."""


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
        """Their ids, and whether they are new. All are stored, or none."""
        with self._database.writing() as connection:
            if earlier := self.submitted_before(client, idempotency):
                return earlier, False
            self.check_capacity(client, len(batch))
            ids = [_insert(connection, client, new) for new in batch]
            if idempotency:
                row = client, idempotency.key, idempotency.sha256, json.dumps(ids)
                connection.execute("INSERT INTO receipts VALUES (?, ?, ?, ?)", row)
        return ids, True

    def submitted_before(self, client: str, idempotency: IdempotencyRecord | None) -> list[str]:
        query = "SELECT sha256, ids FROM receipts WHERE client = ? AND key = ?"
        if not (idempotency and (rows := self._database.read(query, client, idempotency.key))):
            return []
        if rows[0]["sha256"] != idempotency.sha256:
            raise Conflict("This Idempotency-Key was used for another request.")
        return list(json.loads(rows[0]["ids"]))

    def check_capacity(self, client: str, count: int) -> None:
        query = f"SELECT count(*), total(client = ?) FROM submissions WHERE {_UNFINISHED}"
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
            query = f"UPDATE submissions SET state = 'cancelled' WHERE id = ? AND {_UNFINISHED}"
            return bool(connection.execute(query, (submission,)).rowcount)

    def requeue(self, *, crashed: bool) -> None:
        with self._database.writing() as connection:
            change = "state = 'queued', crashes = crashes + ?"
            connection.execute(
                f"UPDATE submissions SET {change} WHERE {_UNFINISHED} AND state = 'running'", (crashed,)
            )

    def unfinished(self) -> list[tuple[str, str]]:
        """Each id with its client, the oldest first."""
        rows = self._database.read(f"SELECT id, client FROM submissions WHERE {_UNFINISHED} ORDER BY number")
        return [(row["id"], row["client"]) for row in rows]

    def count(self, state: str) -> int:
        """`state` is queued or running."""
        query = f"SELECT count(*) FROM submissions WHERE {_UNFINISHED} AND state = ?"
        return int(self._database.read(query, state)[0][0])

    def crashes(self, submission: str) -> int:
        return int(self._database.read("SELECT crashes FROM submissions WHERE id = ?", submission)[0][0])

    def job(self, submission: str) -> Job:
        query = "SELECT terms.body, jobs.body FROM jobs JOIN terms ON terms = sha256 WHERE id = ?"
        shared, own = self._database.read(query, submission)[0]
        return Job.model_validate(json.loads(shared) | json.loads(own))

    def find(self, submission: str, client: str | None, *, with_verdict: bool = False) -> Submission:
        """Among the client's, or everyone's. Another client's looks like none at all."""
        query = f"SELECT {_SHOWN} FROM submissions WHERE id = ? AND client = coalesce(?, client)"
        if not (rows := self._database.read(query, submission, client)):
            raise NotFound("You have no such submission.")
        if not (with_verdict and rows[0]["status"]):
            return Submission(**rows[0])
        body = self._database.read("SELECT body FROM verdicts WHERE id = ?", submission)[0][0]
        return Submission(**rows[0], verdict=Verdict.model_validate_json(body))

    def latest(self, client: str | None, before: str | None, count: int) -> list[Submission]:
        conditions = {"client = ?": client}
        if before is not None:
            self.find(before, client)
            conditions["number < (SELECT number FROM submissions WHERE id = ?)"] = before
        given = {condition: value for condition, value in conditions.items() if value is not None}
        query = (
            f"SELECT {_SHOWN} FROM submissions WHERE {' AND '.join(given) or 1} ORDER BY number DESC LIMIT ?"
        )
        return [Submission(**row) for row in self._database.read(query, *given.values(), count)]


def _insert(connection: sqlite3.Connection, client: str, new: NewSubmission) -> str:
    submission, shared = secrets.token_hex(12), new.job.model_dump_json(include=_SHARED)
    digest = hashlib.sha256(shared.encode()).hexdigest()
    connection.execute(
        "INSERT INTO submissions (id, client, name, problem, edition, created, state)"
        " VALUES (?, ?, ?, ?, ?, ?, 'queued')",
        (submission, client, new.name, new.problem, new.problem_version, now()),
    )
    connection.execute("INSERT OR IGNORE INTO terms VALUES (?, ?)", (digest, shared))
    own = new.job.model_dump_json(exclude=_SHARED)
    connection.execute("INSERT INTO jobs VALUES (?, ?, ?)", (submission, digest, own))
    if new.verdict:
        _record_verdict(connection, submission, new.verdict)
    return submission


def _record_verdict(connection: sqlite3.Connection, submission: str, verdict: Verdict) -> bool:
    # A candidate can fool the clock of the source's rules.
    speedup = verdict.speedup if verdict.accepted and verdict.rules == "strict" else None
    changed = connection.execute(
        "UPDATE submissions SET state = 'done', status = ?, device = ?, speedup = ?, low = ?"
        f" WHERE id = ? AND {_UNFINISHED}",
        (
            verdict.status.value,
            str(verdict.machine.get("device", verdict.target)),
            speedup and speedup.model_dump_json(),
            speedup and speedup.low,
            submission,
        ),
    )
    if changed.rowcount:
        connection.execute("INSERT INTO verdicts VALUES (?, ?)", (submission, verdict.to_json()))
    return bool(changed.rowcount)
