"""A thread's live events, as server-sent events."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from fastapi.responses import StreamingResponse

from langgraph_context.concurrency import run_blocking
from langgraph_context.errors import ContextError
from langgraph_context.events import Event
from langgraph_context.web.access import Thread
from langgraph_context.web.views import StatusView
from langgraph_context.web.watcher import Standing
from langgraph_context.web.wire import encoded, problem_of

# Proxies close a silent connection, and a GPU's memory changes with no turn.
_HEARTBEAT_SECONDS = 15.0
_GPU_SECONDS = 3.0
_MOST_EVENTS = 100


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


class _Inbox:
    """Filled from any thread. A slow client gets only the newest standing."""

    def __init__(self, standing: Standing) -> None:
        self.standing: Standing | Exception | None = standing
        self.events: list[Event] = []
        self.has_news = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def put(self, news: Event | Standing | Exception | None) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._take, news)

    async def wait(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.has_news.wait(), seconds)
        has_news = self.has_news.is_set()
        self.has_news.clear()
        return has_news

    def _take(self, news: Event | Standing | Exception | None) -> None:
        if isinstance(news, Event):
            self.events = [*self.events, news][-_MOST_EVENTS:]
        else:
            self.standing = news
        self.has_news.set()


async def events_of(thread: Thread, seconds: float) -> AsyncIterator[str]:
    """The stream ends after a while, so that the client must show again who it is."""
    clock, inbox = asyncio.get_running_loop().time, _Inbox(thread.standing)
    end, shown = clock() + seconds, None
    with _listening(thread, inbox):
        while True:
            standing, events, inbox.events = inbox.standing, inbox.events, []
            if isinstance(standing, Exception):
                yield _message("problem", problem_of(standing)[1])
                return
            if standing is None or not thread.access.reaches(standing):
                yield _message("gone", {"thread_id": thread.id})
                return
            for event in events:
                yield _message("event", event.as_dict())
            try:
                status = await run_blocking(StatusView.of, replace(thread, standing=standing))
            except ContextError as error:
                yield _message("problem", problem_of(error)[1])
                return
            yield ": unchanged\n\n" if status == shown else _message("status", status)
            shown = status
            pause = _GPU_SECONDS if status.gpu else _HEARTBEAT_SECONDS
            while not await inbox.wait(min(pause, end - clock())) and clock() < end:
                if status.gpu:
                    break
                yield ": unchanged\n\n"
            if clock() >= end:
                return


@contextlib.contextmanager
def _listening(thread: Thread, inbox: _Inbox) -> Iterator[None]:
    access = thread.access

    def hear(event: Event) -> None:
        if (event.scope.tenant, event.scope.thread_id) == (access.tenant, thread.id):
            inbox.put(event)

    unsubscribe = thread.ctx.subscribe(hear)
    try:
        with access.watcher.watching(access.tenant, thread.id, thread.standing, inbox.put):
            yield
    finally:
        unsubscribe()


def _message(name: str, data: object) -> str:
    return f"event: {name}\ndata: {encoded(data)}\n\n"
