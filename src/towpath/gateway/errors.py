"""Faults as HTTP replies. None quotes what was sent."""

import logging
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from towpath.client.replies import ErrorReply, Problem
from towpath.errors import ProjectError, RetryLaterError, TowpathError, UnreachableError, place_of
from towpath.service.callers import Reason, RefusedError

STATUS: dict[Reason, int] = {
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "too_large": 413,
    "invalid": 422,
    "rate_limited": 429,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "2"}}

log = logging.getLogger("towpath")


def problem_of(error: Exception) -> tuple[int, Problem]:
    if isinstance(error, RefusedError):
        return STATUS[error.reason], Problem(code=error.reason, message=str(error))
    if isinstance(error, RequestValidationError):
        # Deeper parts of a place may be the sender's own keys.
        found = (f"{'.'.join(map(str, one['loc'][:2]))}: {one['msg']}" for one in error.errors()[:5])
        return 422, Problem(code="invalid", message="; ".join(found))
    if isinstance(error, HTTPException):
        return error.status_code, Problem(code=HTTPStatus(error.status_code).name.lower(), message=error.detail)
    if isinstance(error, UnreachableError | RetryLaterError | ProjectError):
        log.warning("%s", error)  # it names servers, users and files, which are no business of a caller's
        return 503, Problem(code="unavailable", message="something that the gateway needs is unavailable; try again")
    log.error("the gateway raised %s%s", type(error).__name__, place_of(error))
    return 500, Problem(code="internal", message="a fault in Towpath; the gateway's log says where")


def reply_to(error: Exception) -> JSONResponse:
    status, problem = problem_of(error)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(status)
    return JSONResponse(ErrorReply(error=problem).model_dump(), status, headers)


async def _handle(_: Request, error: Exception) -> JSONResponse:
    return reply_to(error)


HANDLERS: dict[int | type[Exception], Callable[[Request, Any], Coroutine[Any, Any, Any]]] = dict.fromkeys(
    (TowpathError, RequestValidationError, HTTPException), _handle
)
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorReply, "description": "Refused"},
    503: {"model": ErrorReply, "description": "A server is down, or the gateway is set up wrongly"},
}
