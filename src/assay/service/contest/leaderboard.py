"""Each entrant's best accepted submission to a listed problem, for each edition and device."""

import bisect
import itertools
import sqlite3
from collections.abc import Sequence
from typing import Any, Literal

from assay.remote.contest import Board, Edition, Entry, Leaderboard, Standing
from assay.service.database import Database, parsing_record
from assay.service.errors import NotFound
from assay.service.problems.listing import Listing
from assay.verdict import CHECKS_VERSION, Speedup

MOST_STANDINGS = 1000
_BEST = "FROM submissions INDEXED BY best WHERE is_best AND problem = ? AND edition = ?"
_SOURCE_RULES = (
    "Accepted entries are not ranked. This problem is judged by its source's rules, "
    "whose clock a candidate can fool."
)
_NOT_TIMED = "Some accepted entries are not ranked, since they were not timed under the strict rules."


def leaderboard(database: Database, listing: Listing, edition: str | None = None) -> Leaderboard:
    """The current edition, unless another is named."""
    editions = _editions(database, listing)
    edition = edition or listing.public.edition
    if edition not in (each.id for each in editions):
        raise NotFound(f"{listing.name} has no such edition.")
    best = best_entries(database, listing.name, edition)
    unranked = [Entry(**row) for row in best if row["low"] is None][:MOST_STANDINGS]
    is_source = edition == listing.public.edition and listing.public.template.options.rules == "source"
    return Leaderboard(
        boards=[
            Board(device=device, standings=_standings(rows[:MOST_STANDINGS]))
            for device, rows in by_device(best).items()
        ],
        unranked=unranked,
        note=_SOURCE_RULES if is_source else _NOT_TIMED if unranked else "",
        edition=edition,
        editions=editions,
    )


def best_entries(database: Database, problem: str, edition: str) -> list[sqlite3.Row]:
    columns = "id AS submission, device, entrant, speedup, low, created, needs_own_kernels"
    return database.read(f"SELECT {columns} {_BEST} ORDER BY device, low DESC, number", problem, edition)


def by_device(entries: Sequence[sqlite3.Row]) -> dict[str, list[sqlite3.Row]]:
    """Those that can be ranked."""
    timed = (row for row in entries if row["low"] is not None)
    return {device: list(rows) for device, rows in itertools.groupby(timed, lambda row: row["device"])}


def speedups_of(entries: Sequence[sqlite3.Row]) -> list[Speedup]:
    with parsing_record():
        return [Speedup.model_validate_json(row["speedup"]) for row in entries]


def final_edition(database: Database, problem: str) -> str | None:
    """Of the latest final judging."""
    query = "SELECT edition FROM editions WHERE problem = ? AND final ORDER BY rowid DESC LIMIT 1"
    return next((row[0] for row in database.read(query, problem)), None)


def revision(database: Database, problem: str | None = None) -> tuple[float, ...]:
    """It changes whenever a board of the problem does, or of any problem."""
    query = (
        "SELECT count(*), total(revision), total(rowid) FROM editions WHERE problem = coalesce(?, problem)"
    )
    return tuple(database.read(query, problem)[0])


def ranks(intervals: Sequence[tuple[float, float]]) -> list[int]:
    """Only those who are surely ahead count against an entrant."""
    lows = sorted(low for low, _ in intervals)
    return [1 + len(lows) - bisect.bisect_right(lows, high) for _, high in intervals]


def _standings(rows: Sequence[sqlite3.Row]) -> list[Standing]:
    speedups = speedups_of(rows)
    standings = (
        Standing.model_validate(dict(row) | {"speedup": speedup, "rank": rank})
        for row, speedup, rank in zip(rows, speedups, ranks([(s.low, s.high) for s in speedups]), strict=True)
    )
    return sorted(standings, key=lambda each: each.rank)


def _editions(database: Database, listing: Listing) -> list[Edition]:
    """The current one, and then the others from the newest on, as far as they have something to show."""
    current, final = listing.public.edition, final_edition(database, listing.name)
    kinds: dict[str | None, Literal["current", "final"]] = {current: "current", final: "final"}
    query = (
        "SELECT edition AS id, checks_version, created FROM editions WHERE problem = ? ORDER BY rowid DESC"
    )
    stored: dict[str, dict[str, Any]] = {
        current: {"id": current, "checks_version": CHECKS_VERSION, "created": None}
    }
    stored |= {row["id"]: dict(row) for row in database.read(query, listing.name)}
    editions = (
        Edition(
            **fields,
            kind=kinds.get(edition, "earlier"),
            entrants=database.read(f"SELECT count(DISTINCT entrant) {_BEST}", listing.name, edition)[0][0],
        )
        for edition, fields in stored.items()
    )
    return [each for each in editions if each.entrants or each.kind != "earlier"]
