"""Errors as RFC 9457 problems, and back."""

from msgspec import Struct

from mnemolog.domain import errors
from mnemolog.domain.access import dead_token
from mnemolog.domain.errors import Error
from mnemolog.domain.runs.lifecycle import LeaseLost

MEDIA_TYPE = "application/problem+json"
_TYPE = "urn:mnemolog:"


class Unauthorized(errors.Denied):
    """There is no token, or it is dead."""


class RateLimited(errors.Unavailable):
    """The grant has made too many requests. Nothing was done."""

    def __init__(self, message: str, retry_after_seconds: int = 1) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


# The first class that matches is used, so a subclass comes before its base.
_STATUS: dict[type[Error], int] = {
    errors.Invalid: 400,
    errors.Denied: 403,
    errors.NotFound: 404,
    LeaseLost: 409,
    errors.Conflict: 409,
    errors.Diverged: 409,
    errors.Paused: 409,
    errors.Erased: 410,
    errors.LimitExceeded: 413,
    errors.Corrupt: 500,
    RateLimited: 429,
    errors.Unavailable: 503,
}
_CLASSES = {_TYPE + kind.__name__: kind for kind in _STATUS}
# The library's own messages for these errors name the server's files, and may be about another tenant's events.
_VAGUE = {
    errors.Corrupt: "The store is damaged. Its operator should run `mnemolog verify`.",
    errors.Unavailable: "Storage or a model failed, or stayed busy. Try again; for a write, with an idempotency key.",
}


class Problem(Struct, frozen=True):
    type: str
    title: str
    status: int
    detail: str


def problem_of(error: Error, status: int | None = None) -> Problem:
    kind = next((kind for kind in _STATUS if isinstance(error, kind)), errors.Unavailable)
    detail = _VAGUE.get(kind) or str(error).encode(errors="backslashreplace").decode()
    usual = 401 if isinstance(error, Unauthorized) or detail == str(dead_token()) else _STATUS[kind]
    return Problem(_TYPE + kind.__name__, kind.__name__, status or usual, detail)


def error_of(problem: Problem) -> Error:
    return _CLASSES.get(problem.type, errors.Unavailable)(problem.detail)
