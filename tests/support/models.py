"""Stand-ins for hosted models, which record what they are sent."""

import asyncio
import time
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from pydantic import Field


class FakeModel(BaseChatModel):
    """Answers with `reply`: a string, or a function from the prompt to a string or a message."""

    reply: Any = "Noted."
    delay: float = 0.0
    model_name: str | None = None
    max_tokens: int | None = None
    prompts: list = Field(default_factory=list)
    bound_tools: list = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "fake"

    def bind_tools(self, tools, **_):
        self.bound_tools[:] = tools
        return self

    def _answer(self, messages):
        self.prompts.append(list(messages))
        reply = self.reply(messages) if callable(self.reply) else self.reply
        return AIMessage(reply) if isinstance(reply, str) else reply

    def _generate(self, messages, stop=None, run_manager=None, **_):
        time.sleep(self.delay)
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages))])


class AsyncFakeModel(FakeModel):
    async def _agenerate(self, messages, stop=None, run_manager=None, **_):
        await asyncio.sleep(self.delay)
        return ChatResult(generations=[ChatGeneration(message=self._answer(messages))])


class StreamingFakeModel(FakeModel):
    def _stream(self, messages, stop=None, run_manager=None, **_):
        for word in self._answer(messages).text.split(" "):
            yield ChatGenerationChunk(message=AIMessageChunk(f"{word} "))


def summariser(reply="SUMMARY-TEXT", kind=FakeModel, **options):
    """Return a model whose window takes any test's backlog in one request."""
    return kind(reply=reply, profile={"max_input_tokens": 100_000}, **options)


def scripted(*replies):
    """Return a `reply` that gives these in turn, raising any that is an exception."""
    remaining = list(replies)

    def reply(_):
        next_reply = remaining.pop(0) if len(remaining) > 1 else remaining[0]
        if isinstance(next_reply, Exception):
            raise next_reply
        return next_reply if isinstance(next_reply, str) else next_reply.model_copy()

    return reply


def calling(*calls, content=""):
    """Return a reply that makes calls, each given as (name, arguments, id)."""
    tool_calls = [{"name": name, "args": args, "id": call_id} for name, args, call_id in calls]
    return AIMessage(content, tool_calls=tool_calls)


def text_in(messages):
    return "\n".join(message.text for message in messages)
