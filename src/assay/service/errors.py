"""Errors with an HTTP status of their own. A plain UsageError is answered with 400."""

from assay.errors import UsageError


class HttpError(UsageError):
    status = 400
    headers: dict[str, str] = {}


class Unauthorized(HttpError):
    status = 401
    headers = {"WWW-Authenticate": "Bearer"}


class Forbidden(HttpError):
    status = 403


class NotFound(HttpError):
    status = 404


class RequestTimeout(HttpError):
    status = 408
    headers = {"Connection": "close"}


class Conflict(HttpError):
    status = 409


class ContentTooLarge(HttpError):
    status = 413


class TooManyRequests(HttpError):
    status = 429
    headers = {"Retry-After": "1"}
