"""Judges entries again. Each new judging is a submission of its own, so no verdict is ever overwritten."""

import json
import secrets
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from assay.formats.flashinfer_trace.solution import Solution
from assay.judging.scheduler import Scheduler
from assay.problem import Source
from assay.remote.contest import Entries
from assay.service.contest import rules
from assay.service.contest.leaderboard import final_edition
from assay.service.database import Database
from assay.service.dispatcher import Dispatcher
from assay.service.errors import Conflict
from assay.service.problems.catalogue import Catalogue, require_judgeable
from assay.service.problems.listing import Listing, Version
from assay.service.problems.templates import edition_of
from assay.service.submissions import UNFINISHED, Rejudging, SubmissionStore
from assay.text import listed
from assay.verdict import CHECKS_VERSION

MOST_AT_ONCE = 1000
_ENTRY = "SELECT id, coalesce(original, id) AS original, client, name, problem, edition, final"
_OUTDATED = f"""
    {_ENTRY} FROM submissions AS old
    WHERE problem = ?1 AND edition != ?2 AND NOT final AND state = 'done' AND (is_best OR ?3) AND NOT EXISTS (
        SELECT 1 FROM submissions
        WHERE (id = coalesce(old.original, old.id) OR original = coalesce(old.original, old.id))
            AND edition = ?2 AND state != 'cancelled' AND status IS NOT 'unjudgeable'
    ) GROUP BY coalesce(original, id) ORDER BY min(number) LIMIT {MOST_AT_ONCE}
"""
_LEFT_OUT = """
    SELECT entrant FROM submissions WHERE is_best AND problem = ?1 AND NOT final
    EXCEPT SELECT entrant FROM submissions WHERE problem = ?1 AND edition = ?2
"""


class Rejudge:
    """Each method returns the ids of the new submissions."""

    def __init__(
        self,
        database: Database,
        store: SubmissionStore,
        catalogue: Catalogue,
        scheduler: Scheduler,
        dispatcher: Dispatcher,
    ) -> None:
        self._database = database
        self._store = store
        self._catalogue = catalogue
        self._scheduler = scheduler
        self._dispatcher = dispatcher
        self._lock = threading.Lock()  # or a repeated request would queue them twice

    def outdated(self, problem: str, entries: Entries) -> list[str]:
        """Those of earlier editions that the current one has not judged."""
        listing = self._catalogue.current(problem)
        with self._lock:
            self._refresh(listing.public, "The problem")
            rows = self._database.read(_OUTDATED, problem, listing.public.edition, entries == "all")
            return self._queue(listing, rows)

    def final(self, problem: str) -> list[str]:
        """Each entrant's best, on a board of its own."""
        listing = self._catalogue.current(problem)
        with self._lock:
            self._check_is_over(problem)
            self._refresh(listing.public, "The problem")
            query = f"{_ENTRY} FROM submissions WHERE is_best AND problem = ? AND edition = ? ORDER BY number"
            if not (rows := self._database.read(query, problem, listing.public.edition)):
                raise Conflict(
                    f"The current board of {problem} is empty. Carry earlier entries over to it first."
                )
            if left_out := [
                each for (each,) in self._database.read(_LEFT_OUT, problem, listing.public.edition)
            ]:
                raise Conflict(
                    f"These have entries only on earlier boards, so judge those first: {listed(left_out)}."
                )
            return self._queue(listing, rows, final=f"final-{secrets.token_hex(8)}")

    def one(self, submission: str) -> list[str]:
        """On the current edition, or within the final judging that it is part of."""
        with self._lock:
            (row,) = self._database.read(f"{_ENTRY} FROM submissions WHERE id = ?", submission)
            if row["problem"] is None:
                raise Conflict("Only a submission to a listed problem can be judged again.")
            query = f"SELECT 1 FROM submissions WHERE (id = ?1 OR original = ?1) AND +{UNFINISHED}"
            if self._database.read(query, row["original"]):
                raise Conflict("It is being judged already.")
            listing = self._catalogue.current(row["problem"])
            self._refresh(listing.public, "The problem")
            if not row["final"]:
                return self._queue(listing, [row])
            if not self._is_final_as_before(listing, submission, row["edition"]):
                raise Conflict("Its final judging is out of date. Start a new one for all entries.")
            return self._queue(listing, [row], final=row["edition"])

    def _check_is_over(self, problem: str) -> None:
        if rules.is_open(rules.rules_of(self._database, problem)):
            raise Conflict(f"{problem} is still open. The final judging needs a deadline that has passed.")
        with self._database.writing() as connection:  # so that one entered just in time is seen
            query = (
                f"SELECT count(*) FROM submissions INDEXED BY unfinished WHERE {UNFINISHED} AND problem = ?"
            )
            if count := connection.execute(query, (problem,)).fetchone()[0]:
                raise Conflict(f"Submissions to {problem} are still being judged: {count:,}. Wait for them.")

    def _refresh(self, version: Version, what: str) -> None:
        require_judgeable(version, what, self._scheduler)
        version.read()

    def _final_version(self, listing: Listing) -> Version:
        if listing.hidden:
            self._refresh(listing.hidden, "The hidden version")
        return listing.hidden or listing.public

    def _is_final_as_before(self, listing: Listing, submission: str, edition: str) -> bool:
        """Whether it would be judged as the others on its board were."""
        query = "SELECT 1 FROM editions WHERE problem = ? AND edition = ? AND checks_version = ?"
        return (
            edition == final_edition(self._database, listing.name)
            and bool(self._database.read(query, listing.name, edition, CHECKS_VERSION))
            and edition_of(self._store.job(submission)) == self._final_version(listing).edition
        )

    def _queue(self, listing: Listing, entries: Sequence[sqlite3.Row], final: str | None = None) -> list[str]:
        version = self._final_version(listing) if final else listing.public
        base_job = version.read()  # all get one seed, and so the same inputs
        batch = [
            replace(
                version.template.submission(row["name"], _as_sent(self._store.source(row["id"])), base_job),
                problem=listing.name,
                edition=final or version.edition,
                rejudging=Rejudging(
                    row["original"], row["client"], final=bool(final), hidden=version is listing.hidden
                ),
            )
            for row in entries
        ]
        return self._dispatcher.submit_again(batch)


def _as_sent(source: Source) -> Source:
    """Schema 1 kept a trace set's solution only as it was read."""
    with suppress(ValueError):
        solution = Solution.of(source).model_dump(mode="json", exclude={"kind"})
        if source.companions:
            files = [{"path": path, "content": text} for path, text in source.companions.items()]
            return Source(name="solution.json", text=json.dumps(solution | {"sources": files}))
    return source
