"""What the steps of one attempt share."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from assay.errors import ProblemError, UsageError
from assay.formats import load_program
from assay.formats.program import LoadContext, Program
from assay.formats.upstream import UpstreamRules
from assay.judging.options import Procedure
from assay.judging.protocol.referee import AttemptSpec, RefereeRequest, RetryState
from assay.judging.protocol.seeds import derive
from assay.judging.protocol.worker import ModelInit
from assay.judging.referee.call_runner import CallRunner
from assay.judging.referee.device_sharing import DeviceSharing
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.findings import Findings, StageTimer, WorkloadRecord
from assay.judging.referee.reference.cache import ReferenceCache
from assay.judging.referee.session import RefereeSession, Workers
from assay.memory.oversize import check_fits
from assay.problem import Workload
from assay.roof.peaks import Peaks
from assay.targets.target import Target
from assay.timing.stopping import MANY_WORKLOADS
from assay.verdict import Status


@dataclass(frozen=True)
class EvalContext:
    spec: AttemptSpec
    retry: RetryState
    program: Program
    upstream: UpstreamRules
    workloads: Sequence[Workload]
    target: Target
    peaks: Peaks
    workers: Workers
    sharing: DeviceSharing
    cache: ReferenceCache
    runners: set[CallRunner]
    findings: Findings
    stages: StageTimer
    candidate_hash: str
    threads: int
    """Torch's own count, before any step has lowered it."""

    @property
    def has_many_workloads(self) -> bool:
        """Then they share the probes, and each gets fewer calls."""
        return len(self.workloads) >= MANY_WORKLOADS

    def seed(self, *purpose: str | int) -> int:
        return derive(self.spec.secret, *purpose)

    def model_init(self, workload: Workload) -> ModelInit:
        return self.spec.model_init.model_copy(update={"constants": self.program.model_constants(workload)})

    def for_candidate(self, init: ModelInit) -> ModelInit:
        """Its counterpart of an instance of the reference."""
        return init.model_copy(update={"loads": init}) if self.findings.loads_weights else init

    def construct_models(self, init: ModelInit, *, anew: bool = False) -> None:
        """Unless `anew`, a worker keeps an instance that was made in the same way."""
        for worker, own in (
            (self.workers.reference, init),
            (self.workers.candidate, self.for_candidate(init)),
        ):
            (worker.construct if anew else worker.use_model)(own)

    def note_constants(self) -> None:
        """Of the present instances, whose constants have not been moved."""
        for worker in (self.workers.reference, self.workers.candidate):
            worker.constants = worker.await_model().constants

    @contextmanager
    def workload_scope(self, workload: Workload) -> Iterator[None]:
        """Records how the workload ends, and names it in what is said about it."""
        several = len({each.id for each in self.workloads} - {"backward"}) > 1
        prefix = self.stages.prefix = f"Workload {workload.id}: " if several else ""
        self.workers.candidate.time.start_workload()
        try:
            yield
        except WorkerFault as fault:
            if fault.role == "candidate":
                fault.workload = workload.id
                self.findings.conclude(workload.id, fault.status, str(fault))
            if self.findings.candidate_has_run or fault.role != "candidate":
                fault.add_context(prefix)
            raise
        except ProblemError as error:
            raise ProblemError(f"{prefix}{error}") from None
        self.findings.conclude(workload.id, Status.ACCEPTED)

    def await_failed_load(self) -> None:
        """For a candidate that will probably not load, so that nothing is spent on checking the problem."""
        first = self.workloads[0]
        with self.workload_scope(first), self.stages.stage("load", "Loading the candidate"):
            self.workers.reference.await_model()  # the problem's own faults would show in the candidate too
            self.findings.workloads.append(WorkloadRecord(first.id, ()))
            self.findings.passes_source_rules = False
            self.workers.candidate.await_model()
        self.findings.workloads.clear()
        self.findings.passes_source_rules = None

    def await_candidate(self, workload: Workload) -> None:
        if not self.findings.candidate_has_run:
            self.findings.passes_source_rules = False  # until its calls on the default inputs have passed
            self.workers.candidate.await_model()
            self.findings.candidate_has_run = True
        if (init := self.model_init(workload)).constants:
            self.construct_models(init)
            self.workers.baseline.use_model(init)
            self.note_constants()

    def reserve_memory(self, tensor_bytes: int, other_bytes: int = 0) -> None:
        """It may wait for co-tenants. No worker's last outputs may be used afterwards."""
        self.sharing.reserve_memory(tensor_bytes, other_bytes, self.workers)

    def release_memory(self) -> None:
        """Between workloads."""
        self.sharing.release_memory(self.workers)

    def give_up_if_too_slow(self, calls_s: Sequence[float], calls: int) -> None:
        """It would only hold the device until its limit."""
        limit = self.workers.candidate.time
        if limit.would_be_passed(calls_s, calls):
            self.findings.passes_source_rules = None
            reason = (
                f"A call takes {min(calls_s):.3g} s, so the {calls} calls of a verdict would pass "
                f"its limit of {limit.limit_s:.3g} s."
            )
            raise WorkerFault(Status.TIMEOUT, reason)


def open_context(
    request: RefereeRequest,
    session: RefereeSession,
    sharing: DeviceSharing,
    findings: Findings,
    stages: StageTimer,
) -> EvalContext:
    """Takes a share of the device, and runs the problem's file while the workers load theirs."""
    spec, target, threads = request.spec, session.target, torch.get_num_threads()
    sharing.enter(request.retry)
    if session.is_new and not session.lease.has_other_holders() and (others := target.other_users()):
        message = f"Other processes hold the GPU ({others}). Their kernels would add to the times."
        findings.warn("gpu-shared", message)
    workers = Workers(session, request, sharing)
    for role in spec.roles:
        workers.load(role, spec.load_request(role))
    target.start()
    findings.machine = target.describe()
    program = load_program(spec.problem, LoadContext(spec.options.target, spec.is_strict))
    upstream = program.upstream_rules()
    findings.loads_weights = spec.loads_weights and spec.candidate is not None
    is_timed = spec.procedure in (Procedure.VERDICT, Procedure.TIMING)
    findings.planned = _workloads(program, target, timed=is_timed)
    for note in upstream.remarks(spec.candidate, findings.machine) if spec.candidate else ():
        findings.warn(note.id, note.message)
    judged = spec.candidate or spec.problem.source
    return EvalContext(
        spec=spec,
        retry=request.retry,
        program=program,
        upstream=upstream,
        workloads=findings.planned,
        target=target,
        peaks=session.peaks,
        workers=workers,
        sharing=sharing,
        cache=session.cache,
        runners=session.runners,
        findings=findings,
        stages=stages,
        candidate_hash=hashlib.sha256(judged.model_dump_json(exclude={"name"}).encode()).hexdigest(),
        threads=threads,
    )


def _workloads(program: Program, target: Target, *, timed: bool) -> list[Workload]:
    try:
        workloads = list(program.workloads())
    except UsageError as error:
        raise ProblemError(str(error)) from None
    if not workloads:
        raise ProblemError("The problem has no workload.")
    for workload in workloads:
        needed = program.input_bytes(workload)
        check_fits(needed, target.memory_bytes()[1], f"The tensors of workload {workload.id}")
    return [each.model_copy(update={"timed": each.timed and timed}) for each in workloads]
