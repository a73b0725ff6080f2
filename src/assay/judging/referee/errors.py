"""Ways in which the referee's procedure ends early."""

from assay.judging.protocol.orders import VANISHED, Role
from assay.verdict import Evidence, Status


class WorkerFault(Exception):
    """A worker failed. Whose fault that is depends on its role."""

    def __init__(
        self,
        role: Role,
        status: Status,
        reason: str,
        *,
        detail: str = "",
        evidence: Evidence | None = None,
        wanted_gpu: bool = False,
        fatal: bool = False,
    ) -> None:
        super().__init__(reason)
        self.role = role
        self.status = status
        self.detail = detail
        self.evidence = evidence
        self.wanted_gpu = wanted_gpu
        self.fatal = fatal
        """The worker can take no further request."""


class WorkerVanished(WorkerFault):
    def __init__(self, role: Role) -> None:
        super().__init__(role, Status.RUNTIME_ERROR, VANISHED, fatal=True)


class FatalProbe(Exception):
    """A probe's values killed the reference, so the attempt must start again without that probe."""

    def __init__(self, probe: str) -> None:
        super().__init__(probe)
        self.probe = probe


class StartAgain(BaseException):
    """Not an Exception, so that no check takes it for a failure of the problem's code."""


class NeedsRoom(StartAgain):
    def __init__(self, slots: int) -> None:
        super().__init__(slots)
        self.slots = slots


class Crowded(StartAgain):
    """Another verdict on the device may be the cause of some trouble."""


class NoFairTest(Exception):
    """The problem does not work on these inputs, or cannot tell right from wrong. A message says why."""
