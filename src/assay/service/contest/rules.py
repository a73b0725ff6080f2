"""A problem's deadline and quota."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone

from assay.remote.contest import ContestRules
from assay.service.contest.entries import retire_final_edition
from assay.service.database import Database, parsing_record, timestamp
from assay.service.errors import Forbidden
from assay.text import counted
from assay.verdict import MACHINE_FAILURE

_MACHINE_FAILED = f'"id":"{MACHINE_FAILURE.id}"'
"""No text inside a verdict can hold this, since JSON escapes its quotes."""


def rules_of(database: Database, problem: str) -> ContestRules:
    rows = database.read("SELECT body FROM rules WHERE problem = ?", problem)
    with parsing_record():
        return ContestRules.model_validate_json(rows[0][0]) if rows else ContestRules()


def set_rules(database: Database, problem: str, rules: ContestRules) -> None:
    with database.writing() as connection:
        connection.execute("INSERT OR REPLACE INTO rules VALUES (?, ?)", (problem, rules.model_dump_json()))
        if is_open(rules):
            retire_final_edition(connection, problem)


def is_open(rules: ContestRules) -> bool:
    return rules.deadline is None or datetime.now(timezone.utc) < rules.deadline


def counted_since(rules: ContestRules) -> str:
    """The time from which submissions count against the quota."""
    hours = rules.quota_hours
    return timestamp(datetime.now(timezone.utc) - timedelta(hours=hours)) if hours else ""


def quota_left(database: Database, problem: str, rules: ContestRules, entrant: str) -> int | None:
    """Only a failure of the machine is free. Any other end may have told how the candidate fares."""
    if rules.quota is None:
        return None
    query = (
        "SELECT count(*) FROM submissions INDEXED BY submissions_by_entrant WHERE entrant = ? AND problem = ?"
        " AND created >= ? AND original IS NULL AND NOT (status IS 'unjudgeable' AND EXISTS ("
        " SELECT 1 FROM verdicts WHERE verdicts.id = submissions.id AND instr(body, ?)))"
    )
    ((used,),) = database.read(query, entrant, problem, counted_since(rules), _MACHINE_FAILED)
    return max(0, rules.quota - int(used))


def check_admits(database: Database, problem: str, entrants: Iterable[str]) -> None:
    """`entrants` has a name for each new submission. Call it in the transaction that stores them."""
    rules = rules_of(database, problem)
    if rules.deadline and not is_open(rules):
        raise Forbidden(f"{problem} closed at {rules.deadline:%Y-%m-%d %H:%M:%S} UTC.")
    for entrant, wanted in Counter(entrants).items():
        left = quota_left(database, problem, rules, entrant)
        if left is not None and rules.quota and wanted > left:
            period = f" in {rules.quota_hours:g} h" if rules.quota_hours else ""
            allowed = f"{counted(rules.quota, 'submission')}{period}"
            raise Forbidden(f"The quota of {problem} is {allowed}, and {entrant} has {left or 'none'} left.")
