"""What the coordinator asks of the referee, and what the referee reports back."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from assay.formats import FORMATS, sealed
from assay.judging.options import Options, Procedure
from assay.judging.protocol.mutants import MutantResult, SessionOpened
from assay.judging.protocol.seeds import derive
from assay.judging.protocol.worker import LanguageFailure, Load, ModelInit
from assay.problem import Problem, Record, Source, View
from assay.suite import SuiteCase
from assay.targets.lease import MOST_SHARED_SLOTS
from assay.verdict import Accuracy, Evidence, Note, OwnKernels, Status, WorkloadResult

Role = Literal["candidate", "reference", "baseline"]
"""The reference gives the answers. It is the baseline too, unless another is asked for."""
Reuse = Literal["never", "same_problem", "always"]
"""Whether the trusted processes can serve again. A problem that changes torch spoils them for others."""


class AttemptSpec(Record):
    """What to evaluate."""

    problem: Problem
    candidate: Source | None
    """None puts the reference in the candidate's place."""
    options: Options
    """The target has been chosen."""
    secret: str
    baseline: Source | None = None
    procedure: Procedure = Procedure.VERDICT
    suite_cases: tuple[SuiteCase, ...] = ()
    untrusted_owner: str | None = None
    views: dict[Role, View] = {}

    def view(self, role: Role) -> View:
        """A worker that runs no solution has the reference's."""
        return self.views.get(role if self._code(role) else "reference", View())

    @property
    def has_rival(self) -> bool:
        """Whether the baseline is another candidate, whose worker is not trusted and never serves again."""
        return self.baseline is not None and self.baseline.language != sealed.LANGUAGE

    def trusts(self, role: Role) -> bool:
        return role == "reference" or (role == "baseline" and not self.has_rival)

    @property
    def is_strict(self) -> bool:
        return self.options.rules == "strict"

    @property
    def loads_weights(self) -> bool:
        return FORMATS[self.problem.format].loads_weights

    @property
    def roles(self) -> tuple[Role, ...]:
        both: tuple[Role, ...] = "candidate", "reference"
        return both if self.options.baseline == "eager" else (*both, "baseline")

    @property
    def model_init(self) -> ModelInit:
        if self.is_strict:
            return ModelInit(seed=derive(self.secret, "construction"))
        return ModelInit(seed=FORMATS[self.problem.format].upstream_seed, dropout=True)

    def load_request(self, role: Role) -> Load:
        code, init = self._code(role), self.model_init
        return Load(
            problem=FORMATS[self.problem.format].for_candidate(self.problem) if code else self.problem,
            candidate=code,
            target=self.options.target,
            strict=self.is_strict,
            init=init.model_copy(update={"loads": init}) if code and self.loads_weights else init,
            tf32="tf32" in self.options.allow,
            compiled=role == "baseline" and self.options.baseline == "compile",
            view=self.view(role),
        )

    def _code(self, role: Role) -> Source | None:
        return {"candidate": self.candidate, "reference": None, "baseline": self.baseline}[role]


class RetryState(Record):
    """What earlier attempts have learnt."""

    fatal_probes: tuple[str, ...] = ()
    """These killed the reference."""
    slots: int = 1
    """How many of the device's memory slots it holds throughout."""
    doubles_memory: bool = False
    """It has run out of memory beside co-tenants, so it reserves twice its estimate."""
    gpu_busy_at: float | None = None
    """When the GPU stayed busy until the candidate was ended, by `time.monotonic`."""
    gpu_is_shared: bool = False
    has_waited_for_another: bool = False
    """Its candidate was ended for a long kernel, which was another process's."""
    compiles: bool = False
    """The compile error of its dry run has not come back on the device."""
    has_new_processes: bool = False
    """The problem has failed in processes that had served an earlier verdict."""


class RefereeRequest(Record):
    spec: AttemptSpec
    retry: RetryState
    new_workers: dict[Role, int]
    """The process groups of the workers that it does not know yet. Their channels come alongside, and
    then their signal proxies if the referee is in a sandbox."""
    environment: dict[str, str]
    host_heap_bytes: int
    is_reused: bool
    """Another request may follow."""
    has_failed_build: bool = False
    """So the candidate will probably not load."""
    has_failed_dry_run: bool = False
    """So its first call will probably meet a compile error."""


class StageUpdate(Record):
    """Without a text, it only shows that the referee is alive."""

    kind: Literal["stage"] = "stage"
    text: str


class AwaitBuilds(Record):
    """A worker is taking long. Answered once no build is running."""

    kind: Literal["await_builds"] = "await_builds"


class Exclusive(Record):
    """Timing starts or ends. In between, no build can start."""

    kind: Literal["exclusive"] = "exclusive"
    wanted: bool


class BuildTime(Record):
    """The answer to both of these."""

    seconds: float
    is_building: bool = False
    """The candidate says that it is compiling or tuning now."""


class Finished(Record):
    kind: Literal["finished"] = "finished"
    status: Status
    reason: str = ""
    detail: str = ""
    evidence: Evidence | None = None
    wanted_gpu: bool = False
    language_failure: LanguageFailure | None = None
    suspect: Literal["out_of_memory", "disturbance"] | None = None
    """A trusted process failed in a way that the candidate might have caused."""
    machine_failed: bool = False


class Retry(Record):
    """The attempt has learnt something that the next one can avoid."""

    kind: Literal["retry"] = "retry"
    cause: Literal[
        "fatal_probe",
        "needs_slots",
        "lacks_memory",
        "contended",
        "gpu_was_busy",
        "gpu_is_shared",
        "compiles",
        "waited_for_another",
        "used_processes",
    ]
    probe: str = ""
    slots: Annotated[int, Field(ge=0, le=MOST_SHARED_SLOTS)] = 0


class WorkerDied(Record):
    """It ended without an answer. Only the coordinator can learn how."""

    kind: Literal["worker_died"] = "worker_died"
    role: Role
    context: str
    """Goes before the cause, in the verdict's reason."""
    workload: str | None
    had_co_tenants: bool


Outcome = Finished | Retry | WorkerDied


class Observations(Record):
    """What the referee has found, however the attempt ended. The keys are the verdict's."""

    passes_source_rules: bool | None = None
    workloads: tuple[WorkloadResult, ...] = ()
    workload_count: int = 0
    figures: dict[str, float] = {}
    accuracy: Accuracy | None = None
    own_kernels: OwnKernels | None = None
    warnings: tuple[Note, ...] = ()
    machine: dict[str, str | int] = {}
    seconds: dict[str, float] = {}


class RefereeReport(Record):
    """The last message of an attempt."""

    kind: Literal["report"] = "report"
    outcome: Annotated[Outcome, Field(discriminator="kind")]
    observations: Observations = Observations()
    reuse: Reuse = "never"


Message = StageUpdate | AwaitBuilds | Exclusive | SessionOpened | MutantResult | RefereeReport
MESSAGE: TypeAdapter[Message] = TypeAdapter(Annotated[Message, Field(discriminator="kind")])
REFEREE_REQUEST = TypeAdapter(RefereeRequest)
BUILD_TIME = TypeAdapter(BuildTime)
