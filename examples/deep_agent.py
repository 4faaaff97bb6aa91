"""A deepagents agent, with this library in place of its summariser.

Run it with `python examples/deep_agent.py`, after `pip install deepagents`. It needs no API key.
"""

import tempfile

from deepagents import create_deep_agent
from stand_in import StandIn

from langgraph_context import ContextManager

NOTES = "We went through the plan for the move, room by room, and agreed on most of it. " * 40

with (
    tempfile.TemporaryDirectory() as folder,
    ContextManager(window=6_000, database=folder, summarizer="extractive") as ctx,
):
    agent = create_deep_agent(
        StandIn(calls=[("ls", {"path": "/"})]),
        middleware=[ctx.middleware(replaces="SummarizationMiddleware")],
        checkpointer=ctx.checkpointer,
    )
    config = {"configurable": {"thread_id": "t1", "tenant_id": "acme"}}
    for _ in range(8):
        agent.invoke({"messages": NOTES}, config)

    session = ctx.session(agent, "t1", tenant_id="acme")
    print(session.status())
    snapshot = session.clear()
    print("After a clear:", len(session.messages()), "messages")
    session.restore(snapshot.id)
    print("After a restore:", len(session.messages()), "messages")
