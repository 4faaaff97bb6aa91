import os
import re
import signal
import socket
import subprocess
import sys

import httpx
import pytest
from fastapi.testclient import TestClient

from langgraph_context.cli import main
from langgraph_context.web import EVERY_USER, Caller
from langgraph_context.web.standalone import application
from tests.support.hosts import converse, events_in, of

TOKEN = "0123456789abcdef"


def test_a_request_needs_the_token_our_host_and_our_origin(ctx):
    app = application(ctx, Caller(tenant_id=None, user_id=EVERY_USER), TOKEN)
    client = TestClient(app, base_url="http://127.0.0.1:8765")

    def status(token=TOKEN, **headers):
        bearer = {"authorization": f"Bearer {token}".encode()} if token else {}
        return client.get("/sessions", headers=bearer | headers).status_code

    assert [status(), status(host="localhost:9000"), status(host="[::1]:8765")] == [200] * 3
    assert status(origin="http://127.0.0.1:8765") == 200
    assert [status(None), status(TOKEN[:-1]), status("ü" * 16)] == [401] * 3
    assert [status(host="localhost.example"), status(host="example.org:8765")] == [403] * 2
    assert [status(origin="http://127.0.0.1:3000"), status(origin="null")] == [403] * 2
    assert client.get("/", headers={"host": "example.org"}).status_code == 403


def test_a_taken_port_or_a_weak_token_gets_one_line(capsys, monkeypatch, database_url):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert main(["serve", "--port", port, "--database", database_url]) == 1
    monkeypatch.setenv("LANGGRAPH_CONTEXT_TOKEN", "secret")
    assert main(["serve", "--port", "0", "--database", database_url]) == 1

    first, second = capsys.readouterr().err.splitlines()
    assert first.endswith("Give another --port.")
    assert "needs 16 or more" in second


@pytest.mark.system
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_one_user_and_stops_cleanly_with_a_stream_open(ctx, ordinary_url, stop):
    converse(ctx)
    converse(ctx, config=of("t2", user="bo"))
    command = [sys.executable, "-m", "langgraph_context", "serve", "--port", "0", "--read-only"]
    command += ["--database", ordinary_url, "--tenant", "acme", "--user", "ann"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"LANGGRAPH_CONTEXT_TOKEN": ""}
    with subprocess.Popen(command, env=environment, **pipes) as server:
        try:
            printed = re.fullmatch(r"Inspector: (\S+)#token=(\S+)\n", server.stdout.readline())
            headers = {"authorization": f"Bearer {printed[2]}"}
            with httpx.Client(base_url=printed[1], headers=headers, timeout=60) as client:
                assert [s["thread_id"] for s in client.get("sessions").json()["sessions"]] == ["t1"]
                assert client.post("sessions/t1/clear").status_code == 403
                with client.stream("GET", "sessions/t1/events") as response:
                    next(stream := events_in(response))
                    server.send_signal(stop)
                    assert (server.wait(60), server.stderr.read()) == (0, "")
                    stream.close()
        finally:
            server.kill()
