"""/v1/submissions and /v1/jobs"""

from collections.abc import AsyncIterator, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from assay.remote.protocol import Candidate, PackedJob, Submission, SubmissionList, SubmitRequest
from assay.service.http import parsing
from assay.service.http.state import ERRORS, AppState, CallerDep, StateDep
from assay.service.keys import Caller
from assay.service.submissions import IdempotencyRecord, NewSubmission

router = APIRouter(prefix="/v1", tags=["Submissions"], responses=ERRORS)

Id = Annotated[str, Path(max_length=100)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="The same request under the same key returns the same submissions, and queues nothing.",
    ),
]


@router.post("/submissions", status_code=202)
def submit(
    request: SubmitRequest, state: StateDep, caller: CallerDep, idempotency_key: IdempotencyKey = None
) -> SubmissionList:
    """Queues all the candidates or none. Once this has answered, each will get one verdict."""
    idempotency = IdempotencyRecord(idempotency_key or "", parsing.digest(request))
    return _submit_once(
        state, caller, idempotency, lambda: parsing.parse_submissions(request, caller, state.catalogue)
    )


@router.post("/jobs", status_code=202)
def submit_packed_job(
    job: PackedJob, state: StateDep, caller: CallerDep, idempotency_key: IdempotencyKey = None
) -> SubmissionList:
    """What Assay's own clients send, since a problem may have several files."""
    idempotency = IdempotencyRecord(idempotency_key or "", parsing.digest(job))
    return _submit_once(
        state, caller, idempotency, lambda: [parsing.parse_packed_job(job, caller, state.scheduler.target)]
    )


@router.get("/submissions")
def list_submissions(
    state: StateDep,
    caller: CallerDep,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[str | None, Query(max_length=100, description="The previous page's last id.")] = None,
) -> SubmissionList:
    """Yours, the newest first. An administrator gets everyone's."""
    return SubmissionList(submissions=state.submissions.latest(_client_filter(caller), before, limit))


@router.get("/submissions/{id}")
def get_submission(id: Id, state: StateDep, caller: CallerDep) -> Submission:
    return state.submissions.find(id, _client_filter(caller), with_verdict=True)


@router.get("/submissions/{id}/source")
def get_source(id: Id, state: StateDep, caller: CallerDep) -> Candidate:
    submission = state.submissions.find(id, _client_filter(caller))
    source = state.submissions.job(id).candidate
    return Candidate.model_construct(name=submission.name, text=source.text, files=source.companions)


async def _open_stream(id: Id, state: StateDep, caller: CallerDep) -> AsyncIterator[str]:
    """A dependency, because an error cannot set the status once the stream has begun."""
    await run_in_threadpool(state.submissions.find, id, _client_filter(caller))
    with state.counting_stream(caller):
        yield id


@router.get("/submissions/{id}/events", response_class=EventSourceResponse)
async def follow_submission(
    submission: Annotated[str, Depends(_open_stream)], state: StateDep
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `stage` with a `text`, from the first on, and then `end` with the submission.

    A stream that closes without `end` has lost its server, and should be opened again.
    """
    async for stage in state.dispatcher.progress.subscribe(submission):
        yield ServerSentEvent(event="stage", data={"text": stage})
    found = await run_in_threadpool(state.submissions.find, submission, None, with_verdict=True)
    if found.state in ("done", "cancelled"):
        yield ServerSentEvent(event="end", data=found)


@router.post("/submissions/{id}/cancel")
def cancel_submission(id: Id, state: StateDep, caller: CallerDep) -> Submission:
    """Stops it wherever it is. One that is done stays as it is."""
    state.dispatcher.cancel(id, state.submissions.find(id, _client_filter(caller)).client)
    return get_submission(id, state, caller)


def _client_filter(caller: Caller) -> str | None:
    return None if caller.role == "admin" else caller.name


def _submit_once(
    state: AppState, caller: Caller, idempotency: IdempotencyRecord, parse: Callable[[], list[NewSubmission]]
) -> SubmissionList:
    record = idempotency if idempotency.key else None
    if not (ids := state.submissions.submitted_before(caller.name, record)):
        state.submissions.check_capacity(caller.name, 1)  # before the cost of parsing
        ids = state.dispatcher.submit(caller.name, parse(), record)
    return SubmissionList(submissions=[state.submissions.find(each, None) for each in ids])
