"""`create_agent` with approval of tool calls, a structured answer and a fallback model.

Run it with `python examples/approvals.py`. It needs no API key.
"""

import tempfile

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelFallbackMiddleware
from langchain.agents.structured_output import ToolStrategy
from langgraph.types import Command
from pydantic import BaseModel
from stand_in import StandIn

from langgraph_context import ContextManager


class Outcome(BaseModel):
    """What was done for the customer."""

    refunded: bool


def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}. " + "The ledger was updated and the warehouse was told. " * 30


def make_agent(ctx):
    fallback = StandIn(calls=[("refund", {"order": "A-17"}), ("Outcome", {"refunded": True})])
    return create_agent(
        StandIn(is_down=True),
        [refund],
        response_format=ToolStrategy(Outcome),
        middleware=[
            HumanInTheLoopMiddleware({"refund": True}),
            ModelFallbackMiddleware(fallback),
            ctx.middleware(),  # Last, so that it sees which model is called.
        ],
        checkpointer=ctx.checkpointer,
    )


config = {"configurable": {"thread_id": "t1", "tenant_id": "acme"}}
approve = Command(resume={"decisions": [{"type": "approve"}]})

with tempfile.TemporaryDirectory() as folder:
    settings = {"window": 1_500, "database": folder, "summarizer": "extractive"}

    with ContextManager(**settings) as ctx:
        agent = make_agent(ctx)
        for _ in range(5):
            agent.invoke({"messages": "Please refund my order."}, config)
            agent.invoke(approve, config)
        paused = agent.invoke({"messages": "And once more."}, config)
        print(
            "Waiting for approval of:",
            paused["__interrupt__"][0].value["action_requests"][0]["name"],
        )

    # The paused run is in the database, so another process could approve it days later.
    with ContextManager(**settings) as ctx:
        agent = make_agent(ctx)
        print("Outcome:", agent.invoke(approve, config)["structured_response"])
        print(ctx.session(agent, "t1", tenant_id="acme").status())
