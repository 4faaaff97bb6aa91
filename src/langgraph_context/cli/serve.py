"""`langgraph-context serve`: the HTTP API and the inspector, on this machine only."""

import argparse
import contextlib
import gc
import logging
import os
import re
import secrets
import signal
import socket

from langgraph_context.cli import options, output
from langgraph_context.errors import ConfigurationError

TOKEN_VARIABLE = "LANGGRAPH_CONTEXT_TOKEN"
DEFAULT_PORT = 8765

_ADDRESS = "127.0.0.1"
_TOKEN = re.compile(r"[A-Za-z0-9._~-]{16,}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        f"It listens on {_ADDRESS} only, and every request for data needs its token. That is new "
        f"at each start, unless ${TOKEN_VARIABLE} gives one."
    )
    add = parser.add_argument
    add("--port", type=_port, help=f"0 for any (default: {DEFAULT_PORT}, or any if that is taken)")
    add("--user", metavar="ID", help="show only this user's threads and memories")
    add("--read-only", action="store_true", help="refuse every change")
    add("--open", action="store_true", help="open the inspector in a browser")


def run(args: argparse.Namespace) -> int:
    from langgraph_context.web import EVERY_USER, Caller
    from langgraph_context.web.standalone import Server, application

    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)
    if not _TOKEN.fullmatch(token):
        raise ConfigurationError(
            f"${TOKEN_VARIABLE} needs 16 or more letters, digits or ._~-. Change it or unset it."
        )
    user = EVERY_USER if args.user is None else args.user
    caller = Caller(tenant_id=args.tenant, user_id=user, read_only=args.read_only)
    with _listening(args.port) as listener, options.open_manager(args) as ctx:
        # Also opens the database, so that a wrong one is reported here and not in the browser.
        is_empty = not ctx.sessions.list_sessions(tenant_id=args.tenant, user_id=args.user, limit=1)
        # A fragment is never sent, so the token reaches no log.
        address = f"http://{_ADDRESS}:{listener.getsockname()[1]}/#token={token}"
        server = Server(application(ctx, caller, token))
        output.say(f"Inspector: {address}")
        if is_empty:
            output.say("There are no sessions yet. For one: langgraph-context replay FILE --keep")
        output.say("Press Ctrl-C to stop.")
        if args.open:
            import webbrowser

            webbrowser.open(address)
        logging.basicConfig(format="%(levelname)s: %(message)s")
        # A full collection would else walk every imported module, in the midst of a request.
        gc.freeze()
        # Uvicorn raises a signal again once it has stopped, and the database is still to close.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])
    return 0


def _listening(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((_ADDRESS, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listening(0)
        raise ConfigurationError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Give another --port."
        ) from None
    # Connections inherit it. Without it, a small response can wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, from 0 to 65535")
    return int(text)
