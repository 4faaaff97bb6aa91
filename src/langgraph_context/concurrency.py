"""Logic is written once, as blocking code; async callers reach it through worker threads.

So the sync API works inside a running loop, the async API works on any loop (Windows' proactor
included), and neither queries nor token counting ever hold up a loop.
"""

import asyncio
import contextvars
import functools
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_MAX_THREADS = 64

# Not the loop's default executor: an application's slow sync tools can fill that one.
_executor: ThreadPoolExecutor | None = None
_executor_lock = threading.Lock()
_busy: set[Future[Any]] = set()

#: The loop of the async caller on whose behalf this thread works, if there is one.
calling_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "calling_loop", default=None
)


class Background(threading.Thread):
    """A daemon, so that a call which hangs cannot keep the process from ending."""

    def __init__(self, name: str, target: Callable[..., object], *args: object) -> None:
        super().__init__(None, target, f"langgraph-context-{name}", args, daemon=True)
        self.began: float = work_began()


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
