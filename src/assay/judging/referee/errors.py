"""Ways in which the referee's procedure ends early."""

from assay.judging.protocol.referee import Retry, Role
from assay.judging.protocol.worker import LanguageFailure
from assay.verdict import Evidence, Status

CONSTANT_OUTPUT = "A fixed answer passes on all inputs: the output is constant, or lost in rounding errors."


class WorkerFault(Exception):
    """A worker failed. Whose fault that is depends on its role."""

    def __init__(
        self,
        status: Status,
        reason: str,
        *,
        role: Role = "candidate",
        detail: str = "",
        evidence: Evidence | None = None,
        wanted_gpu: bool = False,
        language_failure: LanguageFailure | None = None,
        fatal: bool = False,
    ) -> None:
        super().__init__(reason)
        self.status = status
        self.role = role
        self.detail = detail
        self.evidence = evidence
        self.wanted_gpu = wanted_gpu
        self.language_failure = language_failure
        self.fatal = fatal
        """The worker can take no further request."""
        self.context = ""
        self.workload: str | None = None

    def __str__(self) -> str:
        return self.context + super().__str__()

    def add_context(self, prefix: str) -> None:
        """Says where it happened, before the reason."""
        self.context = prefix + self.context


class WorkerExited(WorkerFault):
    def __init__(self, role: Role) -> None:
        super().__init__(Status.RUNTIME_ERROR, "The process ended without an answer.", role=role, fatal=True)


class TooLongOnDevice(WorkerFault):
    """Found with the device to itself, so no co-tenant is to blame."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.TIMEOUT, reason, fatal=True)


class FatalProbe(Exception):
    """A probe's values killed the reference, so the attempt must start again without that probe."""

    def __init__(self, probe: str) -> None:
        super().__init__(probe)
        self.probe = probe


class RetryNeeded(BaseException):
    """Not an Exception, so that no check takes it for a failure of the problem's code."""

    def __init__(self, retry: Retry) -> None:
        super().__init__(retry.cause)
        self.retry = retry


class SkipCase(Exception):
    """The problem does not work on these inputs, or cannot tell right from wrong. The message says why."""


def is_candidates(error: BaseException) -> bool:
    return isinstance(error, WorkerFault) and error.role == "candidate"


def is_fatal(error: BaseException) -> bool:
    return isinstance(error, WorkerFault) and error.fatal
