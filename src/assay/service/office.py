"""The parts of a running service, as its routes see them."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer

from assay.judging.scheduler import Scheduler
from assay.remote.protocol import Error, Limits
from assay.service.catalogue import Catalogue
from assay.service.database import Database
from assay.service.dispatcher import Dispatcher
from assay.service.keys import Caller
from assay.service.ledger import Ledger
from assay.service.refusals import TooMany

ERRORS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Error, "description": "Refused, with the cause"}}
_EVENT = {"type": "object", "properties": {"event": {"type": "string"}, "data": {"type": "string"}}}
EVENTS = ERRORS | {200: {"content": {"text/event-stream": {"schema": _EVENT}}}}
_HEARTBEAT_S = 15.0


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, content: AsyncIterator[str], status_code: int = 200) -> None:
        super().__init__(content, status_code, headers={"X-Accel-Buffering": "no"})
        self.is_over = False

    async def __call__(self, *arguments: Any) -> None:
        try:
            await super().__call__(*arguments)
        finally:
            self.is_over = True


@dataclass(frozen=True)
class Office:
    database: Database
    ledger: Ledger
    catalogue: Catalogue
    scheduler: Scheduler
    dispatcher: Dispatcher
    limits: Limits
    _streams: defaultdict[str, list[EventStream]] = field(default_factory=lambda: defaultdict(list))

    def stream(self, caller: Caller, events: AsyncIterator[str]) -> EventStream:
        streams = self._streams[caller.name] = [
            each for each in self._streams[caller.name] if not each.is_over
        ]
        if len(streams) >= self.limits.streams_per_client:
            raise TooMany(f"A client may have {self.limits.streams_per_client} streams open.")
        streams.append(EventStream(events))
        return streams[-1]

    async def stages(self, submission: str) -> AsyncIterator[str | None]:
        """Until it has ended, or the server stops. None stands for a while in which nothing happened."""
        bulletin, told = self.dispatcher.bulletin, 0
        with bulletin.watching(submission) as changed:
            stages = bulletin.stages(submission)
            while stages is not None and not bulletin.is_closed:
                changed.clear()
                has_ended = bulletin.stages(submission) is None
                for stage in stages[told:]:
                    told += 1
                    yield stage
                if has_ended:
                    return
                try:
                    await asyncio.wait_for(changed.wait(), _HEARTBEAT_S)
                except TimeoutError:
                    yield None


async def _office(request: Request) -> Office:
    office: Office = request.app.state.office
    return office


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    """The gate has checked the key. The dependency is there for the OpenAPI description."""
    caller: Caller = request.scope["caller"]
    return caller


TheOffice = Annotated[Office, Depends(_office)]
TheCaller = Annotated[Caller, Depends(_caller)]
