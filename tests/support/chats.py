"""Conversations of known size, and graphs to hold them."""

import random

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, StateGraph

from langgraph_context import ContextState

_VOCABULARY = """
    the garden river window morning coffee letter market winter bridge music paper yellow quiet
    walked looked found carried near under after with small old green seemed table road
"""
WORDS = _VOCABULARY.split()


def prose(tokens, seed=0):
    """Return sentences of about this many tokens, which hold nothing worth keeping."""
    chosen = random.Random(seed).choices(WORDS, k=max(1, tokens * 9 // 10))
    return " ".join(f"{' '.join(chosen[at : at + 9])}." for at in range(0, len(chosen), 9))


def turn_text(number, tokens=100):
    return f"Turn {number}. {prose(tokens, number)}"


def chat(turns, tokens=100):
    """Return finished turns, with ids: `u0`, `a0`, `u1` and so on."""
    return [
        message
        for number in range(turns)
        for message in (
            HumanMessage(turn_text(number, tokens), id=f"u{number}"),
            AIMessage(prose(tokens // 2, -number - 1), id=f"a{number}"),
        )
    ]


def thread(thread_id="t1", **ids):
    return {"configurable": {"thread_id": thread_id, **ids}}


def with_middleware(ctx, model, checkpointer=None, system_prompt="Be brief.", tools=(), **options):
    return create_agent(
        model,
        list(tools),
        system_prompt=system_prompt,
        middleware=[*options.pop("middleware", ()), ctx.middleware()],
        checkpointer=checkpointer,
        **options,
    )


def with_nodes(ctx, model, checkpointer=None, system_prompt="Be brief.", *, kind="own"):
    """Return a chat graph. `kind` is "own", "five" (the steps one by one) or "call"."""
    nodes = ctx.nodes(system_prompt=system_prompt)

    def call_model(state):
        return {"messages": [model.invoke(nodes.prompt(state))]}

    steps = ["load_session", "guard", "compress", "retrieve_memory", "compile"]
    sequence = [(name, getattr(nodes, name)) for name in (steps if kind == "five" else ["prepare"])]
    sequence.append(("model", nodes.call(model) if kind == "call" else call_model))
    builder = StateGraph(ContextState).add_sequence(sequence).add_edge(START, sequence[0][0])
    return builder.compile(checkpointer=checkpointer)


def build(plug, ctx, model, checkpointer=None, system_prompt="Be brief."):
    if plug == "middleware":
        return with_middleware(ctx, model, checkpointer, system_prompt)
    return with_nodes(ctx, model, checkpointer, system_prompt, kind=plug)


PLUGS = ["middleware", "own", "five", "call"]


def talk(graph, turns, config=None, *, start=0, tokens=100):
    for number in range(start, start + turns):
        state = graph.invoke(
            {"messages": [("user", turn_text(number, tokens))]}, config or thread()
        )
    return state


def say(graph, text, config=None):
    return graph.invoke({"messages": [("user", text)]}, config or thread())["messages"][-1].text


def extends(prompt, earlier):
    """Say whether a provider's cache of the earlier prompt would serve this one."""
    return [(m.type, m.content) for m in prompt[: len(earlier)]] == [
        (m.type, m.content) for m in earlier
    ]
