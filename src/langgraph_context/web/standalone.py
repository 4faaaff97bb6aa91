"""The API and the inspector on their own, for the person at this machine."""

import asyncio
import hmac
import re
import socket
from importlib.metadata import version
from typing import Annotated

import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from langgraph_context.manager import ContextManager
from langgraph_context.web.access import Caller
from langgraph_context.web.api import router
from langgraph_context.web.wire import Problem, as_response

# Any port, since a tunnel may give it another.
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d{1,5})?", re.IGNORECASE)

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def application(ctx: ContextManager, caller: Caller, token: str) -> FastAPI:
    """Return an app in which whoever has the token is this caller."""

    async def identify(bearer: Bearer) -> Caller:
        if bearer is None or not hmac.compare_digest(bearer.credentials.encode(), token.encode()):
            raise HTTPException(
                401,
                "The token is missing or wrong. Open the address that serve printed.",
                {"WWW-Authenticate": "Bearer"},
            )
        return caller

    # FastAPI's pages of documentation load their scripts from a CDN.
    app = FastAPI(
        title="langgraph-context",
        version=version("langgraph-context"),
        docs_url=None,
        redoc_url=None,
    )
    app.include_router(router(ctx, identify=identify))
    app.add_middleware(_OnlyFromHere)
    return app


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        super().__init__(uvicorn.Config(app, log_level="warning", proxy_headers=False, ws="none"))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Hang up first. An event stream would otherwise hold the exit for minutes."""
        for connection in list(self.server_state.connections):
            connection.transport.close()
        await asyncio.sleep(0)
        await super().shutdown(sockets)


class _OnlyFromHere:
    """Refuses another site's page, and a name that was pointed at this machine to pass for ours."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = _refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        await (as_response(Problem(refusal), 403) if refusal else self._app)(scope, receive, send)


def _refusal(headers: Headers) -> str | None:
    host = headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        return "This server answers only as localhost or 127.0.0.1. Use one of those names."
    if headers.get("origin", f"http://{host}") != f"http://{host}":
        return "This server answers only its own page. To call it from yours, mount the router."
    return None
