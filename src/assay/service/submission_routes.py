"""/v1/submissions and /v1/jobs"""

import json
from collections.abc import AsyncIterator, Callable
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query
from fastapi.concurrency import run_in_threadpool

from assay.remote.protocol import Candidate, PackedJob, Submission, SubmissionList, SubmitRequest
from assay.service import intake
from assay.service.keys import Caller
from assay.service.ledger import Entry, Receipt
from assay.service.office import ERRORS, EVENTS, EventStream, Office, TheCaller, TheOffice

router = APIRouter(prefix="/v1", tags=["Submissions"], responses=ERRORS)

Id = Annotated[str, Path(max_length=100)]
IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1,
        max_length=255,
        description="The same request under the same key gets the same submissions, and enters nothing.",
    ),
]


@router.post("/submissions", status_code=202)
def submit(
    order: SubmitRequest, office: TheOffice, caller: TheCaller, idempotency_key: IdempotencyKey = None
) -> SubmissionList:
    """Enters all the candidates or none. Once this has answered, each will get one verdict."""
    receipt = Receipt(idempotency_key or "", intake.digest(order))
    return _enter(office, caller, receipt, lambda: intake.entries_of(order, caller, office.catalogue))


@router.post("/jobs", status_code=202)
def submit_packed_job(
    job: PackedJob, office: TheOffice, caller: TheCaller, idempotency_key: IdempotencyKey = None
) -> SubmissionList:
    """What Assay's own clients send, since a problem may have several files."""
    receipt = Receipt(idempotency_key or "", intake.digest(job))
    return _enter(office, caller, receipt, lambda: [intake.entry_of(job, caller, office.scheduler.target)])


@router.get("/submissions")
def list_submissions(
    office: TheOffice,
    caller: TheCaller,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    before: Annotated[
        str | None, Query(max_length=100, description="The last id of the page before.")
    ] = None,
) -> SubmissionList:
    """Yours, the newest first. An administrator gets everyone's."""
    return SubmissionList(submissions=office.ledger.latest(_reach(caller), before, limit))


@router.get("/submissions/{id}")
def get_submission(id: Id, office: TheOffice, caller: TheCaller) -> Submission:
    return office.ledger.find(id, _reach(caller), with_verdict=True)


@router.get("/submissions/{id}/source")
def get_source(id: Id, office: TheOffice, caller: TheCaller) -> Candidate:
    submission = office.ledger.find(id, _reach(caller))
    source = office.ledger.job(id).candidate
    return Candidate.model_construct(name=submission.name, text=source.text, files=source.companions)


@router.get("/submissions/{id}/events", response_class=EventStream, responses=EVENTS)
async def follow_submission(id: Id, office: TheOffice, caller: TheCaller) -> EventStream:
    """Server-sent events: `stage` with a `text`, from the first on, and then `end` with the submission.

    A stream that closes without `end` has lost its server, and should be opened again.
    """
    await run_in_threadpool(office.ledger.find, id, _reach(caller))
    return office.stream(caller, _events(office, id))


@router.post("/submissions/{id}/cancel")
def cancel_submission(id: Id, office: TheOffice, caller: TheCaller) -> Submission:
    """Stops it wherever it is. One that is done stays as it is."""
    office.dispatcher.cancel(id, office.ledger.find(id, _reach(caller)).client)
    return get_submission(id, office, caller)


def _reach(caller: Caller) -> str | None:
    return None if caller.role == "admin" else caller.name


def _enter(
    office: Office, caller: Caller, receipt: Receipt, read: Callable[[], list[Entry]]
) -> SubmissionList:
    kept = receipt if receipt.key else None
    if not (ids := office.ledger.entered_before(caller.name, kept)):
        office.ledger.check_room(caller.name, 1)  # before the trouble of reading
        ids = office.dispatcher.enter(caller.name, read(), kept)
    return SubmissionList(submissions=[office.ledger.find(each, None) for each in ids])


async def _events(office: Office, submission: str) -> AsyncIterator[str]:
    async for stage in office.stages(submission):
        yield f"event: stage\ndata: {json.dumps({'text': stage})}\n\n" if stage else ": waiting\n\n"
    found = await run_in_threadpool(office.ledger.find, submission, None, with_verdict=True)
    if found.state in ("done", "cancelled"):
        yield f"event: end\ndata: {found.model_dump_json()}\n\n"
