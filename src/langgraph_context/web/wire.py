"""How a route's result, or its error, becomes a response."""

import dataclasses
import functools
import inspect
import json
import math
from collections.abc import Callable, Coroutine, Mapping
from datetime import date
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from langgraph_context import errors
from langgraph_context.logs import Logger

log = Logger(__name__)

PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

_STATUSES: dict[type[Exception], int] = {
    errors.TenantError: 403,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.CorruptionError: 409,
    errors.InputError: 422,
    errors.ConfigurationError: 422,
    errors.BudgetError: 422,
}
_UNAVAILABLE = 503


@dataclasses.dataclass(frozen=True, slots=True)
class Problem:
    #: The cause and the remedy.
    detail: str


def encoded(value: object) -> str:
    """Return JSON in ASCII. FastAPI's own fails on the lone surrogates that a message may hold."""
    return json.dumps(_plain(value), separators=(",", ":"))


def problem_of(error: Exception) -> tuple[int, Problem]:
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, Problem(str(error))
    # Such a message can name a host, a user of the database or a path, so it stays here.
    cause = str(error) if isinstance(error, errors.ContextError) else None
    log.warning("request_failed", error=type(error).__name__, cause=cause)
    return _UNAVAILABLE, Problem(
        f"The server could not do this ({type(error).__name__}). Try again, or see its log."
    )


def as_response(value: object, status: int = 200) -> Response:
    if value is None:
        return Response(status_code=204, headers=PRIVATE)
    return Response(encoded(value), status, PRIVATE, "application/json")


class Route(APIRoute):
    """Encodes results and errors itself, as a router cannot add handlers to its host's app."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        @functools.wraps(endpoint)
        def respond(**arguments: Any) -> Response:
            result = endpoint(**arguments)
            status = options.get("status_code") or 200
            return result if isinstance(result, Response) else as_response(result, status)

        is_async = inspect.iscoroutinefunction(endpoint)
        super().__init__(path, endpoint if is_async else respond, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
                return as_response(Problem("; ".join(faults)), 422)
            except errors.ContextError as error:
                status, problem = problem_of(error)
                return as_response(problem, status)

        return handle_errors


def routes_for(tag: str, prefix: str = "") -> APIRouter:
    refused: dict[int | str, Any] = {"4XX": {"model": Problem, "description": "Refused"}}
    return APIRouter(prefix=prefix, tags=[tag], route_class=Route, responses=refused)


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return value.isoformat() if isinstance(value, date) else str(value)
