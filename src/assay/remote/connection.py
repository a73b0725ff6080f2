"""A scheduler that sends jobs to a server, and retries while that is overloaded or restarting."""

import bisect
import ipaddress
import json
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import httpx
from httpx_sse import connect_sse
from pydantic import ValidationError
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from assay.errors import MachineError, UsageError
from assay.judging.coordinator.bisect_hint import for_candidate
from assay.judging.job import Job
from assay.judging.scheduler import JobHandle
from assay.remote.protocol import PackedJob, ServerInfo, Submission, SubmissionList, SubmitRequest
from assay.text import one_line, shortened
from assay.verdict import Status, Verdict

KEY_VARIABLE = "ASSAY_API_KEY"
_LOG = logging.getLogger("assay")
_OUTAGE_S = 120.0
_TIMEOUT = httpx.Timeout(60.0, connect=10.0)  # a stream sends a heartbeat every 15 s
_CANCEL_S = 3.0
_POLL_S = 0.1
_MOST_IN_FLIGHT = 128
_LONGEST_PAUSE_S = 2.0
_BACKOFF = wait_random_exponential(multiplier=0.1, max=_LONGEST_PAUSE_S)

_T = TypeVar("_T")


class _RetryLater(Exception):
    """The server is up, so the request is repeated without a time limit."""


class _Unavailable(Exception):
    """The server is down or failing."""


@dataclass(eq=False)
class _PendingJob:
    work: Job | SubmitRequest
    handle: JobHandle
    future: Future[Verdict] = field(default_factory=Future)
    id: str | None = None


class Connection:
    """Thread-safe. Cancelling a future or its handle cancels its submission."""

    def __init__(self, url: str, key: str | None, target: str) -> None:
        """Raises UsageError for a wrong address, key or target, and MachineError if nobody answers."""
        address = checked_address(url)
        key = (os.environ.get(KEY_VARIABLE, "") if key is None else key).strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError("The API key holds characters that no key has.")
        self._url = str(address.copy_with(userinfo=b""))
        self._http = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
            trust_env=not _is_loopback(address.host),
        )
        try:
            self.server = self._describe_server(target)
        except BaseException:
            self._http.close()
            raise
        if key and not self.server.has_keys:
            _LOG.warning("%s has no keys, so it ignores yours, and lets everyone do everything.", self._url)
        self.target, self.device_names = self.server.target, self.server.devices
        self.max_in_flight = min(_MOST_IN_FLIGHT, self.server.max_in_flight)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._unsent: list[_PendingJob] = []
        self._unfinished: set[_PendingJob] = set()
        self._threads = 0
        threading.Thread(target=self._watch_handles, name="assay-client", daemon=True).start()

    def submit(self, job: Job | SubmitRequest, *, handle: JobHandle | None = None) -> Future[Verdict]:
        """Returns at once. A SubmitRequest must have one candidate."""
        if isinstance(job, Job):
            self.check_may_send_problems()
        pending = _PendingJob(job, handle or JobHandle())
        pending.future.add_done_callback(lambda _: self._on_done(pending))
        with self._lock:
            self._unfinished.add(pending)
            bisect.insort(self._unsent, pending, key=lambda each: each.handle.priority)
            if self._threads < self.max_in_flight:
                self._threads += 1
                threading.Thread(target=self._work, name="assay-client", daemon=True).start()
        return pending.future

    def check_may_send_problems(self) -> None:
        if self.server.role == "contestant":
            raise UsageError("This key is a contestant's, so it must name a problem that the server lists.")

    def close(self) -> None:
        """Cancels what is unfinished."""
        self._closed.set()
        unfinished = self._unsent_first()
        for pending in unfinished:
            pending.future.cancel()
        if not unfinished:  # a thread may yet have to cancel what it has just sent
            self._http.close()

    def _describe_server(self, target: str) -> ServerInfo:
        try:
            response = _while_busy(lambda: _checked(self._http.get("/v1/server")))
            server = ServerInfo.model_validate_json(response.content)
        except (httpx.HTTPError, _Unavailable) as error:
            raise MachineError(f"Cannot reach {self._url}: {error}") from None
        except ValidationError:
            raise UsageError(f"{self._url} does not answer as an Assay server does.") from None
        if target not in ("auto", server.target):
            raise UsageError(f"{self._url} judges on the {server.target} target, not on {target}.")
        return server

    def _unsent_first(self) -> list[_PendingJob]:
        """The order for cancelling. A thread that is freed would otherwise send the next job."""
        with self._lock:
            return sorted(self._unfinished, key=lambda each: each.id is not None)

    def _watch_handles(self) -> None:
        """A job's own thread cannot, since it is blocked reading the stream."""
        while not self._closed.wait(_POLL_S):
            for pending in self._unsent_first():
                if pending.handle.cancelled.is_set():
                    pending.future.cancel()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._unsent:
                    self._threads -= 1
                    return
                pending = self._unsent.pop(0)
            with suppress(InvalidStateError):  # it was cancelled
                try:
                    pending.future.set_result(self._judge(pending))
                except Exception as error:  # noqa: BLE001 - it is the submitter's to see
                    pending.future.set_exception(error)
            if pending.future.cancelled():
                pending.future.set_running_or_notify_cancel()  # wakes concurrent.futures.wait

    def _judge(self, pending: _PendingJob) -> Verdict:
        work = pending.work
        path, body = ("/v1/jobs", PackedJob.of(work)) if isinstance(work, Job) else ("/v1/submissions", work)
        content = body.model_dump_json(exclude_defaults=True).encode()
        if len(content) > (most := self.server.limits.body_bytes):
            raise UsageError(f"The job is larger than the {most >> 20} MiB that {self._url} takes.")
        headers = {"Content-Type": "application/json", "Idempotency-Key": uuid.uuid4().hex}
        response = self._retry(
            pending, lambda: _checked(self._http.post(path, content=content, headers=headers))
        )
        pending.id = SubmissionList.model_validate_json(response.content).submissions[0].id
        if pending.future.cancelled():
            self._on_done(pending)
        pending.handle.progress("Queued")
        verdict = self._retry(pending, lambda: self._follow(pending)).verdict
        if verdict is None:
            raise MachineError(f"Submission {pending.id} was cancelled at {self._url}.")
        return _with_local_paths(verdict, work) if isinstance(work, Job) else verdict

    def _follow(self, pending: _PendingJob) -> Submission:
        with connect_sse(self._http, "GET", f"/v1/submissions/{pending.id}/events") as stream:
            _checked(stream.response)
            opened = time.monotonic()
            with suppress(httpx.TransportError):
                for event in stream.iter_sse():
                    if event.event == "stage":
                        pending.handle.progress(event.json()["text"])
                    elif event.event == "end":
                        return Submission.model_validate_json(event.data)
        # A stream that lasted shows that the server was up until now.
        raise (
            _RetryLater
            if time.monotonic() - opened > _LONGEST_PAUSE_S
            else _Unavailable("it ended the stream")
        )

    def _retry(self, pending: _PendingJob, request: Callable[[], _T]) -> _T:
        def attempt() -> _T:
            if pending.handle.cancelled.is_set():
                pending.future.cancel()
            if pending.future.cancelled():
                raise CancelledError
            return request()

        outage = httpx.TransportError, _Unavailable
        while_down = Retrying(
            retry=retry_if_exception_type(outage),
            wait=_BACKOFF,
            stop=stop_after_delay(_OUTAGE_S),
            reraise=True,
        )
        try:
            return _while_busy(lambda: while_down(attempt))
        except outage as error:
            raise MachineError(f"{self._url} has not answered for {_OUTAGE_S:g} s: {error}") from None

    def _on_done(self, pending: _PendingJob) -> None:
        with self._lock:
            self._unfinished.discard(pending)
        if pending.id and pending.future.cancelled():
            with suppress(httpx.HTTPError):
                self._http.post(f"/v1/submissions/{pending.id}/cancel", timeout=_CANCEL_S)


def _while_busy(request: Callable[[], _T]) -> _T:
    return Retrying(retry=retry_if_exception_type(_RetryLater), wait=_BACKOFF)(request)


def checked_address(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, TypeError, ValueError):
        if (address := httpx.URL(url)).scheme in ("http", "https") and address.host:
            return address
    raise UsageError(f"A server's address looks like http://localhost:8000, not {url!r}.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    try:
        cause = shortened(one_line(json.loads(response.read())["error"]), 1000)
    except (ValueError, TypeError, KeyError):
        cause = (
            f"It answers {response.request.url.path} with {response.status_code} {response.reason_phrase}."
        )
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise _RetryLater
    if response.is_server_error:
        raise _Unavailable(cause)
    hint = f" Set {KEY_VARIABLE}." if response.status_code == httpx.codes.UNAUTHORIZED else ""
    raise UsageError(f"The server refuses. {cause}{hint}")


def _with_local_paths(verdict: Verdict, job: Job) -> Verdict:
    """The server knows none of the paths."""
    options = job.options.model_copy(update={"target": verdict.target})
    local = {"options": options.as_in_verdict(), "replay": options.command(*job.paths, job.seed)}
    if verdict.status is Status.COMPILE_ERROR:
        local["bisect"] = for_candidate(job)
    return verdict.model_copy(update=local)
