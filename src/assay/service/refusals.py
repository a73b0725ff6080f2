"""Why a request is not served. A plain UsageError is answered with 400."""

from assay.errors import UsageError


class Refusal(UsageError):
    status = 400
    headers: dict[str, str] = {}


class Unauthorized(Refusal):
    status = 401
    headers = {"WWW-Authenticate": "Bearer"}


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class TooSlow(Refusal):
    status = 408
    headers = {"Connection": "close"}


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class TooMany(Refusal):
    status = 429
    headers = {"Retry-After": "1"}
