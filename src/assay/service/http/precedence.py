"""Lets submissions go ahead of requests that only read.

All share one event loop and one interpreter lock. A submission needs several passes of the loop, and each
pass would otherwise serve every reader that waits.
"""

import asyncio
import re

import anyio
from starlette.types import ASGIApp, Receive, Scope, Send

_SUBMITS = re.compile(r"/v1/(?:submissions|jobs)")
_LONGEST_WAIT_S = 0.25  # so that a flood of submissions slows readers down, and does not stop them


class PrecedenceMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._submitting = 0
        self._none_submits = asyncio.Event()
        self._none_submits.set()
        self._reader_lock = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST" and _SUBMITS.fullmatch(scope["path"]):
            await self._submit(scope, receive, send)
            return
        if scope["method"] == "GET" and scope["path"].startswith("/v1/"):
            await self._wait_for_turn()
        await self._app(scope, receive, send)

    async def _submit(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._submitting += 1
        self._none_submits.clear()
        try:
            await self._app(scope, receive, send)
        finally:
            self._submitting -= 1
            if not self._submitting:
                self._none_submits.set()

    async def _wait_for_turn(self) -> None:
        with anyio.move_on_after(_LONGEST_WAIT_S):
            async with self._reader_lock:
                await asyncio.sleep(0)  # one reader for each pass
                await self._none_submits.wait()
