"""What the coordinator tells the referee and the workers, and what the referee reports back."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from assay.building.request import BuildReport, BuildRequest
from assay.judging.options import Options, Procedure
from assay.problem import Problem, Record, Source
from assay.suite import Sizes, SuiteCase
from assay.verdict import Evidence, Note, OwnKernels, Rules, Status, WorkloadResult

Role = Literal["candidate", "reference", "baseline"]
"""The reference gives the answers. It is the baseline too, unless another is asked for."""
Baseline = Literal["eager", "compile", "sealed"]

VANISHED = "The process ended without an answer."
"""Stands in a reason until the coordinator has learnt how it ended."""
ORIGINAL = "original"
"""In a screening, the case that is judged by the home benchmark's rules."""
DEFAULT_TIMEOUT_S = 60.0
DEFAULT_TIME_BUDGET_S = 1.0


class RefereeOptions(Record):
    target: str
    rules: Rules = "strict"
    baseline: Baseline = "eager"
    timeout_s: float | None = None
    time_budget_s: float = DEFAULT_TIME_BUDGET_S
    allow_tf32: bool = False
    rtol: float | None = None
    atol: float | None = None
    require_own_kernels: float | None = None
    sanitize: bool = False
    extent: Procedure = Procedure.VERDICT
    suite_cases: tuple[SuiteCase, ...] = ()

    @property
    def reference_limit_s(self) -> float:
        """For any one step of the problem's own code."""
        return 300.0 if self.timeout_s is None else max(20.0, 3 * self.timeout_s)


def referee_options(options: Options) -> RefereeOptions:
    return RefereeOptions(
        **options.model_dump(include=set(RefereeOptions.model_fields) - {"baseline"}),
        baseline="sealed"
        if options.sealed_baseline
        else "eager"
        if options.baseline == "eager"
        else "compile",
        timeout_s=options.timeout,
        time_budget_s=options.time_budget,
        allow_tf32="tf32" in options.allow,
    )


class ModelInit(Record):
    """How to construct an instance of the model."""

    seed: int
    dropout: bool = False
    parameter_seed: int | None = None
    """Moves the parameters that start as constants."""


class Lessons(Record):
    """What earlier attempts have learnt."""

    fatal_probes: tuple[str, ...] = ()
    """These killed the reference."""
    slots: int = 1
    """How many of the device's it needs."""
    gpu_is_shared: bool = False


class Load(Record):
    """A worker's first request, and the next after each rest."""

    kind: Literal["load"] = "load"
    problem: Problem
    candidate: Source | None
    target: str
    strict: bool
    recipe: ModelInit
    compiled: bool = False
    build_only: bool = False
    variant: int = 0
    """Which of the mutants in its build is to run."""


class BuildReply(Record):
    """The libraries come alongside as descriptors."""

    report: BuildReport
    libraries: tuple[str, ...] = ()


class LoneCall(Record):
    """For a process that a tool starts, and that calls the candidate by itself."""

    problem: Problem
    candidates_problem: Problem
    candidate: Source
    target: str
    workload: str
    recipe: ModelInit
    input_seed: int
    builds: tuple[tuple[BuildRequest, BuildReply], ...]


class RefereeJob(Record):
    problem: Problem
    candidate: Source | None
    baseline: Source | None
    options: RefereeOptions
    secret: str
    recipe: ModelInit
    lessons: Lessons
    newcomers: dict[Role, int]
    """The process groups of the workers that it does not know yet. Their channels come alongside, and
    then their leashes if the referee is in a sandbox."""
    environment: dict[str, str]
    host_heap_bytes: int
    stays: bool
    """Another job may follow."""


class Progress(Record):
    kind: Literal["progress"] = "progress"
    text: str


class Waiting(Record):
    """A worker is taking long. Answered once no build is running."""

    kind: Literal["waiting"] = "waiting"


class Exclusive(Record):
    """Timing starts or ends. In between, no build can start."""

    kind: Literal["exclusive"] = "exclusive"
    wanted: bool


class Answer(Record):
    build_seconds: float


class Showing(Record):
    """The next candidate of a screening."""

    candidate: Source | None = None
    """None ends the screening."""
    variant: int = 0
    cases: dict[str, SuiteCase] = {}
    call_limit_s: float = DEFAULT_TIMEOUT_S
    explain: bool = False
    """Whether a wrong answer needs its evidence."""
    salt: int = 0
    """Chooses other draws."""
    newcomer: int | None = None
    """The process group of a new worker, whose channel comes alongside."""


class Failure(Record):
    status: Status
    reason: str = ""


class Screened(Record):
    """How a showing went. The first one of a screening only describes the problem."""

    kind: Literal["screened"] = "screened"
    load_failure: Failure | None = None
    failures: dict[str, Failure] = {}
    skipped: dict[str, str] = {}
    """The cases that are no fair test, and why."""
    passed: tuple[str, ...] = ()
    fatal_case: str | None = None
    needs_worker: bool = False
    longest_call_s: float = 0.0
    sizes: Sizes = {}
    variable_sizes: tuple[str, ...] = ()
    home_calls: int = 1


class Outcome(Record):
    kind: Literal["outcome"] = "outcome"
    status: Status
    reason: str = ""
    detail: str = ""
    evidence: Evidence | None = None
    passes_source_rules: bool | None = None
    workloads: tuple[WorkloadResult, ...] = ()
    workload_count: int = 0
    figures: dict[str, float] = {}
    own_kernels: OwnKernels | None = None
    warnings: tuple[Note, ...] = ()
    machine: dict[str, str | int] = {}
    seconds: dict[str, float] = {}
    vanished: Role | None = None
    """This worker ended without a word. The coordinator knows how."""
    wanted_gpu: bool = False
    suspect: Literal["out_of_memory", "disturbance"] | None = None
    """A trusted process failed in a way that the candidate might have caused."""
    machine_failed: bool = False
    fatal_probe: str | None = None
    gpu_is_shared: bool = False
    needs_slots: int = 0
    had_company: bool = False
    crowded: bool = False
    """Another verdict on the device may have caused this outcome."""
    rested: bool = False
    """The trusted processes can serve again."""
    marked: bool = False
    """But only for this problem, which has changed torch's settings in them."""


class BuiltAhead(BaseModel):
    """As much of a worker's first reply as the coordinator needs."""

    status: Status = Status.ACCEPTED
    reason: Annotated[str, Field(max_length=1000)] = ""
    detail: Annotated[str, Field(max_length=20_000)] = ""

    def outcome(self) -> Outcome:
        return Outcome(status=self.status, reason=self.reason, detail=self.detail)


BUILT_AHEAD = TypeAdapter(BuiltAhead)
BUILD_REPLY = TypeAdapter(BuildReply)
REFEREE_JOB = TypeAdapter(RefereeJob)
ANSWER = TypeAdapter(Answer)
SHOWING = TypeAdapter(Showing)
Report = Progress | Waiting | Exclusive | Screened | Outcome
REPORT: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="kind")])
