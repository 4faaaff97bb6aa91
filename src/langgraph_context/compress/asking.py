"""Calling a summariser from a background thread, within a deadline."""

import asyncio
import concurrent.futures
import threading
import time
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.constants import TAG_NOSTREAM

#: Marks a summariser's run in traces.
SUMMARY_TAG = "langgraph_context:summary"

_POLL_SECONDS = 0.05


class Deadline:
    """A time limit, which can also be called off."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._end = time.monotonic() + seconds
        self._cancelled = threading.Event()

    @property
    def left(self) -> float:
        return 0.0 if self._cancelled.is_set() else max(0.0, self._end - time.monotonic())

    @property
    def is_cancelled(self) -> bool:
        return self._cancelled.is_set()

    @property
    def missed(self) -> str:
        """What to say once the time is up."""
        return f"No summary came within {self.seconds:g} s."

    def cancel(self) -> None:
        self._cancelled.set()

    def check(self) -> None:
        if not self.left:
            raise TimeoutError(self.missed)


def child_config(parent: RunnableConfig | None) -> RunnableConfig:
    """Return the config of a call that shows in the run's trace and in none of its streams."""
    callbacks: Any = (parent or {}).get("callbacks")
    if callbacks is not None and not isinstance(callbacks, list):
        callbacks = callbacks.copy()
        for handler in [h for h in callbacks.handlers if hasattr(h, "tap_output_aiter")]:
            # Tracers tap output too, but only those that stream it have a stream to send to.
            if hasattr(handler, "stream") or hasattr(handler, "send_stream"):
                callbacks.remove_handler(handler)
    return {"callbacks": callbacks, "tags": [TAG_NOSTREAM, SUMMARY_TAG], "run_name": "summarize"}


def ask(
    model: Runnable[Any, Any],
    messages: list[BaseMessage],
    *,
    config: RunnableConfig,
    deadline: Deadline,
    loop: asyncio.AbstractEventLoop | None = None,
) -> Any:
    """Return the model's reply.

    An async caller's loop does the call where it can. There it can be cancelled, and an async
    client's connections belong to that loop. A blocking call can only be abandoned.
    """
    deadline.check()
    reply = None
    if loop is not None and loop.is_running() and _is_async(model):
        reply = _on_loop(model, messages, config, deadline, loop)
    if reply is None:
        try:
            reply = model.invoke(messages, config)
        except NotImplementedError:
            reply = asyncio.run(asyncio.wait_for(model.ainvoke(messages, config), deadline.left))
    deadline.check()
    return reply


def _on_loop(
    model: Runnable[Any, Any],
    messages: list[BaseMessage],
    config: RunnableConfig,
    deadline: Deadline,
    loop: asyncio.AbstractEventLoop,
) -> Any:
    """Return None if the loop ended first, as one made by `asyncio.run` does with each turn."""
    future = asyncio.run_coroutine_threadsafe(model.ainvoke(messages, config), loop)
    try:
        while loop.is_running() and not future.done():
            deadline.check()
            concurrent.futures.wait([future], _POLL_SECONDS)
        return future.result() if future.done() and not future.cancelled() else None
    finally:
        if not loop.is_closed():
            future.cancel()


def _is_async(model: object) -> bool:
    client = getattr(model, "bound", model)
    return isinstance(client, BaseChatModel) and type(client)._agenerate is not (
        BaseChatModel._agenerate
    )
