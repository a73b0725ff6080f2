"""Feeds the queue to the scheduler, and records what comes back. One thread owns the order."""

import functools
import logging
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from pydantic import ValidationError

from assay.errors import AssayError, MachineError
from assay.judging.coordinator.verdicts import machine_failure_verdict
from assay.judging.job import Job
from assay.judging.scheduler import JobHandle, Scheduler
from assay.remote.protocol import Limits
from assay.service.bulletin import Bulletin
from assay.service.catalogue import without_paths
from assay.service.fairness import FairQueue, Turn
from assay.service.ledger import Entry, Ledger, Receipt
from assay.service.metrics import Metrics
from assay.verdict import Verdict

_LOG = logging.getLogger("assay")
_MOST_CRASHES = 5
_RETRY_S = 1.0


class Dispatcher:
    def __init__(self, ledger: Ledger, scheduler: Scheduler, limits: Limits) -> None:
        self.bulletin = Bulletin()
        self.metrics = Metrics(ledger)
        self.failure: AssayError | None = None
        """Why it has stopped by itself."""
        self._ledger = ledger
        self._scheduler = scheduler
        self._limits = limits
        self._order = FairQueue()
        self._handles: dict[str, JobHandle] = {}
        self._chores: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._entering = threading.Lock()  # a cancellation must not overtake its submission
        self._closed = threading.Event()
        ledger.requeue(crashed=True)
        for submission, client in ledger.unfinished():
            self._line_up(submission, client)
        self._thread = threading.Thread(target=self._serve, name="assay-dispatcher", daemon=True)
        self._thread.start()

    def enter(self, client: str, entries: Sequence[Entry], receipt: Receipt | None = None) -> list[str]:
        """They are on the disk when this returns."""
        with self._entering:
            ids, are_new = self._ledger.enter(client, entries, receipt)
            for submission, entry in zip(ids, entries, strict=True) if are_new else ():
                self.metrics.submissions.inc()
                if entry.verdict:
                    self.metrics.verdicts.labels(entry.verdict.status).inc()
                else:
                    self._line_up(submission, client)
        return ids

    def cancel(self, submission: str, client: str) -> None:
        """Does nothing to one that has ended."""
        with self._entering:
            if self._ledger.cancel(submission):
                self.metrics.cancellations.inc()
                self.bulletin.end(submission)
                self._chores.put(functools.partial(self._call_off, submission, client))

    def close(self) -> None:
        """What is unfinished waits in the database for the next start."""
        self._closed.set()
        self._chores.put(lambda: None)
        self._thread.join()
        self._scheduler.close()
        self._ledger.requeue(crashed=False)

    def _line_up(self, submission: str, client: str) -> None:
        self.bulletin.open(submission)
        self._chores.put(functools.partial(self._order.add, submission, client))

    def _serve(self) -> None:
        try:
            while not self._closed.is_set():
                self._chores.get()()
                while self._chores.empty() and (turn := self._order.take(self._scheduler.max_in_flight)):
                    self._hand_over(turn)
        except AssayError as error:
            self.failure = error
        except Exception as error:  # noqa: BLE001 - a server that judges nothing must not go on acknowledging
            _LOG.exception("The dispatcher failed.")
            self.failure = MachineError(f"The dispatcher failed with {type(error).__name__}.")

    def _hand_over(self, turn: Turn) -> None:
        submission = turn.submission
        job, started = self._ledger.job(submission), threading.Event()

        def progress(stage: str) -> None:
            if not started.is_set():
                started.set()
                self._chores.put(lambda: self._insist(lambda: self._ledger.start(submission)))
            self.bulletin.post(submission, stage)

        handle = self._handles[submission] = JobHandle(turn.client, turn.number, progress)
        future: Future[Verdict] = Future()
        if self._ledger.crashes(submission) < _MOST_CRASHES:
            future = self._scheduler.submit(job, handle=handle)
        else:  # it may be the cause, and would then hold up the queue for ever
            future.set_result(
                machine_failure_verdict(job, f"The server crashed {_MOST_CRASHES} times while on it.")
            )
        future.add_done_callback(lambda _: self._chores.put(lambda: self._finish(turn, job, future)))

    def _call_off(self, submission: str, client: str) -> None:
        self._order.withdraw(submission, client)
        if handle := self._handles.get(submission):
            handle.cancelled.set()

    def _finish(self, turn: Turn, job: Job, future: Future[Verdict]) -> None:
        submission = turn.submission
        was_served = not self._handles.pop(submission).cancelled.is_set()
        self._order.finish(turn, was_served=was_served)
        if not was_served:
            return
        verdict = self._storable(job, _outcome(job, future))
        if self._ledger.find(submission, None).problem is not None:
            verdict = _without_secrets(job, verdict)
        if self._insist(lambda: self._ledger.conclude(submission, verdict)):
            self.metrics.verdicts.labels(verdict.status).inc()
            self.metrics.seconds.observe(verdict.seconds.get("total", 0.0))
            self.bulletin.end(submission)

    def _storable(self, job: Job, verdict: Verdict) -> Verdict:
        """A stranger's problem has written most of it."""
        text = verdict.model_copy(update={"bisect": ""}).to_json().encode()  # it names the server's files
        if len(text) > self._limits.verdict_bytes:
            return machine_failure_verdict(
                job, f"The verdict is larger than {self._limits.verdict_bytes >> 20} MiB."
            )
        try:
            return Verdict.model_validate_json(text)
        except ValidationError:
            return machine_failure_verdict(job, "The verdict holds a figure that is not a finite number.")

    def _insist(self, write: Callable[[], bool | None]) -> bool | None:
        """A full disk holds the queue up, and loses nothing."""
        complaint = ""
        while True:
            try:
                return write()
            except MachineError as error:
                if complaint != (complaint := str(error)):
                    _LOG.error("%s Trying again every second.", complaint)
            if self._closed.wait(_RETRY_S):
                return None


def _outcome(job: Job, future: Future[Verdict]) -> Verdict:
    try:
        return future.result()
    except MachineError:
        raise  # the cluster is gone, and every other job would fail as well
    except AssayError as error:
        return machine_failure_verdict(job, str(error))
    except Exception as error:  # noqa: BLE001 - it must cost no other job its verdict
        _LOG.exception("The judge failed.")
        return machine_failure_verdict(job, f"The judge failed with {type(error).__name__}.")


def _without_secrets(job: Job, verdict: Verdict) -> Verdict:
    options = without_paths(job.options).as_in_verdict()
    return verdict.model_copy(update={"seed": None, "replay": "", "options": options})
