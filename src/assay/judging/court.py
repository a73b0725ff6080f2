"""All that the referee has in hand while it judges, and what it has found so far."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

from assay.formats import load_program
from assay.judging import orders
from assay.judging.chambers import Chambers
from assay.judging.faults import Crowded, WorkerFault
from assay.judging.manners import Manners
from assay.judging.messages import Construct, Constructed
from assay.judging.secret import derive
from assay.judging.side import Side
from assay.judging.table import Table
from assay.verdict import Check, Note, OwnKernels, Speedup, Status, Timing, WorkloadResult

_CALLS_TO_SETTLE = 3
_MEMORY_PER_TENSOR_BYTE = 6  # two arenas, both sides' outputs, and a run in float64


@dataclass
class WorkloadRecord:
    id: str
    inputs: tuple[str, ...] = ()
    calls_checked: int = 0
    checks: list[Check] = field(default_factory=list)
    speedup: Speedup | None = None
    timing: Timing | None = None

    def result(self) -> WorkloadResult:
        return WorkloadResult(**vars(self))


@dataclass
class Findings:
    workloads: list[WorkloadRecord] = field(default_factory=list)
    warnings: dict[str, Note] = field(default_factory=dict)
    passes_source_rules: bool | None = None
    own_kernels: OwnKernels | None = None
    machine: dict[str, str | int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    candidate_has_run: bool = False


class Court:
    def __init__(self, job: orders.RefereeJob, chambers: Chambers) -> None:
        self.job = job
        self.problem = job.problem
        self.options = job.options
        self.findings = Findings()
        self.target = chambers.target
        self.memo = chambers.memo
        self.recipe = job.recipe
        self.manners = Manners(chambers.coordinator, chambers.lease, chambers.running_groups)
        self.candidate_hash = hashlib.sha256((job.candidate or job.problem.source).text.encode()).hexdigest()
        self.tables: list[Table] = []
        self._is_first = chambers.is_new
        self._instances: dict[Side, Constructed] = {}
        self.candidate, self.reference = chambers.sides["candidate"], chambers.sides["reference"]
        self.baseline = chambers.sides["compiled"] if job.options.baseline == "compile" else self.reference

    def open(self) -> None:
        job = self.job
        self.manners.enter(job.lessons.slots)
        if self._is_first and not self.manners.has_other_tenants() and (others := self.target.other_users()):
            message = f"Other processes hold the GPU ({others}). Their kernels would add to the times."
            self.warn("gpu-shared", message)
        for side in dict.fromkeys((self.candidate, self.reference, self.baseline)):
            load = orders.Load(
                problem=job.problem,
                candidate=job.candidate if side is self.candidate else None,
                target=job.options.target,
                recipe=job.recipe,
                compiled=side.role == "compiled",
            )
            side.load(load, self.manners, self._limit_s(side.role), self.target.device, job.host_heap_bytes)
        self.target.start()
        self.findings.machine = self.target.describe()
        self.program = load_program(self.problem)

    def instance(self, side: Side) -> Constructed:
        """Waits for the worker's first instance of the model, if need be."""
        return self._instances.get(side) or side.await_instance()

    def make_room(self, tensor_bytes: int) -> None:
        self.manners.make_room(_MEMORY_PER_TENSOR_BYTE * tensor_bytes / self.target.memory_bytes()[1])

    def await_candidate(self) -> None:
        if not self.findings.candidate_has_run:
            self.findings.passes_source_rules = False  # until its stock calls have passed
            self.instance(self.candidate)
            self.findings.candidate_has_run = True

    def extend_default_timeout(self, seconds: float) -> None:
        """A slow problem is not the candidate's fault. A limit that the user set stays as it is."""
        if self.options.timeout_s is None:
            self.candidate.limit_s = max(self.candidate.limit_s, seconds)

    def give_up_if_too_slow(self, calls_s: Sequence[float], calls: int) -> None:
        """It would only hold the device until its limit. The first calls may be compiling or tuning."""
        candidate, call_s = self.candidate, min(calls_s)
        needed_s = candidate.used_s + call_s * (calls - len(calls_s))
        if len(calls_s) >= _CALLS_TO_SETTLE and needed_s > candidate.limit_s:
            self.findings.passes_source_rules = None
            reason = (
                f"A call takes {call_s:.3g} s, so the {calls} calls of a verdict would pass "
                f"its limit of {candidate.limit_s:.3g} s."
            )
            raise WorkerFault("candidate", Status.TIMEOUT, reason)

    def construct(self, side: Side, recipe: orders.Recipe) -> Constructed:
        self.instance(side)
        self._instances[side] = side.ask(Construct(recipe=recipe), Constructed)
        return self._instances[side]

    def seed(self, *purpose: str | int) -> int:
        return derive(self.job.secret, *purpose)

    def warn(self, identifier: str, message: str) -> None:
        self.findings.warnings.setdefault(identifier, Note(id=identifier, message=message))

    def progress(self, text: str) -> None:
        self.manners.progress(text)

    def heartbeat(self) -> None:
        self.manners.heartbeat()
        self.manners.give_way(self.target.synchronize)

    @contextmanager
    def stage(self, name: str, text: str = "") -> Iterator[None]:
        self.progress(text)
        seconds, start = self.findings.seconds, time.monotonic() - self.manners.waited_s
        try:
            yield
        finally:
            own_s = time.monotonic() - self.manners.waited_s - start
            seconds[name] = round(seconds.get(name, 0.0) + own_s, 4)
            seconds["waiting"] = round(self.manners.waited_s, 4)

    def exclusive(self) -> AbstractContextManager[None]:
        return self.manners.exclusive(self.target.synchronize)

    def doubt_company(self) -> None:
        """For what another verdict on the device may have caused. Returns if there is none."""
        if self.manners.is_crowded():
            raise Crowded

    def _limit_s(self, role: orders.Role) -> float:
        if role == "candidate":
            return self.options.timeout_s or orders.DEFAULT_TIMEOUT_S
        return 600.0 if role == "compiled" else self.options.reference_limit_s
