"""What an audit has found so far, in a journal from which it can go on."""

import threading
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from assay.judging.protocol.mutants import Failure
from assay.storage.journal import Journal
from assay.suite import SuiteCase
from assay.verdict import Part, Versioned

JOURNAL = "journal.jsonl"


class Control(Part):
    """How the unmutated kernel fared, and so what its mutants meet."""

    kind: Literal["control"] = "control"
    cases: dict[str, SuiteCase] = {}
    """Those that it passes."""
    suites: dict[str, tuple[str, ...]] = {}
    """The cases of each suite that counts."""
    refusals: dict[str, str] = {}
    skipped: dict[str, str] = {}
    """Both by suite."""
    has_variable_sizes: bool = False
    longest_call_s: float = 0.0

    @property
    def base(self) -> str | None:
        """The suite whose survivors are searched for."""
        return next((name for name in ("original", "stock") if name in self.suites), None)


class Trial(Part):
    """How one mutant fared."""

    kind: Literal["trial"] = "trial"
    state: Literal["tried", "not_built", "equivalent"] = "tried"
    failures: dict[str, Failure] = {}
    unreached: dict[str, str] = {}
    """Why it never met a case. One that is in `failures` too counts as a kill all the same."""
    skipped: dict[str, str] = {}
    """Why a case is no fair test of it. All three are by case."""
    repeatable: tuple[str, ...] = ()
    """For a survivor of the original tests: the cases that killed it on a second draw too."""
    note: str = ""


class Strengthening(Part):
    kind: Literal["strengthening"] = "strengthening"
    cases: tuple[str, ...] = ()
    cases_without_held_out: tuple[str, ...] = ()
    accepted: tuple[str, ...] = ()
    """The further right kernels that pass it."""
    barred: dict[str, str] = {}
    """The cases that refused a right kernel, and which."""
    notes: tuple[str, ...] = ()


Finding = TypeVar("Finding", Control, Trial, Strengthening)


class _Entry(Versioned):
    key: str
    finding: Annotated[Control | Trial | Strengthening, Field(discriminator="kind")]


class AuditJournal:
    """Thread-safe. Nothing is ever dropped, so a mistyped option costs no earlier work."""

    def __init__(self, folder: Path) -> None:
        self._journal = Journal(folder / JOURNAL, _Entry, lambda entry: entry.key)
        self._lock = threading.Lock()

    def get(self, key: str, kind: type[Finding]) -> Finding | None:
        with self._lock:
            entry = self._journal.get(key)
        return entry.finding if entry and isinstance(entry.finding, kind) else None

    def record(self, key: str, finding: Finding) -> Finding:
        with self._lock:
            self._journal.record([_Entry(key=key, finding=finding)])
        return finding

    def close(self) -> None:
        with self._lock:
            self._journal.close()
