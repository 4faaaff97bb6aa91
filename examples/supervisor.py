"""A supervisor and a sub-agent under one manager, run async, with typed commands.

Run it with `python examples/supervisor.py`. It needs no API key and no database.
"""

import asyncio

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from stand_in import StandIn

from langgraph_context import ContextManager

ctx = ContextManager(window=3_000, summarizer="extractive", commands=True)


def search(query: str) -> str:
    """Search the web."""
    return f"A long page on {query}. " * 2_000


# Each agent has a plan of its own. The researcher's huge results never reach the supervisor.
researcher = create_agent(
    StandIn(calls=[("search", {"query": "tides"})], answer="The moon pulls the sea. " * 40),
    [search],
    name="researcher",
    middleware=[ctx.middleware()],
)


async def research(task: str) -> str:
    """Have the researcher look into something."""
    return (await researcher.ainvoke({"messages": task}))["messages"][-1].text


supervisor = create_agent(
    StandIn(calls=[("research", {"task": "Explain tides."})]),
    [research],
    middleware=[ctx.middleware()],
    checkpointer=InMemorySaver(),
)


async def main():
    config = {"configurable": {"thread_id": "t1"}}
    async with ctx:
        for text in [*["Tell me more about tides."] * 5, "/compact --force", "/context"]:
            state = await supervisor.ainvoke({"messages": text}, config)
            print(f"> {text}\n{state['messages'][-1].text}")


asyncio.run(main())
