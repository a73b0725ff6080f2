"""An audit's messages: the coordinator sends one mutant after another to a referee that stays open."""

from typing import Literal

from pydantic import TypeAdapter

from assay.judging.options import DEFAULT_TIMEOUT_S
from assay.problem import Record, Source
from assay.suite import Sizes, SuiteCase
from assay.verdict import Status

ORIGINAL = "original"
"""The case that is judged by the upstream benchmark's rules."""


class SessionOpened(Record):
    """The referee's first message: what the cases depend on."""

    kind: Literal["session_opened"] = "session_opened"
    needs_worker: bool = False
    sizes: Sizes = {}
    variable_sizes: tuple[str, ...] = ()
    upstream_calls: int = 1


class MutantRequest(Record):
    candidate: Source | None = None
    """None ends the session."""
    variant: int = 0
    cases: dict[str, SuiteCase] = {}
    call_limit_s: float = DEFAULT_TIMEOUT_S
    explain: bool = False
    """Whether a wrong answer needs its evidence."""
    salt: int = 0
    """Chooses other inputs."""
    new_worker: int | None = None
    """Its process group. Its channel comes alongside."""


class Failure(Record):
    """Stored in an audit's journal."""

    status: Status
    reason: str = ""
    worker_died: bool = False


class MutantResult(Record):
    kind: Literal["mutant_result"] = "mutant_result"
    load_failure: Failure | None = None
    failures: dict[str, Failure] = {}
    skipped: dict[str, str] = {}
    """The cases that are no fair test, and why."""
    passed: tuple[str, ...] = ()
    fatal_case: str | None = None
    worker_died: bool = False
    """In loading, or in the fatal case. Only the coordinator can learn how."""
    needs_worker: bool = False
    longest_call_s: float = 0.0


MUTANT_REQUEST = TypeAdapter(MutantRequest)
