"""The checkpointer beside LangGraph's own: storage, time a turn, and throughput."""

import asyncio
import contextlib
import random
import statistics
import tempfile
import time
import uuid
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks import plots
from langgraph_context.postgres.connections import connect
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.embedded import EmbeddedServer
from langgraph_context.sessions.checkpointer import Checkpointer

POOL_SIZE = 16
THREADS = 32
WINDOW = 8000

WORDS = """the a of to and in that it for on with as was we they this from at by not order invoice
customer refund meeting report server release budget contract schedule delivery review account
payment warehouse supplier quarter forecast incident backup network ticket design estimate team
asked agreed moved checked sent found needs changed approved delayed finished opened planned
tomorrow monday morning later again still already almost early next last new old small large"""

TABLE_BYTES = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relkind = 'r' AND relnamespace::regnamespace::text IN ('public', 'langgraph_context')
"""


def text(seed, words):
    chosen = random.Random(seed).choices(WORDS.split(), k=words)
    sentences = (" ".join(chosen[at : at + 10]).capitalize() for at in range(0, words, 10))
    return ". ".join(sentences) + "."


def reply(state):
    return {"messages": [AIMessage(text(f"reply {len(state['messages'])}", 80))]}


class Replier(BaseChatModel):
    @property
    def _llm_type(self):
        return "replier"

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        message = AIMessage(text(messages[-1].text, 80))
        return ChatResult(generations=[ChatGeneration(message=message)])


def chat(checkpointer):
    builder = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
    return builder.compile(checkpointer=checkpointer)


async def turn(graph, thread_id, number):
    """Run one turn, and return its seconds."""
    message = HumanMessage(text(f"question {number}", 30))
    started = time.perf_counter()
    state = await graph.ainvoke({"messages": [message]}, {"configurable": {"thread_id": thread_id}})
    seconds = time.perf_counter() - started
    if len(state["messages"]) != 2 * number + 2:
        raise AssertionError(f"turn {number} of {thread_id} has {len(state['messages'])} messages")
    return seconds


def new_database(server):
    name = f"bench_{uuid.uuid4().hex}"
    with connect(server.start()) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return server.start().replace("/postgres?", f"/{name}?")


def stored_bytes(url):
    with connect(url) as conn:
        return conn.execute(TABLE_BYTES).fetchone()[0]


@contextlib.asynccontextmanager
async def savers(server):
    """Yield each saver's graph and the URL of its own database. Both have a pool of one size."""
    urls = {"stock": new_database(server), "ours": new_database(server)}
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    pool = AsyncConnectionPool(urls["stock"], max_size=POOL_SIZE, kwargs=options, open=False)
    async with pool:
        with Database(urls["ours"], pool_size=POOL_SIZE) as database:
            both = {"stock": AsyncPostgresSaver(pool), "ours": Checkpointer(database)}
            for saver in both.values():
                await saver.setup()
            yield {name: chat(saver) for name, saver in both.items()}, urls


async def one_long_chat(server, turns):
    """Take turns alternately, so that both savers meet the same load on the machine."""
    async with savers(server) as (graphs, urls):
        seconds, rows = {name: [] for name in graphs}, []
        for number in range(turns):
            for name, graph in graphs.items():
                seconds[name].append(await turn(graph, "long", number))
            if (number + 1) % (turns // 10) == 0:
                recent = {name: times[-(turns // 20) :] for name, times in seconds.items()}
                rows.append(
                    {
                        "turns": number + 1,
                        "bytes": {name: stored_bytes(url) for name, url in urls.items()},
                        "ms": {n: 1000 * statistics.median(t) for n, t in recent.items()},
                    }
                )
        cold = []
        with Database(urls["ours"]) as database:
            for number in range(turns, turns + 5):
                cold.append(await turn(chat(Checkpointer(database)), "long", number))
        return rows, 1000 * statistics.median(cold)


async def many_chats(server, turns, rounds=5):
    """Run every thread at once, and alternate the savers between rounds."""

    async def converse(graph, thread, numbers):
        for number in numbers:
            await turn(graph, f"thread-{thread}", number)

    each = turns // rounds
    async with savers(server) as (graphs, _):
        seconds = {name: [] for name in graphs}
        for first in range(0, turns, each):
            for name, graph in graphs.items():
                numbers, started = range(first, first + each), time.perf_counter()
                await asyncio.gather(*(converse(graph, t, numbers) for t in range(THREADS)))
                seconds[name].append(time.perf_counter() - started)
    return {
        "turns_each": turns,
        "turns_per_second": {n: THREADS * turns / sum(s) for n, s in seconds.items()},
        "first_round": {n: THREADS * each / s[0] for n, s in seconds.items()},
        "last_round": {n: THREADS * each / s[-1] for n, s in seconds.items()},
    }


def with_middleware(server, turns):
    """Return the bytes of every table, the memory index and snapshots included."""
    from langgraph_context import ContextManager

    url, sizes = new_database(server), []
    with ContextManager(window=WINDOW, database=url, background=False) as ctx:
        agent = create_agent(
            Replier(), middleware=[ctx.middleware()], checkpointer=ctx.checkpointer
        )
        ctx.sessions.list_sessions()
        empty = stored_bytes(url)
        for number in range(turns):
            message = HumanMessage(text(f"question {number}", 30))
            agent.invoke({"messages": [message]}, {"configurable": {"thread_id": "long"}})
            if number + 1 in (turns // 10, turns):
                sizes.append({"turns": number + 1, "bytes": stored_bytes(url) - empty})
    return sizes


def measure(quick=False):
    turns = 100 if quick else 1000
    with tempfile.TemporaryDirectory() as folder, EmbeddedServer(Path(folder)) as server:
        long_chat, cold = asyncio.run(one_long_chat(server, turns))
        return {
            "long_chat": long_chat,
            "cold_ms": cold,
            "throughput": asyncio.run(many_chats(server, 5 if quick else 100)),
            "middleware": with_middleware(server, turns),
        }


def table(results):
    lines = [
        "| turns | stock, MB | ours, MB | times less | stock, ms | ours, ms | times faster |",
        "|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for row in (results["long_chat"][at] for at in (0, 2, -1)):
        size, ms = row["bytes"], row["ms"]
        lines.append(
            f"| {row['turns']:,} | {size['stock'] / 1e6:.1f} | {size['ours'] / 1e6:.1f} "
            f"| {size['stock'] / size['ours']:.1f} | {ms['stock']:.1f} | {ms['ours']:.1f} "
            f"| {ms['stock'] / ms['ours']:.1f} |"
        )
    lines += [
        "",
        f"With nothing cached, ours takes {results['cold_ms']:.0f} ms for the next turn.",
        "",
        f"| {THREADS} threads at once | stock, turns/s | ours, turns/s | ratio |",
        "|---|--:|--:|--:|",
    ]
    throughput = results["throughput"]
    for label, key in (
        (f"all {throughput['turns_each']} turns of each", "turns_per_second"),
        ("the first fifth", "first_round"),
        ("the last fifth", "last_round"),
    ):
        stock, ours = throughput[key]["stock"], throughput[key]["ours"]
        lines.append(f"| {label} | {stock:.0f} | {ours:.0f} | {ours / stock:.1f} |")
    few, many = results["middleware"]
    lines += [
        "",
        f"With the middleware on, {few['turns']:,} turns add {few['bytes'] / 1e6:.2f} MB and "
        f"{many['turns']:,} add {many['bytes'] / 1e6:.2f} MB: "
        f"{many['bytes'] / few['bytes']:.1f} times the bytes.",
    ]
    return "\n".join(lines)


def plot(results, path):
    def series(key, unit):
        return {
            label: {row["turns"]: row[key][name] / unit for row in results["long_chat"]}
            for name, label in (("ours", "langgraph-context"), ("stock", "AsyncPostgresSaver"))
        }

    with plots.figure(path, 2) as (size, speed):
        plots.lines(size, series("bytes", 1e6), title="Storage", xlabel="turns", ylabel="MB")
        plots.lines(speed, series("ms", 1), title="A turn's time", xlabel="turns", ylabel="ms")
