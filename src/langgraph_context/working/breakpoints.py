"""Cache breakpoints, for providers that cache only where they are told to."""

from collections.abc import Iterable
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_context.working.messages import Block, blocks_of, is_thinking
from langgraph_context.working.repair import with_content

_MAX_BREAKPOINTS = 4
_MARKER = "cache_control"


def count_markers(blocks: Iterable[Any]) -> int:
    return sum(isinstance(block, dict) and _MARKER in block for block in blocks)


def with_breakpoints(messages: list[BaseMessage], *, taken: int = 0) -> list[BaseMessage]:
    """Mark the ends that later prompts will share, beside `taken` markers set elsewhere.

    In order of worth: this prompt's end; the system prompt, which outlives compactions; and the
    previous prompt's end, which many parallel calls can put beyond the provider's look-back.
    """
    # Markers left in the conversation would add up, turn by turn, past the provider's limit.
    messages = [m if m.type == "system" else _unmarked(m) for m in messages]
    own = [b[_MARKER] for b in blocks_of(messages[0]) if isinstance(b, dict) and _MARKER in b]
    replies = [index for index, message in enumerate(messages) if message.type == "ai"]
    if any(messages[at].response_metadata.get("model_provider") == "litellm" for at in replies):
        # ChatLiteLLM drops the thinking after a message that was once a block, to carry a marker,
        # and is now a string again.
        messages = [m if m.type in ("system", "ai") else _as_blocks(m) for m in messages]

    wanted = [len(messages) - 1]
    # A marker of ours ahead of the caller's could have a shorter life, which is refused.
    if messages[0].type == "system" and not own and not taken:
        wanted.append(0)
    if replies:
        wanted.append(replies[-1] - 1)
    for index in wanted[: max(0, _MAX_BREAKPOINTS - taken - len(own))]:
        messages[index] = _marked(messages[index], own[-1] if own else {"type": "ephemeral"})
    return messages


def _as_blocks(message: BaseMessage) -> BaseMessage:
    return with_content(message, blocks_of(message))


def _unmarked(message: BaseMessage) -> BaseMessage:
    if isinstance(message.content, str) or not count_markers(message.content):
        return message
    blocks: list[Block] = [
        block if isinstance(block, str) else {k: v for k, v in block.items() if k != _MARKER}
        for block in message.content
    ]
    return with_content(message, blocks)


def _marked(message: BaseMessage, marker: object) -> BaseMessage:
    *rest, last = blocks_of(message)
    if is_thinking(last):
        return message
    block = {"type": "text", "text": last} if isinstance(last, str) else last
    return with_content(message, [*rest, block | {_MARKER: marker}])
