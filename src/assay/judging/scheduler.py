"""The interface of whatever takes jobs and gives verdicts: this machine, a Ray cluster or a server."""

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

from assay.context import Progress
from assay.judging.job import Job
from assay.verdict import Verdict


@dataclass(frozen=True)
class JobHandle:
    """What a submitter keeps of a job, to follow it and to cancel it."""

    client: str = ""
    """To share work, a job may overtake this client's others, and nobody else's."""
    priority: int = 0
    """Lower numbers go first."""
    progress: Progress = lambda _: None
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Stops the job wherever it is. Its future then raises CancelledError."""


class Scheduler(Protocol):
    target: str
    max_in_flight: int
    """With this many jobs unfinished, nothing waits for work. More would only take memory."""
    device_names: list[str]

    def submit(self, job: Job, *, handle: JobHandle | None = None) -> Future[Verdict]: ...

    def close(self) -> None:
        """Cancels what is unfinished."""
