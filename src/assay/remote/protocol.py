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


class RequestBody(Record):
    model_config = ConfigDict(use_attribute_docstrings=True, validate_by_name=True, serialize_by_alias=True)


def _all_required(schema: dict[str, Any]) -> None:
    """A server always sends every key. The defaults are for reading an older server's answers."""
    schema["required"] = list(schema["properties"])


class ResponseBody(Part):
    model_config = ConfigDict(use_attribute_docstrings=True, json_schema_extra=_all_required)


# Only the types and defaults: a wrong type is answered with 422, and a value out of range with 400.
_OPTION_FIELDS: dict[str, Any] = {
    name: (field.annotation, field.default)
    for name, field in Options.model_fields.items()
    if name not in ("target", "suite", "include", "env")
}
_OptionFields = create_model("_OptionFields", __base__=RequestBody, **_OPTION_FIELDS)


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


class Candidate(RequestBody):
    name: Label = "candidate"
    """For people. A suffix such as .cu, .cpp or .json also tells what the text is."""
    text: str
    files: Annotated[dict[RelativePath, str], Field(max_length=MAX_EXTRA_FILES)] = {}
    """Others that it includes or imports, by relative path."""
    file: Annotated[str, Field(max_length=200)] = ""
    """Its file's name, if `name` is not one. Then this suffix tells what the text is."""


class SubmittedSource(Candidate):
    file: str
    """What compilers and tracebacks call it."""


class SubmitRequest(RequestBody):
    """Candidates for one problem. Required are `candidates`, and either `problem` or `problem_text`."""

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


class PackedJob(RequestBody):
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


class Submission(ResponseBody):
    id: str
    client: str
    entrant: str = ""
    """The key's name or, without a key, the candidate's."""
    problem: str | None
    """Null if the client sent its own."""
    name: str
    state: State
    created: str
    status: Status | None = None
    """The verdict's status."""
    speedup: Speedup | None = None
    """If it was accepted under the strict rules."""
    device: str | None = None
    outdated: bool = False
    """The problem, its options or the checks have changed since it was entered."""
    original: str | None = None
    """The submission that this one judges again."""
    final: bool = False
    """It is part of a final judging."""
    hidden: bool = False
    """It is judged on hidden workloads, so only administrators see more than its status and speed-up."""
    verdict: Verdict | None = None
    """Once it is done. Lists leave it out."""
    error_line: int | None = None
    """Where the candidate failed to compile, raised, crashed or ran out of time. Lists leave it out."""
    rejudged: list[str] = []
    """The submissions that judge this one again, the oldest first. Lists leave them out."""


class SubmissionList(ResponseBody):
    submissions: list[Submission]


class SubmissionPage(SubmissionList):
    next: str | None
    """Give it as `before` to get the next page. Null on the last one."""


class Limits(ResponseBody):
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


class ServerInfo(ResponseBody):
    version: str
    target: str
    devices: list[str]
    max_in_flight: int = Field(alias="appetite")
    """With this many submissions unfinished, no device waits for work."""
    limits: Limits
    client: str
    """The name of your key."""
    role: Role
    has_keys: bool = True
    """If not, every caller is an administrator."""
    checks_version: int | None = None
    now: str | None = None
    """By the clock that decides deadlines."""


class HealthStatus(ResponseBody):
    status: Literal["ok"] = "ok"


class Error(ResponseBody):
    error: str
    """The cause, for people."""
