"""A platform that mounts the router, and a real server to run it on."""

import contextlib
import json
import socket
import threading
from typing import Annotated

from fastapi import FastAPI, Header

from langgraph_context.web import EVERY_USER, Caller, router
from langgraph_context.web.standalone import Server
from tests.support.chats import chat, say, thread, with_middleware
from tests.support.models import FakeModel

ANN = {"x-tenant": "acme", "x-user": "ann"}
BO = {"x-tenant": "acme", "x-user": "bo"}
OPERATOR = {"x-tenant": "acme", "x-user": "*"}

Given = Annotated[str | None, Header()]


async def identify(x_tenant: Given = None, x_user: Given = None, x_read_only: Given = None):
    if x_user is None:
        return None
    user = EVERY_USER if x_user == "*" else x_user
    return Caller(tenant_id=x_tenant, user_id=user, read_only=bool(x_read_only))


def host(ctx, **options):
    app = FastAPI()
    app.include_router(router(ctx, identify=identify, **options), prefix="/context")
    return app


def of(thread_id="t1", user="ann", tenant="acme"):
    return thread(thread_id, tenant_id=tenant, user_id=user)


def converse(ctx, text="What now?", *, turns=0, config=None, model=None):
    """Give a thread some turns as if they had been had, and then one real turn."""
    config = config or of()
    agent = with_middleware(ctx, model or FakeModel(), ctx.checkpointer)
    if not turns:
        return say(agent, text, config)
    return agent.invoke({"messages": [*chat(turns), ("user", text)]}, config)["messages"][-1].text


@contextlib.contextmanager
def serving(app, port=0):
    """Yield the address of a server on loopback."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = Server(app)
        runner = threading.Thread(target=server.run, args=([listener],))
        runner.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            while runner.is_alive():
                server.should_exit = server.started
                runner.join(0.02)


def events_in(response):
    """Yield the name and data of each server-sent event."""
    for line in response.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)
