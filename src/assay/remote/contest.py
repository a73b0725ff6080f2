"""The API's bodies for listed problems and their boards. Its OpenAPI description shows the docstrings."""

from datetime import datetime, timezone
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, Field, model_validator
from typing_extensions import Self

from assay.remote.protocol import Name, RequestBody, RequestOptions, ResponseBody
from assay.verdict import Speedup

ProblemHealth = Literal["checking", "sound", "fixed_answer", "not_checked", "constant", "broken"]
Entries = Literal["best", "all"]


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(timezone.utc)
    except OverflowError:
        raise ValueError("it lies outside the calendar") from None


class NewProblem(RequestBody):
    name: Name
    text: str
    """A problem of one file."""
    starter: str = ""
    """A candidate to start from."""
    statement: str = ""
    """In Markdown. Without it, the problem's docstring is shown."""
    hidden_text: str | None = None
    """The same file with the workloads to keep hidden. Only the final judging uses it."""
    options: RequestOptions = RequestOptions()


class ProblemChange(RequestBody):
    """What is left out stays as it is."""

    text: str | None = None
    """A new text starts a new board."""
    starter: str | None = None
    statement: str | None = None


class ContestRules(RequestBody):
    deadline: Annotated[AwareDatetime, AfterValidator(_in_utc)] | None = None
    """From then on, the problem takes no submissions."""
    quota: Annotated[int, Field(ge=1, le=10**9, strict=True)] | None = None
    """The most submissions of one entrant."""
    quota_hours: Annotated[float, Field(gt=0, le=10**5, allow_inf_nan=False)] | None = None
    """The quota holds for any period of this length. Null means for all time."""

    @model_validator(mode="after")
    def _has_quota_for_hours(self) -> Self:
        if self.quota_hours and not self.quota:
            raise ValueError("quota_hours needs a quota")
        return self


class ListedProblem(ResponseBody):
    name: str
    format: str
    summary: str
    health: ProblemHealth
    """As `assay check` finds it. One that is `broken` or `constant` takes no submissions."""
    health_reason: str
    deadline: datetime | None
    is_open: bool
    """Its deadline has not passed."""
    quota: int | None
    quota_hours: float | None
    quota_left: int | None
    """Yours."""
    has_hidden: bool
    """Its final judging has hidden workloads."""
    removable: bool
    """It was added through the API."""


class ListedProblemDetails(ListedProblem):
    text: str
    """Its main file."""
    files: dict[str, str]
    """Its other public files."""
    statement: str
    """In Markdown."""
    to_define: str
    """What a candidate must define, in words."""
    signature: str
    """The same, as code."""
    candidate_file: str
    """A fitting name for a candidate. Its suffix tells the language."""
    starter: str
    workloads: list[str]
    """The public ones, once it has been checked."""
    options: RequestOptions


class ProblemList(ResponseBody):
    problems: list[ListedProblem]


class NewHiddenVersion(RequestBody):
    text: str
    """The problem's file, with the workloads of the final judging."""


class HiddenVersion(ResponseBody):
    text: str
    workloads: list[str]
    health: ProblemHealth
    health_reason: str
    removable: bool
    """It was set through the API."""


class RejudgeRequest(RequestBody):
    entries: Entries = "best"
    """Those on earlier boards, or all that were judged under an earlier version."""


class Entry(ResponseBody):
    entrant: str
    submission: str
    """Its id. Only its entrant and administrators can open it."""
    created: str


class Standing(Entry):
    rank: int
    """One more than the number of entrants whose interval lies wholly above this one."""
    speedup: Speedup
    needs_own_kernels: bool | None = None
    """False for an entry whose answer comes from library calls alone."""


class Board(ResponseBody):
    device: str
    standings: list[Standing]


class Edition(ResponseBody):
    """One version of the problem and of the checks, or one final judging."""

    id: str
    kind: Literal["current", "final", "earlier"]
    checks_version: int | None
    created: str | None
    entrants: int


class Leaderboard(ResponseBody):
    boards: list[Board]
    unranked: list[Entry]
    """Accepted, but without a time that can be ranked."""
    note: str
    """Why entries are not ranked, if so."""
    edition: str
    """The one that is shown."""
    editions: list[Edition]


class ProblemResult(ResponseBody):
    points: float
    speedup: Speedup
    submission: str


class OverallStanding(ResponseBody):
    rank: int
    entrant: str
    points: float
    """The sum over all problems of 100 times the speed-up, over the best one on its board."""
    solved: int
    results: dict[str, ProblemResult]
    """By the problem's name."""


class ScoredProblem(ResponseBody):
    name: str
    final: bool
    """Its points come from its final judging."""


class Standings(ResponseBody):
    problems: list[ScoredProblem]
    standings: list[OverallStanding]


class Entrant(ResponseBody):
    entrant: str
    submissions: int
    accepted: int
    latest: str


class EntrantList(ResponseBody):
    entrants: list[Entrant]
