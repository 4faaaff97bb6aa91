"""A hand-written ReAct graph, whose one turn reads far more than its window holds.

Run it with `python examples/react_graph.py`. It needs no API key and no database.
"""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from stand_in import StandIn

from langgraph_context import ContextManager, ContextState


def read_log(day: int) -> str:
    """Read one day of the server's log."""
    return "\n".join(
        f"day {day} {hour:02}:00 GET /orders 200 in {hour + 30} ms" for hour in range(24)
    )


ctx = ContextManager(window=2_000)
nodes = ctx.nodes(system_prompt="You find faults in logs.", tools=[read_log])
model = StandIn(calls=[("read_log", {"day": day}) for day in range(12)]).bind_tools([read_log])


def call_model(state: ContextState):
    work = nodes.working_context(state)
    print(
        f"{len(state['messages']):2} messages in the log, {work.token_usage['total']:,} tokens sent"
    )
    return {"messages": [model.invoke(work.messages)]}


builder = StateGraph(ContextState)
builder.add_node("context", nodes.prepare)
builder.add_node("model", call_model)
builder.add_node("tools", ToolNode([read_log]))
builder.add_edge(START, "context").add_edge("context", "model").add_edge("tools", "context")
builder.add_conditional_edges("model", tools_condition)
graph = builder.compile(checkpointer=InMemorySaver())

with ctx:
    graph.invoke(
        {"messages": "Was the shop slow this month?"}, {"configurable": {"thread_id": "t1"}}
    )
    print(ctx.session(graph, "t1").receipt())
