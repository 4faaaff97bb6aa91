"""Edits that make messages acceptable to every provider. Each returns a new message."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from langgraph_context.working.convert import CALL_BLOCKS
from langgraph_context.working.dialect import Dialect
from langgraph_context.working.log import digest_of
from langgraph_context.working.messages import (
    Block,
    M,
    block_text,
    blocks_of,
    calls_of,
    is_thinking,
)

NO_OUTPUT = "(no output)"
NO_RESULT = "(no result: this call was interrupted or never ran)"

_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_NINE_CHARACTER_ID = re.compile(r"[a-zA-Z0-9]{9}")
_REFUSED_IN_NAMES = re.compile(r"[\s<|\\/>]")
_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
_CALL_EXTRAS = ("tool_calls", "function_call")
_THINKING_EXTRAS = ("thinking_blocks", "reasoning_content", "reasoning")


def with_content(message: M, content: str | Sequence[Block]) -> M:
    if not isinstance(content, str):
        content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content] or ""
    return message.model_copy(update={"content": content})


def sendable(message: BaseMessage, dialect: Dialect) -> BaseMessage:
    """Return a message as this client can send it. One that needs no edit is returned itself."""
    writer = message.response_metadata.get("model_provider")
    if dialect.client and writer and writer != dialect.client:
        message = _in_plain_words(message)
    # Only OpenAI's protocol carries a speaker's name, and it takes a single word.
    if dialect.client in ("openai", "litellm") and _REFUSED_IN_NAMES.search(message.name or ""):
        message = message.model_copy(
            update={"name": _REFUSED_IN_NAMES.sub("_", message.name or "")}
        )
    return without_blanks(message)


def _in_plain_words(reply: BaseMessage) -> BaseMessage:
    """Keep a reply's text and calls. Its other blocks mean something only to their own provider."""
    plain = reply.model_copy(update={"additional_kwargs": {}})
    if isinstance(reply.content, str):
        return plain
    return with_content(plain, [text for block in reply.content if (text := block_text(block))])


def without_blanks(message: M) -> M:
    """Drop blank text, which providers refuse. Thinking stays, even when its text is empty."""
    if isinstance(message.content, str):
        return with_content(message, "") if message.content.isspace() else message
    blocks = [b for b in message.content if (text := block_text(b)) is None or text.strip()]
    return message if blocks and blocks == message.content else with_content(message, blocks)


def is_empty(message: BaseMessage) -> bool:
    """Say whether a message without blanks has nothing to send. Thinking cannot stand alone."""
    return not calls_of(message) and all(map(is_thinking, blocks_of(message)))


def without_thinking(message: M) -> M:
    extras = {k: v for k, v in message.additional_kwargs.items() if k not in _THINKING_EXTRAS}
    stripped = message.model_copy(update={"additional_kwargs": extras})
    if isinstance(message.content, str):
        return stripped
    blocks = [block for block in message.content if not is_thinking(block)]
    if any(isinstance(b, dict) and b.get("type") == "reasoning" for b in message.content):
        # OpenAI refuses an item that it knows by id when the reasoning before it is missing.
        blocks = [_without_item_id(block) for block in blocks]
    return with_content(stripped, blocks)


def _without_item_id(block: Block) -> Block:
    if isinstance(block, dict) and block.get("type") in ("text", "function_call"):
        return {key: value for key, value in block.items() if key != "id"}
    return block


def portable_id(call_id: str | None, *, seed: str, taken: set[str], dialect: Dialect) -> str:
    """Return a call's id, or a repeatable substitute if it is malformed or already taken."""
    call_id = call_id or ""
    pattern = _NINE_CHARACTER_ID if dialect.nine_character_ids else _PORTABLE_ID
    # LiteLLM carries Gemini's signature inside the id.
    signed = dialect.thought_signatures and "__thought__" in call_id
    if call_id not in taken and (signed or pattern.fullmatch(call_id)):
        return call_id
    while (substitute := digest_of(seed)[:9]) in taken:
        seed += "+"
    return substitute


def with_calls(message: AIMessage, calls: Sequence[ToolCall]) -> AIMessage:
    """Replace the calls one for one, in every place where a client looks for them."""
    replacements: dict[str, deque[ToolCall]] = defaultdict(deque)
    for old, new in zip(message.tool_calls, calls, strict=True):
        replacements[old["id"] or ""].append(new)

    extras = {k: v for k, v in message.additional_kwargs.items() if k not in _CALL_EXTRAS}
    if signatures := extras.get(_GEMINI_SIGNATURES):
        extras[_GEMINI_SIGNATURES] = {
            replacements[old][0]["id"]: signature
            for old, signature in signatures.items()
            if old in replacements
        }

    def updated(block: Block) -> Block:
        if isinstance(block, str) or block.get("type") not in CALL_BLOCKS:
            return block
        id_key, arguments_key = CALL_BLOCKS[block["type"]]
        if not (queue := replacements.get(block.get(id_key) or "")):
            return block
        call = queue.popleft()
        arguments: Any = json.dumps(call["args"]) if arguments_key == "arguments" else call["args"]
        rest = {key: value for key, value in block.items() if key != "partial_json"}
        return rest | {id_key: call["id"], arguments_key: arguments}

    content = (
        message.content if isinstance(message.content, str) else [*map(updated, message.content)]
    )
    return message.model_copy(
        update={"content": content, "tool_calls": list(calls), "additional_kwargs": extras}
    )


def merged(messages: Sequence[BaseMessage]) -> BaseMessage:
    """Join neighbours of one role, since chat templates want the roles to alternate."""
    last = messages[-1]
    if len({message.name for message in messages} - {None}) > 1:
        messages = [_signed(message) for message in messages]
        last = last.model_copy(update={"name": None})
    texts = [message.content for message in messages if isinstance(message.content, str)]
    if len(texts) == len(messages):
        return with_content(last, "\n\n".join(filter(None, texts)))
    return with_content(last, [block for message in messages for block in blocks_of(message)])


def _signed(message: BaseMessage) -> BaseMessage:
    if message.name and isinstance(message.content, str) and message.content:
        return with_content(message, f"{message.name}: {message.content}")
    return message
