"""Feeds the queue to the scheduler, and records what comes back. One thread does both."""

import functools
import logging
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress

from pydantic import ValidationError

from assay.errors import AssayError, MachineError
from assay.judging.coordinator.verdicts import machine_failure_verdict
from assay.judging.job import Job
from assay.judging.scheduler import JobHandle, Scheduler
from assay.remote.protocol import Limits
from assay.service import disclosure
from assay.service.database import DamagedDatabase, DamagedRecord
from assay.service.fairness import Dispatch, FairQueue
from assay.service.keys import ADMINISTRATORS
from assay.service.metrics import Metrics
from assay.service.progress import ProgressBroker
from assay.service.submissions import IdempotencyRecord, NewSubmission, SubmissionStore
from assay.verdict import MACHINE_FAILURE, Status, Verdict

_LOG = logging.getLogger("assay")
_MOST_CRASHES = 5
_RETRY_S = 1.0


class Dispatcher:
    def __init__(self, submissions: SubmissionStore, scheduler: Scheduler, limits: Limits) -> None:
        self.progress = ProgressBroker()
        self.metrics = Metrics(submissions)
        self.failure: AssayError | None = None
        """Why it has stopped by itself."""
        self._submissions = submissions
        self._scheduler = scheduler
        self._limits = limits
        self._fair_queue = FairQueue()
        self._handles: dict[str, JobHandle] = {}
        self._tasks: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._submit_lock = threading.Lock()  # a cancellation must not overtake its submission
        self._closed = threading.Event()
        submissions.requeue(crashed=True)
        for submission, client in submissions.unfinished():
            self._enqueue(submission, client)
        self._thread = threading.Thread(target=self._run, name="assay-dispatcher", daemon=True)
        self._thread.start()

    def submit(
        self, client: str, batch: Sequence[NewSubmission], idempotency: IdempotencyRecord | None = None
    ) -> list[str]:
        """They are on the disk when this returns."""
        with self._submit_lock:
            ids, are_new = self._submissions.add(client, batch, idempotency)
            if are_new:
                self._take_in(ids, batch, client)
        return ids

    def submit_again(self, batch: Sequence[NewSubmission]) -> list[str]:
        """All that is judged again takes the turns of one client."""
        with self._submit_lock:
            ids = self._submissions.add_rejudgings(batch)
            self._take_in(ids, batch, ADMINISTRATORS)
        return ids

    def cancel(self, submission: str) -> None:
        """Does nothing to one that has ended."""
        with self._submit_lock:
            if self._submissions.cancel(submission):
                self.metrics.cancellations.inc()
                self.progress.end(submission)
                self._tasks.put(functools.partial(self._withdraw, submission))

    def close(self) -> None:
        """What is unfinished waits in the database for the next start."""
        self._closed.set()
        self._tasks.put(lambda: None)
        self._thread.join()
        self._scheduler.close()
        with suppress(MachineError):  # the next start does it too, and only counts a crash
            self._submissions.requeue(crashed=False)

    def _take_in(self, ids: Sequence[str], batch: Sequence[NewSubmission], client: str) -> None:
        for submission, new in zip(ids, batch, strict=True):
            self.metrics.submissions.inc()
            if new.verdict:
                self.metrics.verdicts.labels(new.verdict.status).inc()
            else:
                self._enqueue(submission, client)

    def _enqueue(self, submission: str, client: str) -> None:
        self.progress.open(submission)
        self._tasks.put(functools.partial(self._fair_queue.add, submission, client))

    def _run(self) -> None:
        try:
            while not self._closed.is_set():
                self._tasks.get()()
                while self._tasks.empty() and (
                    dispatch := self._fair_queue.take(self._scheduler.max_in_flight)
                ):
                    self._dispatch(dispatch)
        except AssayError as error:
            self.failure = error
        except Exception as error:  # noqa: BLE001 - a server that judges nothing must not go on acknowledging
            _LOG.exception("The dispatcher failed.")
            self.failure = MachineError(f"The dispatcher failed with {type(error).__name__}.")

    def _dispatch(self, dispatch: Dispatch) -> None:
        submission, started = dispatch.submission, threading.Event()
        try:
            job = self._submissions.job(submission)
        except DamagedRecord as error:  # it would stop the queue again after each start
            self._fair_queue.finish(dispatch, was_served=True)
            self._record(submission, _verdict_without_job(str(error), self._scheduler.target))
            return

        def progress(stage: str) -> None:
            if not started.is_set():
                started.set()
                self._tasks.put(lambda: self._retry_write(lambda: self._submissions.start(submission)))
            self.progress.publish(submission, stage)

        handle = self._handles[submission] = JobHandle(dispatch.client, dispatch.round, progress)
        future: Future[Verdict] = Future()
        if self._submissions.crashes(submission) < _MOST_CRASHES:
            future = self._scheduler.submit(job, handle=handle)
        else:  # it may be the cause, and would then hold up the queue for ever
            future.set_result(
                machine_failure_verdict(job, f"The server crashed {_MOST_CRASHES} times while judging it.")
            )
        future.add_done_callback(lambda _: self._tasks.put(lambda: self._finish(dispatch, job, future)))

    def _withdraw(self, submission: str) -> None:
        self._fair_queue.withdraw(submission)
        if handle := self._handles.get(submission):
            handle.cancelled.set()

    def _finish(self, dispatch: Dispatch, job: Job, future: Future[Verdict]) -> None:
        submission = dispatch.submission
        was_served = not self._handles.pop(submission).cancelled.is_set()
        self._fair_queue.finish(dispatch, was_served=was_served)
        if not was_served:
            return
        verdict = self._storable(job, _outcome(job, future))
        if self._submissions.is_for_listed_problem(submission):
            verdict = disclosure.for_entrant(job, verdict)
        self._record(submission, verdict)

    def _record(self, submission: str, verdict: Verdict) -> None:
        if self._retry_write(lambda: self._submissions.record_verdict(submission, verdict)):
            self.metrics.verdicts.labels(verdict.status).inc()
            self.metrics.seconds.observe(verdict.seconds.get("total", 0.0))
            self.progress.end(submission)

    def _storable(self, job: Job, verdict: Verdict) -> Verdict:
        """Checks the verdict, since the code of an untrusted problem may have written most of it."""
        text = verdict.model_copy(update={"bisect": ""}).to_json().encode()  # it names the server's files
        if len(text) > self._limits.verdict_bytes:
            return machine_failure_verdict(
                job, f"The verdict is larger than {self._limits.verdict_bytes >> 20} MiB."
            )
        try:
            return Verdict.model_validate_json(text)
        except ValidationError:
            return machine_failure_verdict(job, "The verdict holds a figure that is not a finite number.")

    def _retry_write(self, write: Callable[[], bool | None]) -> bool | None:
        """A full disk holds the queue up, and loses nothing."""
        last_error = ""
        while True:
            try:
                return write()
            except DamagedDatabase:
                raise
            except MachineError as error:
                if last_error != (last_error := str(error)):
                    _LOG.error("%s Trying again every second.", last_error)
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


def _verdict_without_job(reason: str, target: str) -> Verdict:
    return Verdict(
        status=Status.UNJUDGEABLE,
        reason=reason,
        target=target,
        rules="strict",
        seed=None,
        hashes={},
        warnings=(MACHINE_FAILURE,),
    )
