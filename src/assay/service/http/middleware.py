"""What every request passes before a route sees it: Host and Origin, the key, the rate and the size."""

import re
import time
from collections.abc import Collection, Mapping

import anyio
from exceptiongroup import suppress
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from assay.errors import AssayError, UsageError
from assay.remote.protocol import Limits
from assay.service.errors import ContentTooLarge, Forbidden, HttpError, RequestTimeout, TooManyRequests
from assay.service.http.pages import content_security_policy, is_part_of_site
from assay.service.keys import Keys
from assay.service.metrics import Metrics
from assay.text import encodable

_NEEDS_NO_KEY = ("/health", "/openapi.json")
_KEY_IN_PATH = re.compile(r"/with-key/([^/]*)(/(?:checker|benchmark|benchmark_cli|sample)-[^/]+)")
_BURST_S = 10.0
_UPLOAD_S = 120.0
_DEFAULT_HEADERS = {
    "Content-Security-Policy": content_security_policy(),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": encodable(message)}, status, headers)


def response_to(error: Exception) -> JSONResponse:
    if isinstance(error, HttpError):
        return error_response(error.status, str(error), error.headers)
    return error_response(400 if isinstance(error, UsageError) else 503, str(error))


class AccessMiddleware:
    def __init__(
        self, app: ASGIApp, keys: Keys, limits: Limits, metrics: Metrics, hosts: Collection[str] | None
    ) -> None:
        self._app = app
        self._keys = keys
        self._limits = limits
        self._metrics = metrics
        self._hosts = hosts
        self._empty_at: dict[str, float] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
                self._metrics.responses.labels(message["status"]).inc()
            await send(message)

        try:
            unread = [await self._check_and_read(scope, receive)]
        except AssayError as error:
            await response_to(error)(scope, receive, send_with_headers)
            return
        except ClientDisconnect:
            return

        async def receive_again() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        # FastAPI raises it, inside a group, when a client leaves a stream with events unread.
        with suppress(anyio.BrokenResourceError):
            await self._app(scope, receive_again, send_with_headers)

    async def _check_and_read(self, scope: Scope, receive: Receive) -> bytes:
        headers = Headers(scope=scope)
        self._check_host_and_origin(headers)
        if scope["path"] in _NEEDS_NO_KEY or is_part_of_site(scope["path"]):
            return b""
        scheme, _, key = headers.get("authorization", "").partition(" ")
        key = key.strip() if scheme.lower() == "bearer" else ""
        if in_path := _KEY_IN_PATH.fullmatch(scope["path"]):  # Tensara's site can be given only an address
            key, scope["path"] = in_path.groups()
        caller = scope["caller"] = self._keys.caller(key)
        self._limit_rate(caller.name)
        try:
            with anyio.fail_after(_UPLOAD_S):
                return await self._body(Request(scope, receive))
        except TimeoutError:
            raise RequestTimeout(f"The body took more than {_UPLOAD_S:g} s.") from None

    def _check_host_and_origin(self, headers: Headers) -> None:
        host = headers.get("host", "").lower()
        # A page could point its own name at this address, and would then be of the same origin.
        if self._hosts is not None and re.sub(r":\d*$", "", host) not in self._hosts:
            raise Forbidden(
                "This server does not answer to that host name. Its option --allow-host adds one."
            )
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            raise Forbidden("Pages of another origin may not use this server.")

    def _limit_rate(self, client: str) -> None:
        """A leaky bucket: each request adds 1 / rate seconds, and it holds `_BURST_S`."""
        now, rate = time.monotonic(), self._limits.requests_per_second
        empty_at = max(now, self._empty_at.get(client, now))
        if empty_at >= now + _BURST_S:
            raise TooManyRequests(f"A client may make {rate:g} requests a second.")
        self._empty_at[client] = empty_at + 1 / rate

    async def _body(self, request: Request) -> bytes:
        most = self._limits.body_bytes
        too_large = ContentTooLarge(f"The body is larger than {most >> 20} MiB.")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > most:
                raise too_large
        return bytes(body)
