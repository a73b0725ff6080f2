"""An audit's outcome, as `summary.json` has it."""

from collections.abc import Iterable
from typing import Literal

from assay.batch.plan import BadJob
from assay.mutation.generation.mutant import Category
from assay.mutation.results import Standing
from assay.suite import SuiteCase
from assay.verdict import Part, Status, Versioned

Fate = Literal["killed", "killed_at_other_sizes", "survived", "equivalent", "not_built"]


class Score(Part):
    killed: int = 0
    total: int = 0

    def __str__(self) -> str:
        return f"{self.killed:,} of {self.total:,}" + (f" ({self.share})" if self.total else "")

    @property
    def share(self) -> str:
        """Rounded down, so that only a full score reads as 100%."""
        return f"{self.killed * 1000 // self.total / 10:.1f}%" if self.total else ""


class SuiteScore(Score):
    """`total` has every mutant that builds and is not equivalent."""

    killable: int = 0
    """By any suite or the search."""
    killable_at_own_sizes: int = 0
    killed_at_own_sizes: int = 0
    """Among those."""

    @property
    def of_killable(self) -> Score:
        return Score(killed=self.killed, total=self.killable)

    @property
    def at_own_sizes(self) -> Score:
        return Score(killed=self.killed_at_own_sizes, total=self.killable_at_own_sizes)


class Kill(Part):
    """A case that refuses a mutant, and the evidence."""

    case: str
    suites: tuple[str, ...]
    """Those of which it is the first such case. Empty for a case of the search."""
    status: Status
    reason: str


class MutantRow(Part):
    id: str
    category: Category
    description: str
    file: str
    line: int
    diff: str
    fate: Fate
    killed_by: dict[str, Status] = {}
    """Suites."""
    found_by_search: tuple[str, ...] = ()
    """Cases outside all suites."""
    reason: str = ""
    kills: tuple[Kill, ...] = ()
    untried: dict[str, str] = {}
    """The suites that it never met, and why. One that is in `killed_by` too counts as a kill all the same."""


class StrengthenedSuite(Part):
    """The cases to add to the original tests."""

    file: str | None
    """None if no case would add a kill."""
    cases: tuple[SuiteCase, ...]
    kills: Score
    """With the original tests, of the killable mutants."""
    held_out: Score
    held_out_before: Score
    """Of the killable mutants that a choice did not see: with its cases, and without."""
    accepts: tuple[str, ...]
    """Right kernels, beside the unmutated one."""
    barred: dict[str, str]


class ProblemAudit(Part):
    problem: str
    fingerprint: str = ""
    """By which `--suite` finds the problem, wherever its files are."""
    candidate: str | None
    standing: Standing
    reason: str = ""
    notes: tuple[str, ...] = ()
    planted: int = 0
    """Before the limit."""
    suites: dict[str, SuiteScore] = {}
    refused_by: dict[str, str] = {}
    """The suites that the unmutated kernel fails. They do not count."""
    skipped: dict[str, str] = {}
    base: str | None = None
    """The suite that is strengthened."""
    mutants: tuple[MutantRow, ...] = ()
    strengthened: StrengthenedSuite | None = None

    @property
    def survivors(self) -> list[MutantRow]:
        counted = (row for row in self.mutants if row.fate not in ("equivalent", "not_built"))
        return [row for row in counted if self.base not in row.killed_by]


class Audit(Versioned):
    """What `assay.audit` returns. Its scores are sums over the problems."""

    out: str
    target: str
    seed: str
    suites: dict[str, SuiteScore]
    fates: dict[Fate, int]
    held_out: Score
    held_out_before: Score
    problems: tuple[ProblemAudit, ...]
    bad_jobs: tuple[BadJob, ...] = ()
    kept: int = 0
    """Mutants that an earlier run had tried."""
    seconds: float = 0.0


def total_of(scores: Iterable[Score]) -> dict[str, int]:
    sums: dict[str, int] = {}
    for score in scores:
        for name, count in score:
            sums[name] = sums.get(name, 0) + count
    return sums
