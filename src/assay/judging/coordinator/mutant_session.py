"""The coordinator's part in an audit: sends the referee mutants, and new workers for those that end."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from assay.errors import MachineError, ProblemError
from assay.judging.coordinator.attempt import (
    EXIT_GRACE_S,
    Evaluation,
    RefereeAnswer,
    RefereeConnection,
    cause_of_death,
)
from assay.judging.coordinator.build_service import BuildService
from assay.judging.coordinator.executor import Executor, launch_worker
from assay.judging.coordinator.retry import RetryPolicy
from assay.judging.protocol import codec
from assay.judging.protocol.mutants import Failure, MutantRequest, MutantResult, SessionOpened
from assay.judging.protocol.referee import AttemptSpec, RefereeReport, Retry, RetryState
from assay.sandbox.channel import ChannelError

Value = TypeVar("Value")


class MutantSession:
    """For one problem. Raises ProblemError or MachineError where the trusted processes keep failing."""

    def __init__(self, spec: AttemptSpec, executor: Executor, builds: BuildService) -> None:
        """`builds` has those of the unmutated kernel, which the first worker loads."""
        self.worker_was_used = False
        """Whether an earlier mutant may have damaged the worker of the latest."""
        self._executor = executor
        self._first_builds = builds
        self._referee = RefereeConnection(spec, executor, builds.context)
        self._policy = RetryPolicy(for_audit=True)
        self._opened: SessionOpened | None = None
        self._needs_worker = False
        self._mutants_in_worker = 0

    def open(self) -> SessionOpened:
        return self._with_retries(self._ensure_open)

    def run(self, request: MutantRequest, builds: BuildService, *, fresh: bool) -> MutantResult:
        """`fresh` asks for a worker that has run no other mutant."""

        def attempt(retry: RetryState) -> MutantResult | Evaluation | Retry:
            if not isinstance(opened := self._ensure_open(retry), SessionOpened):
                return opened
            renew = self._needs_worker or (fresh and self._mutants_in_worker > 0)
            if not isinstance(answer := self._exchange(request, builds, renew=renew), MutantResult):
                return self._ended(answer)
            self._needs_worker = answer.needs_worker
            return self._after_ending_worker(answer) if answer.needs_worker else answer

        return self._with_retries(attempt)

    def close(self) -> None:
        """Gives the device's memory back. The next mutant opens the session again."""
        if self._opened is not None:
            self._ended(self._exchange(MutantRequest(), self._first_builds, renew=False))

    def _with_retries(self, attempt: Callable[[RetryState], Value | Evaluation | Retry]) -> Value:
        if isinstance(result := self._policy.run(attempt), Evaluation):
            raise (MachineError if result.outcome.machine_failed else ProblemError)(result.outcome.reason)
        return result

    def _ensure_open(self, retry: RetryState) -> SessionOpened | Evaluation | Retry:
        if self._opened is None:
            self._referee.open(retry)
            if not isinstance(answer := self._referee.await_answer(self._first_builds), SessionOpened):
                return self._ended(answer)
            self._opened, self._needs_worker, self._mutants_in_worker = answer, answer.needs_worker, 0
        return self._opened

    def _exchange(self, request: MutantRequest, builds: BuildService, *, renew: bool) -> RefereeAnswer:
        executor, descriptors = self._executor, []
        assert executor.referee
        if renew:
            (last := executor.workers["candidate"]).end()
            worker = launch_worker(builds.context.cache_dir, executor.gpu, last.view)
            executor.workers["candidate"] = worker
            assert worker.referee_channel
            request = request.model_copy(update={"new_worker": worker.process.group})
            descriptors, self._mutants_in_worker = [worker.referee_channel.fileno()], 0
        self.worker_was_used = self._mutants_in_worker > 0
        self._mutants_in_worker += 1
        with suppress(ChannelError):  # its end shows when it should answer
            codec.send(executor.referee.channel, request, descriptors)
        executor.workers["candidate"].close_referee_channel()
        return self._referee.await_answer(builds)

    def _after_ending_worker(self, result: MutantResult) -> MutantResult:
        """It is ended at once, since a kernel of its may still be running."""
        process = self._executor.workers["candidate"].process
        exit_info = process.end(grace_s=EXIT_GRACE_S if result.worker_died else 0)
        if not result.worker_died:
            return result
        status, reason = cause_of_death(exit_info)
        failure = Failure(status=status, reason=reason, worker_died=True)
        if result.fatal_case is None:
            return result.model_copy(update={"load_failure": failure})
        return result.model_copy(update={"failures": {**result.failures, result.fatal_case: failure}})

    def _ended(self, report: RefereeAnswer) -> Evaluation | Retry:
        assert isinstance(report, RefereeReport)
        self._opened, result = None, self._referee.interpret(report)
        self._referee.close(report)
        return result
