"""Hands jobs to a server, and sees each through restarts and refusals for load."""

import ipaddress
import json
import os
import queue
import random
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import httpx
from pydantic import ValidationError

from assay.errors import MachineError, UsageError
from assay.judging.coordinator.bisect_hint import for_candidate
from assay.judging.job import Job
from assay.judging.scheduler import JobHandle
from assay.remote.protocol import PackedJob, ServerInfo, Submission, SubmissionList, SubmitRequest
from assay.text import one_line, shortened
from assay.verdict import Status, Verdict

KEY_VARIABLE = "ASSAY_API_KEY"
_PATIENCE_S = 120.0
_TIMEOUT = httpx.Timeout(60.0, connect=10.0)  # a stream says something every 15 s
_CANCEL_S = 3.0
_MOST_AT_ONCE = 128
_LONGEST_PAUSE_S = 2.0

Result = TypeVar("Result")


class _Busy(Exception):
    """The server is well, and asks to be asked later."""


class _Away(Exception):
    pass


@dataclass(eq=False)
class _Errand:
    work: Job | SubmitRequest
    progress: Callable[[str], None]
    future: Future[Verdict] = field(default_factory=Future)
    id: str | None = None


class Connection:
    """Thread-safe. Cancelling a future cancels its submission."""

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
        self._lock = threading.Lock()
        self._errands: queue.SimpleQueue[_Errand | None] = queue.SimpleQueue()
        self._unfinished: set[_Errand] = set()
        self._threads = 0
        try:
            self.server = self._greet(target)
        except BaseException:
            self._http.close()
            raise
        self.target = self.server.target
        self.device_names: list[str] = []
        self.max_in_flight = min(_MOST_AT_ONCE, self.server.appetite)

    def submit(self, job: Job | SubmitRequest, *, handle: JobHandle | None = None) -> Future[Verdict]:
        """Returns at once. An order must have one candidate."""
        if isinstance(job, Job):
            self.check_may_send_problems()
        errand = _Errand(job, (handle or JobHandle()).progress)
        with self._lock:
            self._unfinished.add(errand)
            if self._threads < min(len(self._unfinished), self.max_in_flight):
                self._threads += 1
                threading.Thread(target=self._work, name="assay-client", daemon=True).start()
        errand.future.add_done_callback(lambda _: self._conclude(errand))
        self._errands.put(errand)
        return errand.future

    def check_may_send_problems(self) -> None:
        if self.server.role == "contestant":
            raise UsageError("This key is a contestant's, so it must name a problem that the server lists.")

    def close(self) -> None:
        """Cancels what is unfinished."""
        with self._lock:
            unfinished, threads = list(self._unfinished), self._threads
        for errand in sorted(unfinished, key=lambda each: each.id is not None):  # or the rest would be sent
            errand.future.cancel()
        for _ in range(threads):
            self._errands.put(None)
        if not unfinished:  # a thread may yet have to take back what it has just sent
            self._http.close()

    def _greet(self, target: str) -> ServerInfo:
        try:
            answer = self._http.get("/v1/server")
            if answer.status_code == httpx.codes.TOO_MANY_REQUESTS:
                answer = self._insist(lambda: _checked(self._http.get("/v1/server")), lambda: False)
            server = ServerInfo.model_validate_json(_checked(answer).content)
        except (httpx.HTTPError, _Away) as error:
            raise MachineError(f"Cannot reach {self._url}: {error}") from None
        except ValidationError:
            raise UsageError(f"{self._url} does not answer as an Assay server does.") from None
        if target not in ("auto", server.target):
            raise UsageError(f"{self._url} judges on the {server.target} target, not on {target}.")
        return server

    def _work(self) -> None:
        while errand := self._errands.get():
            with suppress(InvalidStateError):  # it was cancelled
                try:
                    errand.future.set_result(self._see_through(errand))
                except Exception as error:  # noqa: BLE001 - it is the submitter's to see
                    errand.future.set_exception(error)

    def _see_through(self, errand: _Errand) -> Verdict:
        work, is_off = errand.work, errand.future.cancelled
        path, body = ("/v1/jobs", PackedJob.of(work)) if isinstance(work, Job) else ("/v1/submissions", work)
        content = body.model_dump_json(exclude_defaults=True).encode()
        if len(content) > (most := self.server.limits.body_bytes):
            raise UsageError(f"The job is larger than the {most >> 20} MiB that {self._url} takes.")
        headers = {"Content-Type": "application/json", "Idempotency-Key": uuid.uuid4().hex}
        answer = self._insist(
            lambda: _checked(self._http.post(path, content=content, headers=headers)), is_off
        )
        errand.id = SubmissionList.model_validate_json(answer.content).submissions[0].id
        if is_off():
            self._conclude(errand)
        errand.progress("Queued")
        verdict = self._insist(lambda: self._follow(errand), is_off).verdict
        if verdict is None:
            raise MachineError(f"Submission {errand.id} was cancelled at {self._url}.")
        return _in_local_terms(verdict, work) if isinstance(work, Job) else verdict

    def _follow(self, errand: _Errand) -> Submission:
        with self._http.stream("GET", f"/v1/submissions/{errand.id}/events") as answer:
            _checked(answer)
            unread = b""
            for chunk in answer.iter_bytes():  # not iter_lines, which also splits at U+2028
                *events, unread = (unread + chunk).split(b"\n\n")
                for head, _, data in (event.partition(b"\ndata: ") for event in events):
                    if head == b"event: stage":
                        errand.progress(json.loads(data)["text"])
                    elif head == b"event: end":
                        return Submission.model_validate_json(data)
        raise _Away("it ended the stream")

    def _insist(self, attempt: Callable[[], Result], is_off: Callable[[], bool]) -> Result:
        away_since, pause_s = None, 0.05
        while not is_off():
            start = time.monotonic()
            try:
                return attempt()
            except _Busy:
                away_since = None
            except (httpx.TransportError, _Away) as error:
                now = time.monotonic()
                was_served = isinstance(error, httpx.ReadError | httpx.RemoteProtocolError | _Away)
                if away_since is None or (was_served and now - start > _LONGEST_PAUSE_S):
                    away_since = now
                if now - away_since > _PATIENCE_S:
                    raise MachineError(
                        f"{self._url} has not answered for {_PATIENCE_S:g} s: {error}"
                    ) from None
            time.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        raise CancelledError

    def _conclude(self, errand: _Errand) -> None:
        with self._lock:
            self._unfinished.discard(errand)
        if errand.id and errand.future.cancelled():
            with suppress(httpx.HTTPError):
                self._http.post(f"/v1/submissions/{errand.id}/cancel", timeout=_CANCEL_S)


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


def _checked(answer: httpx.Response) -> httpx.Response:
    if answer.is_success:
        return answer
    try:
        cause = shortened(one_line(json.loads(answer.read())["error"]), 1000)
    except (ValueError, TypeError, KeyError):
        cause = f"It answers {answer.request.url.path} with {answer.status_code} {answer.reason_phrase}."
    if answer.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise _Busy
    if answer.is_server_error:
        raise _Away(cause)
    hint = f" Set {KEY_VARIABLE}." if answer.status_code == httpx.codes.UNAUTHORIZED else ""
    raise UsageError(f"The server refuses. {cause}{hint}")


def _in_local_terms(verdict: Verdict, job: Job) -> Verdict:
    """The server knows none of the paths."""
    settings = job.options.model_copy(update={"target": verdict.target})
    local = {"options": settings.as_in_verdict(), "replay": settings.command(*job.paths, job.seed)}
    if verdict.status is Status.COMPILE_ERROR:
        local["bisect"] = for_candidate(job)
    return verdict.model_copy(update=local)
