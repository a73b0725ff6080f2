"""The content of report.json. docs/bisect.md describes each key."""

from typing import Literal

from assay.bisection.commands.command import Side
from assay.bisection.failures import Outcome
from assay.verdict import Note, Part, Versioned

Role = Literal["control", "search", "validity", "repeat", "boundary", "reduce", "stage"]
SearchStatus = Literal[
    "running",
    "found",
    "not_reproduced",
    "control_failed",
    "flaky",
    "inconclusive",
    "out_of_budget",
    "interrupted",
    "error",
]


class SourceDefinition(Part):
    id: int
    """Counts from 1, so the prefix of this length ends with this definition."""
    name: str
    line: int


class Attempt(Part):
    id: int
    role: Role
    side: Side
    count: int
    last: str
    outcome: Outcome
    seconds: float
    peak_memory_bytes: int
    message: str = ""
    """The first error."""
    marked: str = ""
    """The last compiler stage or pass that was started."""
    key: str
    """A hash of what was run."""


class Boundary(Part):
    completed_prefix: int | None
    first_failing_prefix: int
    definition: str
    line: int


class Dependency(Part):
    id: str
    accepted: str | None
    candidate: str | None
    accepted_sha256: str | None
    candidate_sha256: str | None
    changed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    pinned: bool = False


class Tool(Part):
    command: str
    version: str = ""
    sha256: dict[str, str]


class Hashes(Part):
    source: str = ""
    tools: str = ""
    dependencies: str = ""
    assay: str = ""
    options: str = ""


class Reproducer(Part):
    file: str
    test_script: str
    definitions: tuple[int, ...]
    minimal: bool
    """No single definition can be left out."""


class Bisection(Versioned):
    kind: Literal["bisection"] = "bisection"
    status: SearchStatus = "running"
    reason: str = ""
    complete: bool = False
    reproduced: bool = False
    failure: Outcome | None = None
    boundary: Boundary | None = None
    stage: str | None = None
    reproducer: Reproducer | None = None
    warnings: tuple[Note, ...] = ()
    source: str
    sha256: Hashes = Hashes()
    tools: dict[Side, Tool] = {}
    timeout_seconds: float
    memory_bytes: int
    dependencies: tuple[Dependency, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    definitions: tuple[SourceDefinition, ...] = ()
