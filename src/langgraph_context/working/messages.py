"""Reading and marking single messages."""

import json
from datetime import UTC, datetime
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage

M = TypeVar("M", bound=BaseMessage)
Block = str | dict[str, Any]

# Marks live in `response_metadata`, which is checkpointed but never sent to a provider.
PINNED = "context_pinned"
COMMAND = "context_command"

_PYDANTIC_SLOTS = ("__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
_TEXT_BLOCKS = frozenset({"text", "input_text", "output_text"})
_THINKING_BLOCKS = frozenset({"thinking", "redacted_thinking", "reasoning", "reasoning_content"})


def blocks_of(message: BaseMessage) -> list[Block]:
    """Return the content as a new list of blocks."""
    if isinstance(message.content, str):
        return [message.content] if message.content else []
    return list(message.content)


def block_text(block: Block) -> str | None:
    """Return a block's text, or None if it is not a text block."""
    if isinstance(block, str):
        return block
    return str(block.get("text") or "") if block.get("type") in _TEXT_BLOCKS else None


def is_thinking(block: Block) -> bool:
    if isinstance(block, str):
        return False
    # LangChain's standard format wraps the kinds that it has no name for.
    inner = block.get("value") if block.get("type") == "non_standard" else block
    return isinstance(inner, dict) and inner.get("type") in _THINKING_BLOCKS


def has_thinking(message: BaseMessage) -> bool:
    extras = message.additional_kwargs
    return any(map(is_thinking, blocks_of(message))) or bool(
        extras.get("thinking_blocks") or extras.get("reasoning_content")
    )


def text_of(message: BaseMessage) -> str:
    """Return what a message says, without its thinking, calls or media."""
    if isinstance(message.content, str):
        return message.content
    return "\n".join(filter(None, map(block_text, message.content)))


def role_of(message: BaseMessage) -> str:
    """Return a message's role as providers and people name it."""
    return {"human": "user", "ai": "assistant"}.get(message.type, message.type)


def calls_as_text(message: BaseMessage) -> list[tuple[str, str]]:
    """Return each tool call's name, and its arguments as JSON."""
    return [
        (call["name"], json.dumps(call["args"], ensure_ascii=False, default=str, skipkeys=True))
        for call in getattr(message, "tool_calls", ())
    ]


def created_at(message: BaseMessage) -> datetime | None:
    """Return the time that a message states. One with no zone is taken as UTC."""
    stated = message.response_metadata.get("created_at")
    try:
        if isinstance(stated, int | float):
            return datetime.fromtimestamp(stated, UTC)
        time = stated if isinstance(stated, datetime) else datetime.fromisoformat(stated or "")
    except (ValueError, TypeError, OverflowError, OSError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def copy_data(value: Any) -> Any:
    """Copy nested lists and dicts, sharing their leaves. Far cheaper than `deepcopy`."""
    if type(value) is dict:
        copy = value.copy()
        for key, item in value.items():
            if type(item) in (dict, list):
                copy[key] = copy_data(item) if item else item.copy()
        return copy
    if type(value) is list:
        return [copy_data(item) for item in value] if value else []
    return value


def copy_message(message: M) -> M:
    """Return a copy that no edit of the original can reach."""
    # Pydantic's own copy takes three times as long, and every prompt copies all of its messages.
    copy = object.__new__(type(message))
    object.__setattr__(copy, "__dict__", copy_data(message.__dict__))
    for slot in _PYDANTIC_SLOTS:
        value = getattr(message, slot)
        object.__setattr__(copy, slot, None if value is None else value.copy())
    return copy


def marked(message: M, mark: str, value: bool = True) -> M:
    """Return a copy, with the same id, on which a mark is set or cleared."""
    copy = copy_message(message)
    if value:
        copy.response_metadata[mark] = True
    else:
        copy.response_metadata.pop(mark, None)
    return copy


def is_pinned(message: BaseMessage) -> bool:
    return bool(message.response_metadata.get(PINNED))


def is_command(message: BaseMessage) -> bool:
    """Say whether this is a typed command or its answer, which no prompt may hold."""
    return bool(message.response_metadata.get(COMMAND))
