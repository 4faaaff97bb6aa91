"""Bounded waits for what may be slow: the embedder and the database."""

import time
from collections.abc import Callable, Hashable
from typing import TypeVar

from langgraph_context.concurrency import start_call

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
        future = start_call(function)
        try:
            future.exception(timeout)
        except TimeoutError:
            self._overdue[key] = time.monotonic() + _REST_SECONDS
            future.add_done_callback(lambda _: self._overdue.pop(key, None))
            raise TimeoutError(f"no answer in {timeout:g} s") from None
        finally:
            self._first_wait = 0.0
        return future.result()
