"""Small real graphs for the tests of the session tier."""

import uuid
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import interrupt


def config(thread_id="t", tenant_id=None, **more):
    tenant = {} if tenant_id is None else {"tenant_id": tenant_id}
    return {"configurable": {"thread_id": thread_id, **tenant, **more}}


def answer(state):
    """Echo the last message. "ask" waits for the user, and "fail" raises."""
    last = state["messages"][-1]
    if last.content == "fail":
        raise RuntimeError("the model is down")
    said = interrupt("which?") if last.content == "ask" else last.content
    return {"messages": [AIMessage(f"re: {said}", id=f"re-{last.id}")]}


def chat(checkpointer, node=answer, state=MessagesState):
    builder = StateGraph(state).add_node("answer", node).add_edge(START, "answer")
    return builder.compile(checkpointer=checkpointer)


def delta_state(snapshot_frequency=1000):
    def merge(messages, writes):
        for write in writes:
            messages = add_messages(messages, write)
        return messages

    def gather(notes, writes):
        return notes + [note for write in writes for note in write]

    class State(TypedDict):
        messages: Annotated[list, DeltaChannel(merge, snapshot_frequency=snapshot_frequency)]
        notes: Annotated[list, DeltaChannel(gather, snapshot_frequency=snapshot_frequency)]

    return State


def say(graph, text, *place, **more):
    """Run a turn, and return the text of every message of the thread."""
    message = HumanMessage(text, id=uuid.uuid4().hex)
    return texts(graph.invoke({"messages": [message]}, config(*place, **more))["messages"])


def texts(messages):
    return [message.content for message in messages]


def rows(database, table, thread_id="t"):
    with database.across_tenants() as conn:
        query = f"SELECT count(*) FROM {table} WHERE thread_id = %s"
        return conn.execute(query, [thread_id]).fetchone()[0]


def occurrences(database, text):
    """Count the rows, of every table, that hold a text as text or as bytes."""
    with database.across_tenants() as conn:
        tables = conn.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        query = "SELECT count(*) FROM {} r WHERE strpos(r::text, %s) + strpos(r::text, %s) > 0"
        return sum(
            conn.execute(query.format(table), [text, text.encode().hex()]).fetchone()[0]
            for (table,) in tables.fetchall()
        )
