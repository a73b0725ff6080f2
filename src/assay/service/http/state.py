"""The parts of a running service, as its routes see them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from assay.judging.scheduler import Scheduler
from assay.remote.protocol import Error, Limits
from assay.service.catalogue import Catalogue
from assay.service.database import Database
from assay.service.dispatcher import Dispatcher
from assay.service.errors import TooManyRequests
from assay.service.keys import Caller
from assay.service.submissions import SubmissionStore

ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Error, "description": "An error, with its cause"}}


@dataclass(frozen=True)
class AppState:
    database: Database
    submissions: SubmissionStore
    catalogue: Catalogue
    scheduler: Scheduler
    dispatcher: Dispatcher
    limits: Limits
    _open_streams: Counter[str] = field(default_factory=Counter)

    @contextmanager
    def counting_stream(self, caller: Caller) -> Iterator[None]:
        """Holds a client to its limit of open streams. Only the event loop may call it."""
        if self._open_streams[caller.name] >= self.limits.streams_per_client:
            raise TooManyRequests(f"A client may have {self.limits.streams_per_client} streams open.")
        self._open_streams[caller.name] += 1
        try:
            yield
        finally:
            self._open_streams[caller.name] -= 1


async def _state(request: Request) -> AppState:
    state: AppState = request.app.state.service
    return state


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    """The middleware has checked the key. HTTPBearer is here for the OpenAPI description."""
    caller: Caller = request.scope["caller"]
    return caller


StateDep = Annotated[AppState, Depends(_state)]
CallerDep = Annotated[Caller, Depends(_caller)]
