"""All that the referee has in hand while it judges, and what it has found so far."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import torch

from assay.checks.oversize import check_fits
from assay.errors import ProblemError, UsageError
from assay.formats import FORMATS, load_program
from assay.formats.program import LoadContext
from assay.judging.protocol import orders
from assay.judging.protocol.messages import Construct, Constructed
from assay.judging.protocol.seeds import derive
from assay.judging.referee.call_runner import Table
from assay.judging.referee.device_sharing import Manners
from assay.judging.referee.errors import Crowded, WorkerFault
from assay.judging.referee.session import Chambers
from assay.judging.referee.worker_handle import Side
from assay.problem import Source, Workload
from assay.verdict import Check, Note, OwnKernels, Speedup, Status, Timing, Values, WorkloadResult

_CALLS_TO_SETTLE = 3
_MEMORY_PER_TENSOR_BYTE = 6  # two arenas, both sides' outputs, and a run in float64


@dataclass
class WorkloadRecord:
    id: str
    status: Status | None = None
    reason: str = ""
    inputs: tuple[str, ...] = ()
    calls_checked: int = 0
    checks: list[Check] = field(default_factory=list)
    speedup: Speedup | None = None
    timing: Timing | None = None
    figures: dict[str, float] = field(default_factory=dict)
    values: Values | None = None

    def result(self) -> WorkloadResult:
        return WorkloadResult(**vars(self))


@dataclass
class Findings:
    workloads: list[WorkloadRecord] = field(default_factory=list)
    warnings: dict[str, Note] = field(default_factory=dict)
    passes_source_rules: bool | None = None
    passes_at_home: dict[str, bool | None] = field(default_factory=dict)
    """By workload."""
    own_kernels: OwnKernels | None = None
    machine: dict[str, str | int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    candidate_has_run: bool = False


class Court:
    def __init__(self, job: orders.RefereeJob, chambers: Chambers) -> None:
        self.job = job
        self._sides = chambers.sides
        self.problem = job.problem
        self.options = job.options
        self.findings = Findings()
        self.target = chambers.target
        self.memo = chambers.memo
        self.recipe = job.recipe
        self.manners = Manners(chambers.coordinator, chambers.lease, chambers.running)
        judged = job.candidate or job.problem.source
        self.candidate_hash = hashlib.sha256(judged.model_dump_json(exclude={"name"}).encode()).hexdigest()
        self.threads = torch.get_num_threads()
        self.workloads: Sequence[Workload] = ()
        self._title = ""
        self._timeout_starts_s = 0.0
        self.tables: list[Table] = []
        self._is_first = chambers.is_new
        self._instances: dict[Side, Constructed] = {}
        self.candidate, self.reference = chambers.sides["candidate"], chambers.sides["reference"]
        self.baseline = self.reference if job.options.baseline == "eager" else chambers.sides["baseline"]

    def open(self) -> None:
        job = self.job
        self.manners.enter(job.lessons.slots)
        if self._is_first and not self.manners.has_other_holders() and (others := self.target.other_users()):
            message = f"Other processes hold the GPU ({others}). Their kernels would add to the times."
            self.warn("gpu-shared", message)
        for side in dict.fromkeys((self.candidate, self.reference, self.baseline)):
            code = {"candidate": job.candidate, "reference": None, "baseline": job.baseline}[side.role]
            self.load(side, code)
        self.target.start()
        self.findings.machine = self.target.describe()
        self.program = load_program(
            self.problem, LoadContext(job.options.target, job.options.rules == "strict")
        )
        self.home = self.program.upstream_rules()
        self.workloads = self._choose_workloads()
        for note in self.home.remarks(job.candidate, self.findings.machine) if job.candidate else ():
            self.warn(note.id, note.message)

    def load(self, side: Side, code: Source | None, variant: int = 0) -> None:
        job = self.job
        load = orders.Load(
            problem=FORMATS[job.problem.format].for_candidate(job.problem) if code else job.problem,
            candidate=code,
            target=job.options.target,
            strict=job.options.rules == "strict",
            recipe=job.recipe,
            compiled=side.role == "baseline" and job.options.baseline == "compile",
            variant=variant,
        )
        self._instances.pop(side, None)
        side.load(load, self.manners, self._limit_s(side.role), self.target.device, job.host_heap_bytes)

    def replace_candidate(self, newcomer: Side) -> None:
        self._instances.pop(self.candidate, None)
        self.candidate.dismiss()
        self.candidate = self._sides["candidate"] = newcomer

    @contextmanager
    def hearing(self, workload: Workload) -> Iterator[None]:
        """Records how the workload ends, and names it in what is said about it."""
        several = len({each.id for each in self.workloads} - {"backward"}) > 1
        self._title = f"Workload {workload.id}: " if several else ""
        self._timeout_starts_s = max(self.candidate.used_s, 0.0)
        self.extend_default_timeout(orders.DEFAULT_TIMEOUT_S)
        try:
            yield
        except WorkerFault as fault:
            if fault.role == "candidate":
                self._conclude(workload, fault.status, str(fault))
            if self.findings.candidate_has_run or fault.role != "candidate":
                fault.args = (f"{self._title}{fault}",)
            raise
        except ProblemError as error:
            raise ProblemError(f"{self._title}{error}") from None
        self._conclude(workload, Status.ACCEPTED, "")

    def note_home_verdict(self, workload: Workload, passes: bool | None) -> None:
        known = self.findings.passes_at_home
        known[workload.id] = passes
        verdicts = [known.get(each.id) for each in self.workloads if not each.backward]
        self.findings.passes_source_rules = False if False in verdicts else all(verdicts) or None

    def figures(self) -> dict[str, float]:
        timed = [record.figures for record in self.findings.workloads if record.timing]
        return self.home.summary(timed) if timed else {}

    def instance(self, side: Side) -> Constructed:
        """Waits for the worker's first instance of the model, if need be."""
        return self._instances.get(side) or side.await_instance()

    def make_room(self, tensor_bytes: int, other_bytes: int = 0) -> None:
        needed = _MEMORY_PER_TENSOR_BYTE * tensor_bytes + other_bytes
        self.manners.make_room(needed / self.target.memory_bytes()[1])

    def await_candidate(self) -> None:
        if not self.findings.candidate_has_run:
            self.findings.passes_source_rules = False  # until its stock calls have passed
            self.instance(self.candidate)
            self.findings.candidate_has_run = True

    def extend_default_timeout(self, seconds: float) -> None:
        """A slow problem is not the candidate's fault. A limit that the user set stays as it is.

        The seconds count from the start of the workload.
        """
        if self.options.timeout_s is None:
            self.candidate.limit_s = max(self.candidate.limit_s, self._timeout_starts_s + seconds)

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

    def construct(self, side: Side, recipe: orders.ModelInit) -> Constructed:
        self.instance(side)
        self._instances[side] = side.ask(Construct(recipe=recipe), Constructed)
        return self._instances[side]

    def seed(self, *purpose: str | int) -> int:
        return derive(self.job.secret, *purpose)

    def warn(self, identifier: str, message: str) -> None:
        self.findings.warnings.setdefault(identifier, Note(id=identifier, message=message))

    def progress(self, text: str) -> None:
        self.manners.progress(text and self._title + text)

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

    def _choose_workloads(self) -> list[Workload]:
        try:
            workloads = list(self.program.workloads())
        except UsageError as error:
            raise ProblemError(str(error)) from None
        if not workloads:
            raise ProblemError("The problem has no workload.")
        for workload in workloads:
            needed = self.program.input_bytes(workload)
            check_fits(needed, self.target.memory_bytes()[1], f"The tensors of workload {workload.id}")
        timed = self.options.extent == "whole"
        return [each.model_copy(update={"timed": each.timed and timed}) for each in workloads]

    def _conclude(self, workload: Workload, status: Status, reason: str) -> None:
        for record in (record for record in self.findings.workloads if record.id == workload.id):
            record.status, record.reason = status, reason

    def _limit_s(self, role: orders.Role) -> float:
        if role == "candidate":
            return self.options.timeout_s or orders.DEFAULT_TIMEOUT_S
        return 600.0 if role == "baseline" else self.options.reference_limit_s
