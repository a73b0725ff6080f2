"""Runs the HTTP server on a socket, until a signal comes or the service fails."""

import asyncio
import gc
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from assay.service.http.state import AppState

_GRACE_S = 3


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, state: AppState, ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._state = state
        self._ready = ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready()

    async def on_tick(self, counter: int) -> bool:
        return self._state.failure is not None or await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._state.dispatcher.progress.close()  # or it would wait for the streams
        await super().shutdown(sockets)
        # Here, because uvicorn goes on to raise the signal again, which ends the process.
        await asyncio.to_thread(self._state.close)


def run_server(app: ASGIApp, state: AppState, bound: socket.socket, ready: Callable[[], None]) -> None:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # an address may hold a key
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_S,
    )
    gc.freeze()  # each full collection would stop all requests, to look through the imported modules again
    try:
        _Server(config, state, ready).run([bound])
    finally:
        gc.unfreeze()
