"""Each entrant's best accepted submission to a listed problem, for each device."""

import bisect
import itertools
from collections.abc import Sequence

from assay.remote.protocol import Board, Leaderboard, Standing
from assay.service.database import Database
from assay.verdict import Speedup

_MOST_STANDINGS = 1000

# Beside max(), SQLite takes the other columns from the row that has it. The lower end chooses, because
# the best of many tries would otherwise be the noisiest.
_BEST = """
    SELECT device, entrant, speedup, created, json_extract(body, '$.own_kernels.needed') AS needed
    FROM (
        SELECT id, device, iif(client = '', name, client) AS entrant, max(low) AS best, speedup, created
        FROM submissions WHERE problem = ? AND edition = ? AND low IS NOT NULL GROUP BY device, entrant
    ) LEFT JOIN verdicts USING (id) ORDER BY device, best DESC, created
"""


def leaderboard(database: Database, problem: str, problem_version: str) -> Leaderboard:
    boards = []
    best = database.read(_BEST, problem, problem_version)
    for device, group in itertools.groupby(best, lambda row: row["device"]):
        rows = list(itertools.islice(group, _MOST_STANDINGS))
        speedups = [Speedup.model_validate_json(row["speedup"]) for row in rows]
        standings = [
            Standing(
                rank=rank,
                entrant=row["entrant"],
                speedup=speedup,
                created=row["created"],
                needs_own_kernels=row["needed"],
            )
            for row, speedup, rank in zip(rows, speedups, ranks(speedups), strict=True)
        ]
        boards.append(Board(device=device, standings=sorted(standings, key=lambda each: each.rank)))
    return Leaderboard(boards=boards)


def ranks(speedups: Sequence[Speedup]) -> list[int]:
    """Only those who are surely faster count against an entrant."""
    lows = sorted(speedup.low for speedup in speedups)
    return [1 + len(lows) - bisect.bisect_right(lows, speedup.high) for speedup in speedups]
