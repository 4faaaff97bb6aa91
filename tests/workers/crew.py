"""Managers that share a database, and workers on threads of the test's own process."""

import contextlib
import threading
import time

from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_context import CompactionSettings, ContextManager
from langgraph_context.postgres.connections import connect
from langgraph_context.workers.tickets import Ticket
from tests.support.chats import chat, thread, with_middleware
from tests.support.models import FakeModel

SUMMARY = "They spoke of the garden, the river and the market."


class Gate:
    """A summariser's reply, which waits to be let through."""

    def __init__(self, text=SUMMARY):
        self.text, self.reached, self.opened = text, threading.Event(), threading.Event()

    def __call__(self, _):
        self.reached.set()
        self.opened.wait(60)
        return self.text


def manager(url, summarizer=None, **options):
    options.setdefault("embeddings", DeterministicFakeEmbedding(size=16))
    options.setdefault("compaction", CompactionSettings(summarizer_window=8000))
    options.setdefault("background", "workers")
    summarizer = summarizer or FakeModel(reply=SUMMARY)
    return ContextManager(window=2000, database=url, summarizer=summarizer, **options)


def eventually(check, seconds=60):
    end = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < end, "It did not come to pass."
        time.sleep(0.03)
    return found


@contextlib.contextmanager
def working(ctx, **settings):
    """Yield a worker that agents already know of."""
    worker = ctx.worker(**{"poll_every": 0.05, "retry_after": 0.01, **settings})
    worker.setup()
    running = threading.Thread(target=worker.run)
    running.start()
    try:
        eventually(lambda: any(jobs.has_worker for jobs in worker.status()))
        yield worker
    finally:
        worker.stop()
        running.join()


def promise_workers(ctx):
    """Make agents queue their jobs, with no worker yet to take them. Return the queue."""
    worker = ctx.worker()
    worker.setup()
    worker._queue.serve(worker.kinds, 600)
    return worker._queue


def drain(ctx, **settings):
    ctx.worker(**{"poll_every": 0.05, "retry_after": 0.01, **settings}).run(until_idle=True)


def overflow(ctx, thread_id="t1", checkpointer=None, model=None, **ids):
    """Take a turn in a thread that is too long, so that a summary is wanted. Return its graph."""
    graph = with_middleware(ctx, model or FakeModel(), checkpointer or ctx.checkpointer)
    config = thread(thread_id, **ids)
    graph.update_state(config, {"messages": chat(14)}, as_node="model")
    graph.invoke({"messages": [("user", "And the bridge?")]}, config)
    ctx.flush()
    return graph


def embed_job(tenant, thread_id=None):
    return Ticket(kind="embed", tenant=tenant, thread_id=thread_id)


def rows(url, query, *values):
    with connect(url) as conn:
        conn.execute("SET search_path = langgraph_context, langgraph_context_queue, public")
        cursor = conn.execute(query, values or None)
        return cursor.fetchall() if cursor.description else []


def count(url, table_and_filter):
    return rows(url, f"SELECT count(*) FROM {table_and_filter}")[0][0]
