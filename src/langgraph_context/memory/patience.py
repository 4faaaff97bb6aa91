"""Bounded waits for what may be slow: the embedder and the database."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import TypeVar

from langgraph_context.concurrency import Background

T = TypeVar("T")

# After this long, a call that still has not returned is taken for lost and another is tried.
_REST_SECONDS = 30.0


class Patience:
    """Waits only so long for a call, and not at all while an earlier one is overdue."""

    def __init__(self, *, first_wait: float = 0.0) -> None:
        #: The least wait for the first call, which may have something to start or load.
        self._first_wait = first_wait
        self._overdue: dict[Hashable, float] = {}

    def call(self, function: Callable[[], T], timeout: float | None, key: Hashable = None) -> T:
        """Return what the function does, or raise `TimeoutError` and leave it to finish."""
        if timeout is None:
            return function()
        if time.monotonic() < self._overdue.get(key, 0):
            raise TimeoutError("an earlier call has not returned")
        timeout = max(timeout, self._first_wait)
        future: Future[T] = Future()
        Background("wait", _settle, future, function).start()
        done = wait([future], timeout).done
        self._first_wait = 0.0
        if not done:
            self._overdue[key] = time.monotonic() + _REST_SECONDS
            future.add_done_callback(lambda _: self._overdue.pop(key, None))
            raise TimeoutError(f"no answer in {timeout:g} s")
        return future.result()


def _settle(future: Future[T], function: Callable[[], T]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)
