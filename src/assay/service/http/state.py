"""The parts of a running service, as its routes see them."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from assay.errors import AssayError
from assay.judging.scheduler import Scheduler
from assay.remote.protocol import Limits
from assay.service.contest.rejudging import Rejudge
from assay.service.database import Database
from assay.service.dispatcher import Dispatcher
from assay.service.errors import Forbidden, TooManyRequests
from assay.service.history import History
from assay.service.http.caching import AnswerCache
from assay.service.keys import Caller, Keys
from assay.service.problems.catalogue import Catalogue
from assay.service.submissions import SubmissionStore


class AppState:
    def __init__(
        self, database: Database, catalogue: Catalogue, scheduler: Scheduler, limits: Limits
    ) -> None:
        """Starts to judge what is queued, and to check the listed problems."""
        self.database = database
        self.catalogue = catalogue
        self.scheduler = scheduler
        self.limits = limits
        self.keys = Keys(database)
        self.submissions = SubmissionStore(database, limits)
        self.history = History(database, self.submissions, catalogue)
        self.dispatcher = Dispatcher(self.submissions, scheduler, limits)
        self.rejudge = Rejudge(database, self.submissions, catalogue, scheduler, self.dispatcher)
        self.boards = AnswerCache()
        self._open_streams: Counter[str] = Counter()
        self._closed = threading.Event()
        catalogue.check_in_background(scheduler, self._closed)

    @property
    def failure(self) -> AssayError | None:
        """Why the server cannot go on."""
        return self.database.damage or self.dispatcher.failure

    def close(self) -> None:
        self._closed.set()
        with closing(self.database):
            self.dispatcher.close()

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


async def _admin(caller: CallerDep) -> Caller:
    if caller.role != "admin":
        raise Forbidden("Only an administrator's key may do this.")
    return caller


AdminDep = Annotated[Caller, Depends(_admin)]
