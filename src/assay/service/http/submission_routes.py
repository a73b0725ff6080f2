"""/v1/submissions and /v1/jobs"""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Path, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent

from assay.errors import AssayError
from assay.remote.protocol import (
    Name,
    PackedJob,
    State,
    Submission,
    SubmissionList,
    SubmissionPage,
    SubmitRequest,
    SubmittedSource,
)
from assay.service.errors import Forbidden
from assay.service.history import Filter, may_see_details
from assay.service.http import openapi, parsing
from assay.service.http.openapi import errors
from assay.service.http.state import AdminDep, AppState, CallerDep, StateDep
from assay.service.keys import Caller
from assay.service.submissions import IdempotencyRecord, NewSubmission
from assay.verdict import Status

router = APIRouter(prefix="/v1", tags=["Submissions"])

_KEY_REUSED = "The Idempotency-Key was used for another request"
_SUBMIT_ERRORS = {
    403: "The deadline has passed, the quota is used up, or a contestant sent a problem",
    404: "There is no such listed problem",
    409: f"{_KEY_REUSED}, or the listed problem is broken",
}

Id = Annotated[str, Path(max_length=100)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="The same request under the same key returns the same submissions, and queues nothing.",
    ),
]


@router.post("/submissions", status_code=202, responses=errors(400, 413, 422, more=_SUBMIT_ERRORS))
def submit(
    request: Annotated[SubmitRequest, openapi.SUBMISSION],
    state: StateDep,
    caller: CallerDep,
    idempotency_key: IdempotencyKey = None,
) -> SubmissionList:
    """Queues all the candidates or none. Once this has answered, each will get one verdict.

    Required are `candidates`, each with its `text`, and either `problem` or `problem_text`.
    """
    idempotency = IdempotencyRecord(idempotency_key or "", parsing.digest(request))
    return _submit_once(
        state, caller, idempotency, lambda: parsing.parse_submissions(request, caller, state.catalogue)
    )


@router.post("/jobs", status_code=202, responses=errors(400, 403, 413, 422, more={409: _KEY_REUSED}))
def submit_packed_job(
    job: PackedJob, state: StateDep, caller: CallerDep, idempotency_key: IdempotencyKey = None
) -> SubmissionList:
    """What Assay's own clients send, since a problem may have several files."""
    idempotency = IdempotencyRecord(idempotency_key or "", parsing.digest(job))
    return _submit_once(
        state, caller, idempotency, lambda: [parsing.parse_packed_job(job, caller, state.scheduler.target)]
    )


@router.get("/submissions", responses=errors(404, 422))
def list_submissions(
    state: StateDep,
    caller: CallerDep,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[str | None, Query(max_length=100, description="The previous page's `next`.")] = None,
    problem: Name | None = None,
    entrant: Annotated[str | None, Query(max_length=300)] = None,
    status: Status | None = None,
    states: Annotated[list[State] | None, Query(alias="state", description="Any of these.")] = None,
) -> SubmissionPage:
    """Yours, the newest first. An administrator gets everyone's."""
    return state.history.page(caller, Filter(problem, entrant, status, states or ()), before, limit)


@router.get("/submissions/{id}", responses=errors(404))
def get_submission(id: Id, state: StateDep, caller: CallerDep) -> Submission:
    return state.history.open(id, caller)


@router.get("/submissions/{id}/source", responses=errors(404))
def get_source(id: Id, state: StateDep, caller: CallerDep) -> SubmittedSource:
    name, source = state.history.find(id, caller).name, state.submissions.source(id)
    return SubmittedSource.model_construct(
        name=name, text=source.text, files=source.companions, file=source.name
    )


async def _open_stream(id: Id, state: StateDep, caller: CallerDep) -> AsyncIterator[Submission]:
    """A dependency, because an error cannot set the status once the stream has begun."""
    submission = await run_in_threadpool(state.history.open, id, caller)
    with state.counting_stream(caller):
        yield submission


@router.get("/submissions/{id}/events", response_class=EventSourceResponse, responses=errors(404))
async def follow_submission(
    submission: Annotated[Submission, Depends(_open_stream)], state: StateDep, caller: CallerDep
) -> AsyncIterator[ServerSentEvent]:
    """Server-sent events: `stage` with a `text`, from the first on, and then `end` with the submission.

    A comment comes after 15 s of silence. A stream that closes without `end` should be opened again.
    """
    async for stage in state.dispatcher.progress.subscribe(submission.id):
        if may_see_details(submission, caller):
            yield ServerSentEvent(event="stage", data={"text": stage})
    with suppress(AssayError):  # the next attempt gets it as a status
        found = await run_in_threadpool(state.history.open, submission.id, caller)
        if found.state in ("done", "cancelled"):
            yield ServerSentEvent(event="end", data=found)


@router.post("/submissions/{id}/cancel", responses=errors(404, more={403: "An administrator has queued it"}))
def cancel_submission(id: Id, state: StateDep, caller: CallerDep) -> Submission:
    """Stops it wherever it is. One that is done stays as it is."""
    if state.history.find(id, caller).original and caller.role != "admin":
        raise Forbidden("An administrator has queued this one, so only an administrator can cancel it.")
    state.dispatcher.cancel(id)
    return state.history.open(id, caller)


@router.post("/submissions/{id}/rejudge", status_code=202, responses=errors(400, 403, 404, 409))
def rejudge_submission(id: Id, state: StateDep, caller: AdminDep) -> SubmissionList:
    """For administrators. The new verdict takes the earlier one's place on the board, and both are kept."""
    state.history.find(id, caller)
    return state.history.listed(state.rejudge.one(id), caller)


def _submit_once(
    state: AppState, caller: Caller, idempotency: IdempotencyRecord, parse: Callable[[], list[NewSubmission]]
) -> SubmissionList:
    record = idempotency if idempotency.key else None
    if not (ids := state.submissions.submitted_before(caller.name, record)):
        state.submissions.check_capacity(caller.name, 1)  # before the cost of parsing
        ids = state.dispatcher.submit(caller.name, parse(), record)
    return state.history.listed(ids, caller)
