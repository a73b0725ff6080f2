"""Keeps each entrant's best submission marked as verdicts arrive, so that a board reads only its own rows."""

import sqlite3

from assay.service.database import now
from assay.verdict import CHECKS_VERSION, Status

_SAME_BOARD = "problem = :problem AND edition = :edition"
_SAME_PLACE = f"{_SAME_BOARD} AND device = :device AND entrant = :entrant"


def open_edition(connection: sqlite3.Connection, problem: str, edition: str, *, final: bool) -> None:
    connection.execute(
        "INSERT OR IGNORE INTO editions (problem, edition, final, checks_version, created)"
        " VALUES (?, ?, ?, ?, ?)",
        (problem, edition, final, CHECKS_VERSION, now()),
    )


def retire_final_edition(connection: sqlite3.Connection, problem: str) -> None:
    """Its board stays, as an earlier one."""
    query = "UPDATE editions SET final = 0, revision = revision + 1 WHERE problem = ? AND final"
    connection.execute(query, (problem,))


def place(connection: sqlite3.Connection, submission: str) -> None:
    """For one whose verdict has just been recorded."""
    query = (
        "SELECT id, problem, edition, device, entrant, original, status, counts FROM submissions WHERE id = ?"
    )
    new = dict(connection.execute(query, (submission,)).fetchone())
    devices = {new["device"]} if new["counts"] else set()
    if new["original"] and new["status"] != Status.UNJUDGEABLE:
        devices |= _withdraw_earlier_verdicts(connection, new)
    for device in devices:
        _mark_best(connection, new | {"device": device})


def promote_next_best(connection: sqlite3.Connection, deleted: dict[str, object]) -> None:
    """For one that was on a board. Its entrant's next best takes its place."""
    _mark_best(connection, deleted)
    _count_change(connection, deleted)


def _withdraw_earlier_verdicts(connection: sqlite3.Connection, new: dict[str, object]) -> set[str]:
    """Or judging again would be another try at a lucky time. Returns their devices."""
    # The plus keeps SQLite from walking through the whole board.
    earlier = f"(id = :original OR original = :original) AND id != :id AND +counts AND +{_SAME_BOARD}"
    devices = {row[0] for row in connection.execute(f"SELECT device FROM submissions WHERE {earlier}", new)}
    connection.execute(f"UPDATE submissions SET counts = 0 WHERE {earlier}", new)
    return devices


def _mark_best(connection: sqlite3.Connection, place: dict[str, object]) -> None:
    # The lower end chooses, because the best of many tries would otherwise be the noisiest.
    query = (
        f"SELECT (SELECT number FROM submissions WHERE is_best AND {_SAME_PLACE}),"
        f" (SELECT number FROM submissions WHERE counts AND {_SAME_PLACE} ORDER BY low DESC, number LIMIT 1)"
    )
    old, best = connection.execute(query, place).fetchone()
    if old != best:
        connection.execute(
            "UPDATE submissions SET is_best = number IS ?2 WHERE number IN (?1, ?2)", (old, best)
        )
        _count_change(connection, place)


def _count_change(connection: sqlite3.Connection, board: dict[str, object]) -> None:
    connection.execute(f"UPDATE editions SET revision = revision + 1 WHERE {_SAME_BOARD}", board)
