"""Write the fixtures of a new format version: `python -m tests.formats.make v2`."""

import gzip
import shutil
import subprocess
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_context import ContextManager, pin
from langgraph_context.postgres.binaries import find_binaries
from langgraph_context.postgres.embedded import EmbeddedServer
from tests.support.chats import chat, say, thread, with_middleware
from tests.support.models import FakeModel, calling, summariser

RULE = "Never alter the billing table."
FACT = "Ann's boat is called Petrel."
OPENING = [
    pin(HumanMessage(RULE, id="rule")),
    calling(("look", {"order": "AB-12345"}, "call_1")),
    ToolMessage("Shipped to Zürich \x00 on 3 May.", tool_call_id="call_1"),
    AIMessage("It has shipped."),
]
OLD = [("user", "I booked the Lisbon flat for 12 May. How are you?"), ("ai", "Fine. Enjoy it!")]
CONFIG = thread("live", tenant_id="acme", user_id="ann")


def manager(url):
    return ContextManager(window=700, database=url, summarizer=summariser(), background=False)


def make(folder):
    folder.mkdir()
    with (
        tempfile.TemporaryDirectory() as data,
        tempfile.TemporaryDirectory() as archive,
        EmbeddedServer(Path(data)) as server,
    ):
        with manager(server.start()) as ctx:
            ctx.sessions.add_messages("old", OLD, tenant_id="acme", user_id="ann")
            ctx.ageing.run(archive, as_of=date.today() + timedelta(days=400), apply=True)
            ctx.store_memory("acme", "butler", FACT, {"rank": 1}, user_id="ann")
            agent = with_middleware(ctx, FakeModel(), ctx.checkpointer)
            agent.invoke({"messages": [*OPENING, *chat(8, 40), "Well?"]}, CONFIG)
            ctx.session(agent, "live", tenant_id="acme").snapshot("by hand")
            say(agent, "And now?", CONFIG)
            ctx.sessions.export_session("live", folder / "session.json", tenant_id="acme")
            ctx.ageing.back_up(archive)
        options = ["--no-owner", "--schema=langgraph_context", "--extension=vector"]
        dump = subprocess.check_output([find_binaries() / "pg_dump", *options, server.start()])
        (folder / "database.sql.gz").write_bytes(gzip.compress(dump))
        shutil.copytree(archive, folder / "archive")


if __name__ == "__main__":
    make(Path(__file__).with_name(sys.argv[1]))
