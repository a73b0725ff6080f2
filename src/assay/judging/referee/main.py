"""The referee's process: takes one request after another, and reports how each attempt ended."""

import faulthandler
import signal
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch

from assay.errors import MachineError, ProblemError
from assay.judging.options import Procedure
from assay.judging.protocol import codec
from assay.judging.protocol.referee import (
    REFEREE_REQUEST,
    Finished,
    Outcome,
    RefereeReport,
    RefereeRequest,
    Retry,
    Reuse,
    WorkerDied,
)
from assay.judging.referee.context import EvalContext, open_context
from assay.judging.referee.coordinator_link import CoordinatorLink
from assay.judging.referee.device_sharing import DeviceSharing
from assay.judging.referee.errors import FatalProbe, RetryNeeded, TooLongOnDevice, WorkerExited, WorkerFault
from assay.judging.referee.findings import Findings, StageTimer
from assay.judging.referee.procedures import mutants, problem_only, single_call, strict, upstream
from assay.judging.referee.session import RefereeSession
from assay.judging.referee.steps import failing_call
from assay.judging.runtime import exceptions
from assay.sandbox.channel import Channel, PeerGone
from assay.targets.lease import Lease
from assay.timing.timer import GpuStaysBusy
from assay.verdict import Status

# Each returns if the candidate is accepted, and raises otherwise.
_BY_RULES = {"strict": strict.judge, "source": upstream.judge}
_BY_PROCEDURE: dict[Procedure, Callable[[EvalContext], None]] = {
    Procedure.TIMING: strict.time_again,
    Procedure.SINGLE_CALL: single_call.check,
    Procedure.SHOW_VALUES: single_call.show_values,
    Procedure.MUTANTS: mutants.serve,
    Procedure.VALIDATION: problem_only.check,
}

_CONTENDED = Retry(cause="contended")
_HANG_SHARE = 0.5
_SCARCE_MEMORY = 0.05
_QUIET_S = 3.0, 60.0


def serve(coordinator_descriptor: int, lease_descriptor: int) -> None:
    faulthandler.register(signal.SIGUSR1)
    coordinator = Channel(coordinator_descriptor)
    session = None
    with suppress(PeerGone):
        while True:
            frame = coordinator.receive(limit=codec.JOB_MESSAGE_BYTES)
            request = codec.parse(frame, REFEREE_REQUEST)
            session = session or RefereeSession(request, Lease(lease_descriptor))
            session.begin(request, frame.descriptors)
            codec.send(coordinator, _RefereeAttempt(request, session, CoordinatorLink(coordinator)).run())


class _RefereeAttempt:
    def __init__(self, request: RefereeRequest, session: RefereeSession, link: CoordinatorLink) -> None:
        self._request = request
        self._session = session
        self._findings = Findings()
        self._sharing = DeviceSharing(link, session.lease, session.target, session.running)
        self._stages = StageTimer(link.progress, self._sharing.clock)

    def run(self) -> RefereeReport:
        outcome = self._outcome()
        reuse: Reuse = "never"
        if not _trusted_processes_are_sound(outcome):
            self._findings.passes_source_rules = None
        elif self._request.is_reused:
            with self._stages.stage("rest"), suppress(RuntimeError, MachineError):  # then others take over
                reuse = self._session.reset()
        seconds = {**self._stages.seconds, "waiting": self._sharing.waited_s}
        return RefereeReport(outcome=outcome, observations=self._findings.observations(seconds), reuse=reuse)

    def _outcome(self) -> Outcome:
        try:
            self._follow_procedure()
        except WorkerFault as fault:
            return self._worker_failed(fault)
        except FatalProbe as fatal:
            return Retry(cause="fatal_probe", probe=fatal.probe)
        except RetryNeeded as needed:
            return needed.retry
        except GpuStaysBusy:
            return self._find_who_keeps_the_gpu_busy()
        except ProblemError as error:
            return Finished(status=Status.UNJUDGEABLE, reason=str(error))
        except MachineError as error:
            return Finished(
                status=Status.UNJUDGEABLE, reason=str(error), suspect="disturbance", machine_failed=True
            )
        except (Exception, SystemExit) as error:  # noqa: BLE001 - the problem's code may raise anything
            return self._problem_failed(error)
        return Finished(status=Status.ACCEPTED)

    def _follow_procedure(self) -> None:
        spec, findings = self._request.spec, self._findings
        with self._stages.stage("start", "Reading the problem"):
            context = open_context(self._request, self._session, self._sharing, findings, self._stages)
        if self._request.has_failed_build and spec.procedure is Procedure.VERDICT:
            context.await_failed_load()
        if self._request.has_failed_dry_run and spec.procedure is Procedure.VERDICT and spec.candidate:
            failing_call.confirm(context)
        _BY_PROCEDURE.get(spec.procedure, _BY_RULES[spec.options.rules])(context)
        if timed := [record.figures for record in findings.workloads if record.timing]:
            findings.figures = context.upstream.summary(timed)

    def _worker_failed(self, fault: WorkerFault) -> Outcome:
        is_contended = self._sharing.is_contended()
        if self._may_lack_shared_memory(fault):
            return self._sharing.retry_for_memory()
        if fault.role != "candidate":
            fault.add_context(f"The {fault.role} fails. ")
        elif is_contended and fault.status is Status.TIMEOUT and not isinstance(fault, TooLongOnDevice):
            limit = self._session.handles["candidate"].time
            if limit.longest_turn_s < _HANG_SHARE * limit.limit_s:  # one turn that takes it all is a hang
                return _CONTENDED
        if isinstance(fault, WorkerExited):
            return WorkerDied(
                role=fault.role, context=fault.context, workload=fault.workload, had_co_tenants=is_contended
            )
        if fault.role != "candidate":
            retry = self._retry_in_new_processes() if fault.status is Status.RUNTIME_ERROR else None
            return retry or Finished(
                status=Status.UNJUDGEABLE,
                reason=str(fault),
                detail=fault.detail,
                suspect="out_of_memory" if fault.status is Status.OUT_OF_MEMORY else "disturbance",
            )
        return Finished(
            status=fault.status,
            reason=str(fault),
            detail=fault.detail,
            evidence=fault.evidence,
            wanted_gpu=fault.wanted_gpu,
            language_failure=fault.language_failure,
        )

    def _may_lack_shared_memory(self, fault: WorkerFault) -> bool:
        if fault.status in (Status.COMPILE_ERROR, Status.TIMEOUT) or not self._shares_device_memory():
            return False
        # A library, or a kernel's own allocation, fails in many ways for lack of memory.
        free, total = self._session.target.memory_bytes()
        return fault.status is Status.OUT_OF_MEMORY or free < _SCARCE_MEMORY * total

    def _shares_device_memory(self) -> bool:
        """On the CPU each process has its own limit."""
        return self._session.target.device.type != "cpu" and self._sharing.is_contended()

    def _problem_failed(self, error: BaseException) -> Outcome:
        reason, detail = exceptions.explain(error, Path(tempfile.gettempdir()))
        if isinstance(error, MemoryError | torch.OutOfMemoryError):
            if self._shares_device_memory():
                return self._sharing.retry_for_memory()
            reason = f"The problem does not fit in memory. {reason}"
            return Finished(status=Status.UNJUDGEABLE, reason=reason, suspect="out_of_memory")
        return self._retry_in_new_processes() or Finished(
            status=Status.UNJUDGEABLE,
            reason=f"The problem fails. {reason}",
            detail=detail,
            suspect="disturbance" if self._findings.candidate_has_run else None,
        )

    def _retry_in_new_processes(self) -> Retry | None:
        """Some things can be done only once in a process, such as registering an operator."""
        is_final = self._session.is_new or self._request.retry.has_new_processes
        return None if is_final or self._findings.candidate_has_run else Retry(cause="used_processes")

    def _find_who_keeps_the_gpu_busy(self) -> Outcome:
        from assay.timing.device_timer import DeviceTimer

        if self._sharing.is_contended():
            return _CONTENDED
        handles, busy_at = self._session.handles, self._request.retry.gpu_busy_at
        timer = DeviceTimer(self._session.target, handles["reference"])
        heartbeat = self._sharing.link.heartbeat
        # Another program may only have paused. If it has been busy twice, it is back within that period.
        least_s, most_s = _QUIET_S
        quiet_s = least_s if busy_at is None else min(least_s + 1.5 * (time.monotonic() - busy_at), most_s)
        suspects = [handles[role] for role in ("baseline", "candidate") if role in handles]
        causes = (
            each
            for each in suspects
            if not each.is_trusted and timer.is_quiet_after_killing(each.control, heartbeat)
        )
        if (cause := next(causes, None)) is None or not timer.stays_quiet_for(quiet_s, heartbeat):
            return Retry(cause="gpu_is_shared")
        if busy_at is None:
            return Retry(cause="gpu_was_busy")
        reason = "It leaves a kernel running on the GPU between calls."
        if cause.role == "baseline":
            return Finished(status=Status.UNJUDGEABLE, reason=f"The baseline fails. {reason}")
        return Finished(status=Status.RULE_VIOLATION, reason=reason)


def _trusted_processes_are_sound(outcome: Outcome) -> bool:
    match outcome:
        case Finished():
            return outcome.status is not Status.UNJUDGEABLE
        case WorkerDied():
            return outcome.role == "candidate"
        case Retry():
            return outcome.cause in (
                "needs_slots",
                "lacks_memory",
                "contended",
                "compiles",
                "waited_for_another",
            )
