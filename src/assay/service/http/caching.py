"""Keeps the answers that many ask for and that seldom change, so that readers cost no writer any time."""

import hashlib
from collections.abc import Callable, Hashable
from typing import NamedTuple

import anyio
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel


class _Answer(NamedTuple):
    revision: object
    body: bytes
    etag: str


class AnswerCache:
    """Only the event loop may use it."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, _Answer] = {}
        self._lock = anyio.Lock()  # one thread makes an answer, while the others who want it hold none

    async def respond(
        self, request: Request, key: Hashable, revision: Callable[[], object], make: Callable[[], BaseModel]
    ) -> Response:
        """`revision` must be quick, and change whenever the result of `make` does."""
        if not (answer := self._fresh(key, revision())):
            async with self._lock:
                if not (answer := self._fresh(key, current := revision())):
                    answer = self._answers[key] = await run_in_threadpool(_answer, current, make)
        if answer.etag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers={"ETag": answer.etag})
        return Response(answer.body, media_type="application/json", headers={"ETag": answer.etag})

    def _fresh(self, key: Hashable, revision: object) -> _Answer | None:
        answer = self._answers.get(key)
        return answer if answer and answer.revision == revision else None


def _answer(revision: object, make: Callable[[], BaseModel]) -> _Answer:
    body = make().model_dump_json().encode()
    return _Answer(revision, body, f'"{hashlib.sha256(body).hexdigest()[:32]}"')
