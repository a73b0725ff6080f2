"""The standings over all listed problems."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from assay.remote.contest import OverallStanding, ProblemResult, ScoredProblem, Standings
from assay.service.contest.leaderboard import best_entries, by_device, final_edition, ranks, speedups_of
from assay.service.database import Database
from assay.service.problems.listing import Listing

_FULL_POINTS = 100.0


class _Score(NamedTuple):
    result: ProblemResult
    low: float
    high: float


def standings(database: Database, listings: Sequence[Listing]) -> Standings:
    """A problem's final board counts once it has one."""
    problems, scores = [], defaultdict[str, dict[str, _Score]](dict)
    for listing in listings:
        final = final_edition(database, listing.name)
        problems.append(ScoredProblem(name=listing.name, final=final is not None))
        entries = best_entries(database, listing.name, final or listing.public.edition)
        for entrant, score in sorted(_scores(entries), key=lambda each: each[1].result.points):
            scores[entrant][listing.name] = score  # of several devices, the best one stays
    intervals = [
        (sum(each.low for each in own.values()), sum(each.high for each in own.values()))
        for own in scores.values()
    ]
    rows = (
        OverallStanding(
            rank=rank,
            entrant=entrant,
            points=sum(each.result.points for each in own.values()),
            solved=len(own),
            results={name: each.result for name, each in own.items()},
        )
        for (entrant, own), rank in zip(scores.items(), ranks(intervals), strict=True)
    )
    return Standings(problems=problems, standings=sorted(rows, key=lambda row: (row.rank, -row.points)))


def _scores(entries: Sequence[sqlite3.Row]) -> Iterator[tuple[str, _Score]]:
    for rows in by_device(entries).values():
        speedups = speedups_of(rows)
        scale = _FULL_POINTS / (max(each.value for each in speedups) or 1.0)
        for row, speedup in zip(rows, speedups, strict=True):
            result = ProblemResult(
                points=speedup.value * scale, speedup=speedup, submission=row["submission"]
            )
            yield row["entrant"], _Score(result, speedup.low * scale, speedup.high * scale)
