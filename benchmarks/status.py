"""The status of a 200,000-token thread, and the terminal's usage bar after a turn."""

import io
import random
import statistics
import tempfile
import time
from collections import defaultdict

from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage
from rich.console import Console

from benchmarks.filler import small_talk
from langgraph_context import ContextManager, MemorySettings
from langgraph_context.display.chat.conversation import Chat, Conversation, chat_graph
from langgraph_context.display.terminal import usage_line
from langgraph_context.models.vocabularies import bundled

# Sentences in a message: as in a chat about code, and as in a messenger.
SHAPES = {"long messages": 20, "short messages": 2}
PEER = "`get_state` and tiktoken on the log"


def history(ctx, tokens, sentences):
    rng, messages = random.Random(0), []
    while tokens > 0:
        turn = [kind(small_talk(rng, sentences)) for kind in (HumanMessage, AIMessage)]
        tokens -= ctx.estimate_tokens(turn)
        messages += turn
    return messages


def timings(ctx, thread_id, turns):
    """Time each way after every turn, in an order that rotates."""
    graph = chat_graph(ctx, FakeListChatModel(responses=["Noted."]), "Be brief.")
    conversation = Conversation(Chat(ctx=ctx, graph=graph, tenant_id=None, user_id=None), thread_id)
    console, count = Console(file=io.StringIO(), force_terminal=True), bundled("cl100k_base")
    config = {"configurable": {"thread_id": thread_id}}
    ways = {
        "status, from storage": ctx.session(None, thread_id).status,
        "status, through the graph": ctx.session(graph, thread_id).status,
        "the chat's bar": lambda: console.print(usage_line(conversation.session.status())),
        PEER: lambda: sum(count(m.text) for m in graph.get_state(config).values["messages"]),
    }
    taken, names = defaultdict(list), list(ways)
    for turn in range(turns):
        conversation.add(f"Turn {turn}.")
        conversation.reply(lambda _: None)
        ctx.flush()
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            started = time.perf_counter(), time.thread_time()
            ways[name]()
            taken[name].append((time.perf_counter() - started[0], time.thread_time() - started[1]))
    return {name: taken[name] for name in names}


def measure(quick=False):
    tokens, turns = (20_000, 4) if quick else (200_000, 8)
    # Indexing so long a backlog takes minutes, and a status does not read the index.
    memory = MemorySettings(index_turns=False, recall=False)
    results = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ContextManager(
            window=tokens * 2, database=folder, summarizer="extractive", memory=memory
        ) as ctx,
    ):
        for shape, sentences in SHAPES.items():
            messages = ctx.sessions.add_messages(shape, history(ctx, tokens, sentences))
            medians = {
                name: [statistics.median(column) * 1000 for column in zip(*times, strict=True)]
                for name, times in timings(ctx, shape, turns).items()
            }
            results[f"{tokens:,} tokens in {len(messages):,} {shape}"] = {
                name: {
                    "ms": round(wall, 1),
                    "ms of CPU": round(cpu, 1),
                    "times faster": round(medians[PEER][0] / wall, 1),
                }
                for name, (wall, cpu) in medians.items()
            }
    return results
