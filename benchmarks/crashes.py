"""Kills a worker, and the server under it, at random moments, then audits the thread.

A turn is acknowledged once `invoke` has returned it. Each must be stored exactly once.
"""

import contextlib
import itertools
import logging
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from langgraph_context.errors import StorageError
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.embedded import EmbeddedServer
from langgraph_context.sessions.checkpointer import Checkpointer
from langgraph_context.sessions.store import SessionStore

CONFIG = {"configurable": {"thread_id": "chat", "tenant_id": "acme"}}
PATIENCE_SECONDS = 120


def reply(state):
    return {"messages": [AIMessage(f"re: {state['messages'][-1].content}")]}


def work(url, name, acknowledge):
    """Take turns until killed. A run that was cut off is resumed first, as a host would."""
    logging.getLogger("psycopg").setLevel(logging.ERROR)  # it warns of each dead connection
    store = SessionStore(Database(url))
    builder = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply")
    graph = builder.compile(checkpointer=store.checkpointer)
    for number in itertools.count():
        try:
            if store.recovery("chat", tenant_id="acme"):
                graph.invoke(None, CONFIG)
                acknowledge.send(("resumed", None))
            graph.invoke({"messages": f"{name}.{number}"}, CONFIG)
        except StorageError:
            acknowledge.send(("refused", None))
            time.sleep(0.05)
        else:
            acknowledge.send(("turn", f"{name}.{number}"))


class Worker:
    """A process that takes turns, and what it has reported."""

    def __init__(self, context, url, name, reports):
        self._reports = reports
        self._pipe, writer = context.Pipe(duplex=False)
        self._process = context.Process(target=work, args=(url, name, writer))
        self._process.start()
        writer.close()

    def await_new_turn(self):
        self._drain()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._pipe.poll(max(0, deadline - time.monotonic())):
            self._reports.append(self._pipe.recv())
            if self._reports[-1][0] == "turn":
                return
        raise TimeoutError("the worker did not get going")

    def kill(self):
        self._process.kill()
        self._process.join()
        self._drain()

    def _drain(self):
        with contextlib.suppress(EOFError):
            while self._pipe.poll():
                self._reports.append(self._pipe.recv())


def kill_server(server):
    """Kill every process of the server, so that none of them flushes anything."""
    main = psutil.Process(server.pid)
    main.suspend()
    processes = [*main.children(), main]
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    # Until it is dead its socket accepts, and it would pass for a running server.
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.01)


def audit(acknowledged, stored):
    counts = Counter(stored)
    return {
        "lost": sum(not (counts[turn] and counts[f"re: {turn}"]) for turn in acknowledged),
        "doubled": sum(count > 1 for count in counts.values()),
        "unanswered": sum(
            said.startswith("re: ") or replied != f"re: {said}"
            for said, replied in zip(stored[::2], stored[1::2], strict=False)
        ),
    }


def measure(quick=False, seed=0):
    worker_kills, server_kills = (5, 1) if quick else (50, 10)
    rng, reports = random.Random(seed), []
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([SessionStore.__module__, Checkpointer.__module__])
    with tempfile.TemporaryDirectory() as folder, EmbeddedServer(Path(folder)) as server:
        url = server.start()
        for life in range(worker_kills):
            worker = Worker(context, url, str(life), reports)
            try:
                worker.await_new_turn()
                if life % (worker_kills // server_kills) == 0:
                    time.sleep(rng.uniform(0, 0.1))
                    kill_server(server)
                    server.start()
                    worker.await_new_turn()
                time.sleep(rng.uniform(0, 0.1))
            finally:
                worker.kill()
        with Database(url) as database:
            stored = SessionStore(database).get_session_messages("chat", None, tenant_id="acme")
    acknowledged = [turn for kind, turn in reports if kind == "turn"]
    return {
        "worker_kills": worker_kills,
        "server_kills": server_kills,
        "acknowledged": len(acknowledged),
        "resumed": reports.count(("resumed", None)),
        "refused": reports.count(("refused", None)),
        **audit(acknowledged, [message.content for message in stored]),
    }


def table(results):
    rows = (list(results), ["--:"] * len(results), [f"{n:,}" for n in results.values()])
    return "\n".join(f"| {' | '.join(row).replace('_', ' ')} |" for row in rows)
