"""Logic is written once, as blocking code; async callers reach it through worker threads.

So the sync API works inside a running loop, the async API works on any loop (Windows' proactor
included), and neither queries nor token counting ever hold up a loop.
"""

import asyncio
import contextvars
import functools
import os
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from queue import Empty, SimpleQueue
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MAX_THREADS = 64
_IDLE_SECONDS = 5.0

# Not the loop's default executor: an application's slow sync tools can fill that one.
_executor: ThreadPoolExecutor | None = None
_executor_lock = threading.Lock()
_busy: set[Future[Any]] = set()
_idle: list["_Helper"] = []

#: The loop of the async caller on whose behalf this thread works, if there is one.
calling_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "calling_loop", default=None
)


class Background(threading.Thread):
    """A daemon, so that a call which hangs cannot keep the process from ending."""

    def __init__(self, name: str, target: Callable[..., object], *args: object) -> None:
        super().__init__(None, target, f"langgraph-context-{name}", args, daemon=True)
        self.began: float = work_began()


class _Helper(Background):
    """Takes one call after another, since starting a thread costs as much as a small search."""

    def __init__(self) -> None:
        super().__init__("helper", self._serve)
        #: Calls, each with its future and the time it was asked for. None ends the thread.
        self.inbox: SimpleQueue[tuple[Callable[[], Any], Future[Any], float] | None] = SimpleQueue()
        self.start()

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        try:
            call = self.inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(self)
            except ValueError:  # taken just now, so a call is on its way
                return True
            return False
        if call is None:
            return False
        function, future, self.began = call
        try:
            settle = functools.partial(future.set_result, contextvars.Context().run(function))
        except BaseException as error:
            settle = functools.partial(future.set_exception, error)
        # Idle before the caller wakes, so that its next call finds this thread.
        _idle.append(self)
        settle()
        return True


def start_call(function: Callable[[], T]) -> Future[T]:
    """Start a call that may hang, on a daemon thread that no other call is using."""
    future: Future[T] = Future()
    (_take_idle() or _Helper()).inbox.put((function, future, work_began()))
    return future


def _take_idle() -> _Helper | None:
    try:
        return _idle.pop()
    except IndexError:
        return None


def work_began() -> float:
    """Return when this thread's background work was asked for. On any other thread, that is now."""
    thread = threading.current_thread()
    return thread.began if isinstance(thread, Background) else time.monotonic()


async def run_blocking(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Await a blocking call, which runs on a worker thread with the caller's context."""
    global _executor
    context = contextvars.copy_context()
    context.run(calling_loop.set, asyncio.get_running_loop())
    with _executor_lock:
        _executor = _executor or ThreadPoolExecutor(_MAX_THREADS, "langgraph-context")
        future = _executor.submit(lambda: context.run(function, *args, **kwargs))
        _busy.add(future)
    future.add_done_callback(_busy.discard)
    return await asyncio.wrap_future(future)


async def run_detached(function: Callable[[], T]) -> T:
    """Await a blocking call on a thread of its own, as one that ends the workers must be."""
    with ThreadPoolExecutor(1, "langgraph-context") as executor:
        return await asyncio.wrap_future(executor.submit(function))


def async_twin(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Make the `a`-prefixed twin of a blocking method: `asearch = async_twin(search)`."""

    @functools.wraps(method)
    async def twin(*args: P.args, **kwargs: P.kwargs) -> T:
        return await run_blocking(method, *args, **kwargs)

    twin.__name__ = f"a{method.__name__}"
    return twin


def release_threads() -> None:
    """End the worker threads once their calls return. Later calls start new ones."""
    global _executor
    with _executor_lock:
        executor, _executor = _executor, None
    if executor is not None:
        # Their calls may be another manager's, and be waiting for the caller's own loop.
        executor.shutdown(wait=not _busy)
    while helper := _take_idle():
        helper.inbox.put(None)
        helper.join()


def _forget_threads() -> None:
    """A forked child has none of its parent's threads, and would wait for them for ever."""
    global _executor, _executor_lock
    _executor, _executor_lock = None, threading.Lock()
    _busy.clear()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)
