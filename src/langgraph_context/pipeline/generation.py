"""The model call itself: under the guard's reservation, and again if a smaller prompt helps."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import count
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
from langgraph.errors import GraphBubbleUp

from langgraph_context.concurrency import run_blocking
from langgraph_context.errors import BudgetError
from langgraph_context.models.failures import is_thinking_mismatch, overflow_of
from langgraph_context.pipeline.call import Call
from langgraph_context.pipeline.retrieval import index_key
from langgraph_context.pipeline.sizing import after_overflow
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.working.log import Log
from langgraph_context.working.messages import calls_of, has_thinking
from langgraph_context.working.receipt import WorkingContext

T = TypeVar("T")


class Generation:
    """One reply. `send` makes the request; all else is the same for sync and async callers."""

    def __init__(self, pipeline: Pipeline, call: Call, work: WorkingContext) -> None:
        self._pipeline = pipeline
        self.call = call
        self.work = work
        self._observe: Callable[[Log], tuple[str, ...]] | None = None
        if pipeline.tiers.has_database and call.scope.thread_id is not None:
            recaller = pipeline.tiers.memory.recaller
            self._observe = recaller.await_reply(call.scope, call.log, index_key(call))

    @property
    def tokens(self) -> int:
        """What the prompt and the reply may take together."""
        return self.work.token_usage["total"] + self.call.plan.turn.reply

    def run(self, send: Callable[[list[BaseMessage]], T]) -> T:
        guard, call = self._pipeline.gpu, self.call
        for retries in count():
            with guard.reserve(call.agent.model, call.scope, self.tokens):
                try:
                    return send(self.work.messages)
                except Exception as error:
                    if not self._recover(error, retries):
                        raise
        raise AssertionError

    async def arun(self, send: Callable[[list[BaseMessage]], Awaitable[T]]) -> T:
        guard, call = self._pipeline.gpu, self.call
        for retries in count():
            with await guard.areserve(call.agent.model, call.scope, self.tokens):
                try:
                    return await send(self.work.messages)
                except Exception as error:
                    if not await run_blocking(self._recover, error, retries):
                        raise
        raise AssertionError

    def configured(self, model: Any) -> Any:
        """Return the model, told the window if its server needs telling."""
        turn = self.call.plan.turn
        # A size that one user chose must not reload a model that all of them share.
        window = turn.max_window or turn.window
        return self._pipeline.gpu.configure(self.call.agent.model, model, window)

    def finish(self, replies: Sequence[BaseMessage]) -> None:
        """Take note of the replies, and index them for the user's other threads."""
        pipeline, call = self._pipeline, self.call
        if not replies:
            return
        pipeline.take_note(call, replies[0], unsaved=replies)
        if self._observe and not calls_of(replies[0]):
            call.plan = call.plan.degrading(*self._observe(call.log.extended(replies)))
        pipeline.conversations.remember(call.scope, call.opening, call.agent, call.plan)

    def _recover(self, error: Exception, retries: int) -> bool:
        """Compile a prompt that the error would not apply to. False: the error is the caller's."""
        pipeline, call = self._pipeline, self.call
        if isinstance(error, GraphBubbleUp) or retries >= call.settings.overflow_retries:
            return False
        if overflow := overflow_of(error):
            call.plan = after_overflow(call.plan, overflow)
            if window := call.plan.turn.learned_window:
                pipeline.stated_windows.add(call.scope, call.agent.model, window)
        elif is_thinking_mismatch(error) and any(map(has_thinking, self.work.messages)):
            plan = call.plan.but(binds_thinking=True).without_thinking(0, len(call.log))
            call.plan = plan.degrading("The provider refused earlier thinking, so none was sent.")
        elif pipeline.gpu.out_of_memory(
            call.agent.model, call.scope, error, sent=call.plan.turn.sent
        ):
            call.plan = call.plan.degrading("The model ran out of memory, so the window shrank.")
        else:
            return False
        try:
            self.work = pipeline.replan(call)
        except BudgetError as cause:
            error.add_note(f"langgraph-context could not make the prompt smaller: {cause}")
            return False
        return True
