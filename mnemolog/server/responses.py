"""JSON answers, and every failure as an RFC 9457 problem."""

import traceback
from http import HTTPStatus
from pathlib import Path

import msgspec
from litestar import Response
from litestar.exceptions import HTTPException

from mnemolog.client import problems
from mnemolog.client.problems import Problem, RateLimited
from mnemolog.domain.errors import Error, Invalid, NotFound
from mnemolog.infrastructure import logs
from mnemolog.server.requests import AnyRequest, too_large

_UNEXPECTED = Problem("about:blank", "Internal Server Error", 500, "The server failed. Its log says where.")


def json_response(content: object, status: int = 200, media_type: str = "application/json") -> Response[bytes]:
    return Response(msgspec.json.encode(content), status_code=status, media_type=media_type)


def problem_response(request: AnyRequest, error: Exception) -> Response[bytes]:
    problem = _problem(request, error)
    if problem.status >= 500:
        _report(request, error)
    response = json_response(problem, problem.status, problems.MEDIA_TYPE)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    if problem.status == 401:
        response.headers["WWW-Authenticate"] = 'Bearer realm="mnemolog"'
    elif problem.status in (429, 503):
        response.headers["Retry-After"] = str(error.retry_after_seconds if isinstance(error, RateLimited) else 1)
    return response


def _problem(request: AnyRequest, error: Exception) -> Problem:
    if isinstance(error, Error):
        return problems.problem_of(error)
    if not isinstance(error, HTTPException) or error.status_code >= 500:
        return _UNEXPECTED
    match error.status_code:
        case 404:
            return problems.problem_of(NotFound("There is no such route. /openapi.json lists them."))
        case 405:
            return problems.problem_of(Invalid("This route does not take that method. See /openapi.json."), 405)
        case 413:
            return problems.problem_of(too_large(request.route_handler.resolve_request_max_body_size() or 0))
        case status:
            return problems.problem_of(Invalid(f"{HTTPStatus(status).phrase}. See /openapi.json."), status)


def _report(request: AnyRequest, error: Exception) -> None:
    """An unexpected error's message may quote what a caller wrote, so only its class and place are logged."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    where = " ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    route, said = request.scope.get("path_template", ""), str(error) if isinstance(error, Error) else ""
    logs.warning("request_failed", route=route, error=type(error).__name__, at=where, detail=said)
