"""The bodies of version 1 of the HTTP API. The docstrings appear in its OpenAPI description."""

import re
from typing import Annotated, Any, Literal, cast

from pydantic import ConfigDict, Field, StrictBool, create_model, model_validator
from typing_extensions import Self

from assay.building.request import RelativePath
from assay.errors import UsageError
from assay.formats.sources import MAX_EXTRA_FILES
from assay.judging.job import Job
from assay.judging.options import Options
from assay.problem import Problem, Record, Source
from assay.suite import SuiteCase
from assay.verdict import Part, Speedup, Status, Verdict

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}")
"""The name of a listed problem or of a key."""
MOST_CANDIDATES = 256
MOST_SOURCE_BYTES = 1 << 20  # the server parses it, which holds up its other threads

Name = Annotated[str, Field(pattern=f"^{NAME.pattern}$")]
Label = Annotated[str, Field(min_length=1, max_length=200)]
Seed = Annotated[str, Field(max_length=1000)]
Role = Literal["contestant", "client", "admin"]
State = Literal["queued", "running", "done", "cancelled"]


class _RequestBody(Record):
    model_config = ConfigDict(use_attribute_docstrings=True, validate_by_name=True, serialize_by_alias=True)


class _ResponseBody(Part):
    model_config = ConfigDict(use_attribute_docstrings=True)


# Only the types and defaults: a wrong type is answered with 422, and a value out of range with 400.
_OPTION_FIELDS: dict[str, Any] = {
    name: (field.annotation, field.default)
    for name, field in Options.model_fields.items()
    if name not in ("target", "suite", "include", "env")
}
_OptionFields = create_model("_OptionFields", __base__=_RequestBody, **_OPTION_FIELDS)


class RequestOptions(_OptionFields):  # type: ignore[valid-type, misc]
    """The options of `assay judge`, without the target and those that name a file or a variable."""

    cpu: Label | None = None
    constants: Annotated[dict[Label, int | float | bool | Label], Field(max_length=64)] = {}
    """A text is read as a Python literal, such as "(8, 8)"."""
    workloads: Annotated[list[str], Field(max_length=256)] = []
    baseline: Literal["eager", "compile"] = "eager"
    require_own_kernels: StrictBool | float | None = None

    @classmethod
    def of(cls, options: Options) -> Self:
        names = set(cls.model_fields) - ({"baseline"} if options.baseline_path else set())
        return cast(Self, cls.model_construct(**options.model_dump(include=names)))

    def to_options(self) -> Options:
        """Raises UsageError for a wrong option."""
        literals = {name: str(value) for name, value in self.constants.items()}
        return Options.of(**self.model_dump()).model_copy(update={"constants": literals})


class Candidate(_RequestBody):
    name: Label = "candidate"
    """For people. A suffix such as .cu, .cpp or .json also tells what the text is."""
    text: str
    files: Annotated[dict[RelativePath, str], Field(max_length=MAX_EXTRA_FILES)] = {}
    """Others that it includes or imports, by relative path."""


class SubmitRequest(_RequestBody):
    """Candidates for one problem."""

    problem: Name | None = None
    """The name of a listed problem."""
    problem_text: str | None = None
    """Or a problem of one file: KernelBench's, Tensara's, or one with `reference` and `inputs`."""
    candidates: Annotated[list[Candidate], Field(min_length=1, max_length=MOST_CANDIDATES)]
    options: RequestOptions = RequestOptions()
    """Only with problem_text. A listed problem has its own."""
    seed: Seed | None = None
    """Only with problem_text."""

    @model_validator(mode="after")
    def _names_one_problem(self) -> Self:
        if (self.problem is None) == (self.problem_text is None):
            raise ValueError("give either problem or problem_text")
        return self


class PackedJob(_RequestBody):
    """A problem and a candidate in any format, as Assay's own clients have read them from files."""

    schema_version: Literal[1] = Field(default=1, alias="schema")
    problem: Problem
    candidate: Source
    baseline: Source | None = None
    suite_cases: tuple[SuiteCase, ...] = ()
    options: RequestOptions = RequestOptions()
    seed: Seed

    @classmethod
    def of(cls, job: Job) -> Self:
        if job.options.include or job.options.env:
            raise UsageError(
                "On a server, only its owner sets --include and --env, as options of `assay serve`."
            )
        shared = {name: getattr(job, name) for name in cls.model_fields.keys() & Job.model_fields.keys()}
        return cls.model_construct(**shared | {"options": RequestOptions.of(job.options)})


class NewProblem(_RequestBody):
    name: Name
    text: str
    """A problem of one file."""
    starter: str = ""
    """A candidate to start from."""
    options: RequestOptions = RequestOptions()


class ListedProblem(_ResponseBody):
    name: str
    format: str


class ListedProblemDetails(ListedProblem):
    text: str
    """Its main file."""
    starter: str
    options: RequestOptions


class ProblemList(_ResponseBody):
    problems: list[ListedProblem]


class Submission(_ResponseBody):
    id: str
    client: str
    problem: str | None
    """Null if the client sent its own."""
    name: str
    state: State
    created: str
    status: Status | None = None
    """The verdict's status."""
    verdict: Verdict | None = None
    """Once it is done. Lists leave it out."""


class SubmissionList(_ResponseBody):
    submissions: list[Submission]


class Standing(_ResponseBody):
    rank: int
    """One more than the number of entrants whose interval lies wholly above this one."""
    entrant: str
    speedup: Speedup
    created: str
    needs_own_kernels: bool | None = None
    """False for an entry whose answer comes from library calls alone."""


class Board(_ResponseBody):
    device: str
    standings: list[Standing]


class Leaderboard(_ResponseBody):
    boards: list[Board]


class Limits(_ResponseBody):
    body_bytes: int = 32 << 20
    source_bytes: int = MOST_SOURCE_BYTES
    """Of a problem or a candidate with its files, unless the job is packed."""
    candidates: int = MOST_CANDIDATES
    """In one request."""
    queue: int = 10_000
    queue_per_client: int = 2_000
    requests_per_second: float = 100.0
    """For each client, over ten seconds."""
    streams_per_client: int = 512
    verdict_bytes: int = 16 << 20


class ServerInfo(_ResponseBody):
    version: str
    target: str
    devices: list[str]
    max_in_flight: int = Field(alias="appetite")
    """With this many submissions unfinished, no device waits for work."""
    limits: Limits
    client: str
    role: Role


class HealthStatus(_ResponseBody):
    status: Literal["ok"] = "ok"


class Error(_ResponseBody):
    error: str
