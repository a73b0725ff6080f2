"""Boards and standings, and what an organiser does with the entries."""

import logging
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Send

from assay.errors import AssayError
from assay.remote.contest import EntrantList, Entries, Leaderboard, RejudgeRequest, Standings
from assay.remote.protocol import Name, SubmissionList
from assay.service.contest import export
from assay.service.contest.leaderboard import leaderboard, revision
from assay.service.contest.standings import standings
from assay.service.http.openapi import NOT_MODIFIED, errors
from assay.service.http.state import AdminDep, CallerDep, StateDep

router = APIRouter(prefix="/v1", tags=["Contest"])

_MEDIA_TYPES = {"csv": "text/csv", "json": "application/json"}
_LOG = logging.getLogger("assay")


class _Download(StreamingResponse):
    async def stream_response(self, send: Send) -> None:
        """Its status has been sent by the time that reading fails. The client sees a body that breaks off."""
        try:
            await super().stream_response(send)
        except AssayError as error:
            _LOG.error("An export broke off. %s", error)


@router.get("/problems/{name}/leaderboard", response_model=Leaderboard, responses=errors(404) | NOT_MODIFIED)
async def get_leaderboard(
    name: Name,
    request: Request,
    state: StateDep,
    _: CallerDep,
    edition: Annotated[str | None, Query(max_length=100, description="Default: the current one.")] = None,
) -> Response:
    """Each entrant's best submission, for each device. To learn of changes, poll with If-None-Match."""
    listing = state.catalogue.find(name)
    return await state.boards.respond(
        request,
        (name, edition),
        lambda: (listing.public.edition, revision(state.database, name)),
        lambda: leaderboard(state.database, listing, edition),
    )


@router.get("/standings", response_model=Standings, responses=errors() | NOT_MODIFIED)
async def get_standings(request: Request, state: StateDep, _: CallerDep) -> Response:
    """Over all listed problems. To learn of changes, poll with If-None-Match."""
    listings = state.catalogue.all()
    return await state.boards.respond(
        request,
        "standings",
        lambda: ([(each.name, each.public.edition) for each in listings], revision(state.database)),
        lambda: standings(state.database, listings),
    )


@router.get(
    "/standings.csv", response_class=Response, responses=errors() | {200: {"content": {"text/csv": {}}}}
)
def get_standings_as_csv(state: StateDep, _: CallerDep) -> Response:
    table = export.standings_as_csv(standings(state.database, state.catalogue.all()))
    return Response(table, media_type="text/csv", headers=_download("standings.csv"))


@router.get("/entrants", responses=errors(403))
def list_entrants(state: StateDep, _: AdminDep) -> EntrantList:
    """For administrators. Who has submitted, and how much."""
    return EntrantList(entrants=state.history.entrants())


@router.post("/problems/{name}/rejudge", status_code=202, responses=errors(400, 403, 404, 422))
def rejudge_outdated_entries(
    name: Name, state: StateDep, caller: AdminDep, request: RejudgeRequest | None = None
) -> SubmissionList:
    """For administrators. Judges entries of earlier editions on the current one, up to 1,000 in one request.

    Each gets a new submission, and its earlier verdict stays. None is queued twice.
    """
    entries = (request or RejudgeRequest()).entries
    return state.history.listed(state.rejudge.outdated(name, entries), caller)


@router.post(
    "/problems/{name}/final",
    status_code=202,
    responses=errors(400, 403, 404, more={409: "It is open, has unfinished submissions, or has no entries"}),
)
def start_final_judging(name: Name, state: StateDep, caller: AdminDep) -> SubmissionList:
    """For administrators. Judges each entrant's best again, on the hidden version if there is one.

    The results make a board of their own, which then counts for the standings.
    """
    return state.history.listed(state.rejudge.final(name), caller)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses=errors(403, 422) | {200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}},
)
def export_submissions(
    state: StateDep,
    _: AdminDep,
    format: Literal["csv", "json"] = "json",
    problem: Name | None = None,
    entries: Annotated[Entries, Query(description="`best` gives those that are on a board.")] = "all",
) -> Response:
    """For administrators. Submissions with their sources and, in JSON, their whole verdicts."""
    chunks = export.submissions(state.database, format, problem, entries)
    return _Download(chunks, media_type=_MEDIA_TYPES[format], headers=_download(f"submissions.{format}"))


def _download(file: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file}"'}
