"""Reading and marking single messages."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

M = TypeVar("M", bound=BaseMessage)
Block = str | dict[str, Any]

# Marks live in `response_metadata`, which is checkpointed but never sent to a provider.
PINNED = "context_pinned"
COMMAND = "context_command"

THINKING_BLOCKS = frozenset({"thinking", "redacted_thinking", "reasoning", "reasoning_content"})
_TEXT_BLOCKS = frozenset({"text", "input_text", "output_text"})

_set = object.__setattr__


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
    return isinstance(inner, dict) and inner.get("type") in THINKING_BLOCKS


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


def calls_of(message: BaseMessage) -> Sequence[ToolCall]:
    """Return the tool calls of a message of any role."""
    return message.tool_calls if isinstance(message, AIMessage) else ()


def calls_as_text(message: BaseMessage) -> list[tuple[str, str]]:
    """Return each tool call's name, and its arguments as JSON."""
    return [(call["name"], as_text(call["args"])) for call in calls_of(message)]


def as_text(value: object) -> str:
    """Return a string as it is, and anything else as JSON where that is possible."""
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except (TypeError, ValueError):  # Keys that JSON cannot hold, or a cycle.
        return repr(value)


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


def containers_of(message: BaseMessage) -> list[str]:
    """Name the fields that could be edited in place."""
    return [name for name, value in vars(message).items() if type(value) in (dict, list)]


def copy_message(message: M, containers: Iterable[str] | None = None) -> M:
    """Return a copy that no edit of the original can reach.

    A caller that copies one message again and again can keep its `containers`.
    """
    # Pydantic's own copy takes three times as long, and each turn copies its whole thread.
    fields = message.__dict__.copy()
    for name in containers or containers_of(message):
        value = fields[name]
        fields[name] = copy_data(value) if value else value.copy()
    extra, private = message.__pydantic_extra__, message.__pydantic_private__
    copy = object.__new__(type(message))
    _set(copy, "__dict__", fields)
    _set(copy, "__pydantic_fields_set__", message.__pydantic_fields_set__.copy())
    _set(copy, "__pydantic_extra__", {} if extra == {} else copy_data(extra))
    _set(copy, "__pydantic_private__", None if private is None else private.copy())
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
