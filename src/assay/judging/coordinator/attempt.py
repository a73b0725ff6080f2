"""One attempt, from the coordinator: instructs the referee, serves builds, and learns how processes ended."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from typing_extensions import Self

from assay.building.request import BuildReport
from assay.context import RunContext
from assay.judging.coordinator.build_service import BuildService, Prebuilt
from assay.judging.coordinator.executor import Executor, Launched, device_environment
from assay.judging.protocol import codec
from assay.judging.protocol.mutants import MutantResult, SessionOpened
from assay.judging.protocol.referee import (
    MESSAGE,
    AttemptSpec,
    AwaitBuilds,
    BuildTime,
    Exclusive,
    Finished,
    Observations,
    RefereeReport,
    RefereeRequest,
    Retry,
    RetryState,
    StageUpdate,
    WorkerDied,
)
from assay.sandbox.channel import ChannelError, wait_for_any
from assay.sandbox.policy import Policy
from assay.sandbox.process_control import ProcessGroup
from assay.sandbox.supervisor import ExitInfo
from assay.text import encodable
from assay.verdict import Note, Status

EXIT_GRACE_S = 2.0
POLL_S = 0.2
_SILENCE_MARGIN_S = 5.0
_MESSAGE_S = 30.0  # an untrusted problem may have taken the referee over
_TWO_STREAMS = {"CUDA_DEVICE_MAX_CONNECTIONS": "2"}  # all that a referee needs, so its context starts sooner

RefereeAnswer = RefereeReport | SessionOpened | MutantResult


@dataclass(frozen=True)
class Evaluation:
    """All that is known about a candidate, before it is worded as a verdict."""

    outcome: Finished
    observations: Observations = field(default_factory=Observations)
    layers: tuple[str, ...] = ()
    log: str = ""
    builds: tuple[BuildReport, ...] = ()
    made: Prebuilt = field(default_factory=dict)
    build_seconds: float = 0.0
    attempts: int = 1

    @classmethod
    def unjudgeable(cls, reason: str, detail: str = "", *, machine_failed: bool = False) -> Self:
        return cls(
            Finished(status=Status.UNJUDGEABLE, reason=reason, detail=detail, machine_failed=machine_failed)
        )

    def concluding(self, **changes: Any) -> Self:
        return replace(self, outcome=self.outcome.model_copy(update=changes))

    def observing(self, **changes: Any) -> Self:
        return replace(self, observations=self.observations.model_copy(update=changes))

    def warning(self, identifier: str, message: str) -> Self:
        return self.observing(warnings=(*self.observations.warnings, Note(id=identifier, message=message)))


class RefereeConnection:
    def __init__(self, spec: AttemptSpec, executor: Executor, context: RunContext) -> None:
        self._spec = spec
        self._executor = executor
        self._context = context

    def attempt(self, retry: RetryState, builds: BuildService) -> Evaluation | Retry:
        report = None
        try:
            self.open(retry, builds)
            candidate = self._executor.workers["candidate"]
            answer = self.await_answer(builds)
            assert isinstance(answer, RefereeReport)
            result, report = self.interpret(answer), answer
        finally:
            builds.link.is_timed = False
            self.close(report)
        if isinstance(result, Retry):
            return result
        return replace(result, layers=candidate.process.layers, log=candidate.end().log)

    def open(self, retry: RetryState, builds: BuildService | None = None) -> None:
        executor = self._executor
        referee = self._referee = executor.ensure_started(self._spec, self._context)
        new = {role: worker for role, worker in executor.workers.items() if worker.referee_channel}
        referee.process.wait_until_started()
        descriptors = [each.referee_channel.fileno() for each in new.values() if each.referee_channel]
        inherited = {}
        if self._spec.untrusted_owner is None:  # the environment may hold tokens and keys
            inherited = {name: value for name, value in os.environ.items() if _is_inherited(name, value)}
        else:
            descriptors += [each.process.signal_proxy.fileno() for each in new.values()]
        request = RefereeRequest(
            spec=self._spec,
            retry=retry,
            new_workers={role: worker.process.group for role, worker in new.items()},
            environment={**inherited, **device_environment(executor.gpu), **_TWO_STREAMS},
            host_heap_bytes=Policy().memory_bytes,
            is_reused=executor.is_reused,
            has_failed_build=bool(builds and builds.has_failure),
            has_failed_dry_run=bool(builds and builds.link.has_compile_error and not retry.compiles),
        )
        with suppress(ChannelError):  # its end shows when it should answer
            codec.send(referee.channel, request, descriptors, deadline=time.monotonic() + _MESSAGE_S)
        for worker in new.values():
            worker.close_referee_channel()

    def close(self, report: RefereeReport | None) -> None:
        self._executor.recycle(self._spec, report.reuse if report else "never", self._context)

    def await_answer(self, builds: BuildService) -> RefereeAnswer:
        """Serves the workers' builds meanwhile."""
        referee = self._referee
        workers = [self._executor.workers[role].channel for role in self._spec.roles]
        builds.watch(self._executor.workers["candidate"])
        limit_s = self._spec.options.reference_limit_s
        deadline = time.monotonic() + limit_s + _SILENCE_MARGIN_S
        while time.monotonic() < deadline:
            self._context.check_cancelled()
            ready = wait_for_any([referee.channel, *workers], time.monotonic() + POLL_S)
            built_s = builds.seconds
            builds.count_jit_time()
            for worker in (channel for channel in ready if channel is not referee.channel):
                if not builds.serve(worker):
                    workers.remove(worker)
            deadline += builds.seconds - built_s
            if referee.channel in ready:
                if answer := self._receive(builds):
                    return answer
                deadline = time.monotonic() + limit_s + _SILENCE_MARGIN_S
        ProcessGroup(referee.process.group).signal(signal.SIGUSR1)  # it prints where it is
        reason = f"The problem's code was still running after {limit_s:.3g} s."
        return _referee_lost(reason, referee.process.end(grace_s=POLL_S).log)

    def interpret(self, report: RefereeReport) -> Evaluation | Retry:
        match outcome := report.outcome:
            case Retry():
                return outcome
            case Finished():
                return Evaluation(outcome, report.observations)
            case WorkerDied():
                return _after_death(self._executor.workers[outcome.role], outcome, report.observations)

    def _receive(self, builds: BuildService) -> RefereeAnswer | None:
        channel, deadline = self._referee.channel, time.monotonic() + _MESSAGE_S
        try:
            message = codec.receive(channel, MESSAGE, deadline=deadline)
            if isinstance(message, Exclusive):
                builds.link.is_timed = message.wanted
            if isinstance(message, Exclusive | AwaitBuilds):
                answer = BuildTime(seconds=builds.seconds, is_building=builds.is_in_jit)
                codec.send(channel, answer, deadline=deadline)
            elif not isinstance(message, StageUpdate):
                return message
            elif message.text:
                self._context.progress(message.text)
        except ChannelError:
            exit_info = self._referee.process.end(grace_s=EXIT_GRACE_S)
            reason = f"The referee failed while running the problem's code. {cause_of_death(exit_info)[1]}"
            return _referee_lost(reason, exit_info.log, killed=exit_info.exit_code == -signal.SIGKILL)
        return None


def cause_of_death(exit_info: ExitInfo) -> tuple[Status, str]:
    if exit_info.exceeded == "memory":
        return Status.OUT_OF_MEMORY, "It used more memory than its limit."
    if exit_info.exceeded:
        return Status.RULE_VIOLATION, f"It passed its limit on {exit_info.exceeded}."
    code = exit_info.exit_code
    if code is None:
        return Status.RULE_VIOLATION, "It closed its connection to the judge."
    if code >= 0:
        return Status.RUNTIME_ERROR, f"The process exited with status {code} before it had answered."
    status = Status.MEMORY_FAULT if -code in (signal.SIGSEGV, signal.SIGBUS) else Status.RUNTIME_ERROR
    return status, f"The process was ended by signal {-code} ({signal.strsignal(-code)})."


def _after_death(worker: Launched, died: WorkerDied, observations: Observations) -> Evaluation | Retry:
    exit_info = worker.process.end(grace_s=EXIT_GRACE_S)
    status, cause = cause_of_death(exit_info)
    killed = exit_info.exit_code == -signal.SIGKILL  # as the kernel does when the host runs out of memory
    if died.role != "candidate":
        outcome = Finished(
            status=Status.UNJUDGEABLE,
            reason=died.context + cause,
            detail=exit_info.log,
            suspect="out_of_memory" if status is Status.OUT_OF_MEMORY else "disturbance",
            machine_failed=killed,
        )
        return Evaluation(outcome, observations)
    if killed and died.had_co_tenants:
        return Retry(cause="contended")
    workloads = tuple(
        each.model_copy(update={"status": status, "reason": cause}) if each.id == died.workload else each
        for each in observations.workloads
    )
    return Evaluation(Finished(status=status, reason=died.context + cause), observations).observing(
        workloads=workloads
    )


def _referee_lost(reason: str, log: str, *, killed: bool = False) -> RefereeReport:
    outcome = Finished(
        status=Status.UNJUDGEABLE, reason=reason, detail=log, suspect="disturbance", machine_failed=killed
    )
    return RefereeReport(outcome=outcome)


def _is_inherited(name: str, value: str) -> bool:
    return name != "TMPDIR" and encodable(name + value) == name + value
