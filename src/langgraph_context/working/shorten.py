"""Smaller forms of a message: its head and tail, or a placeholder. Both say what is missing."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from langgraph_context.working.identifiers import likeliest_identifiers
from langgraph_context.working.log import Entry
from langgraph_context.working.media import media_of
from langgraph_context.working.messages import (
    Block,
    as_text,
    block_text,
    blocks_of,
    is_thinking,
    text_of,
)
from langgraph_context.working.repair import with_calls, with_content
from langgraph_context.working.tokens import Count, TokenCounter

#: The tool with which an agent reads an original back.
READER_TOOL = "read_original"

_DATA_BLOCKS = ("json", "search_result", None)
_HEAD_SHARE = 2 / 3
# Of a placeholder's original, or of a shortened text, the part spent on listing identifiers.
_IDENTIFIER_SHARE = 0.2
_MAX_IDENTIFIER_TOKENS = 120
# Generous, so that a first guess at a slice is rarely too short and never huge.
_MAX_CHARACTERS_PER_TOKEN = 8


def largest_fitting(build: Callable[[int], str], most: int, limit: int, count: Count) -> str:
    """Return `build(n)` for an n up to `most` whose text nearly fills `limit`, or `build(0)`."""
    size = min(most, max(0, limit) * _MAX_CHARACTERS_PER_TOKEN)
    while (tokens := count(text := build(size))) > limit and size > 0:
        size = min(size - 1, int(size * max(0, limit) / tokens * 0.98))
    return text


def leading_words(words: list[str], limit: int, count: Count) -> list[str]:
    """Return as many of the first words as fit in `limit`, with a space between them."""
    kept = []
    for word in words:
        if (limit := limit - count(f" {word}")) < 0:
            break
        kept.append(word)
    return kept


def head_and_tail(text: str, limit: int, count: Count, *, how_to_read: str = "") -> str:
    """Cut the middle out of a text, and say so."""
    if count(text) <= limit:
        return text

    def build(size: int, listed: str = "") -> str:
        head = int(size * _HEAD_SHARE)
        notice = f"[… {len(text) - size:,} characters left out.{listed}{how_to_read} …]"
        return f"{text[:head]}\n{notice}\n{text[len(text) - size + head :]}".strip()

    allowance = min(int(limit * _IDENTIFIER_SHARE), _MAX_IDENTIFIER_TOKENS)
    sure_to_stay = largest_fitting(build, len(text), limit - allowance, count)
    lost = [name for name in likeliest_identifiers(text) if name not in sure_to_stay]
    listed = _listed(lost, allowance, count)
    shortened = largest_fitting(lambda size: build(size, listed), len(text), limit, count)
    return shortened if count(shortened) <= limit else sure_to_stay


def whole_text(message: BaseMessage) -> str:
    """Return a message's text, with that of its documents, search results and JSON blocks."""
    if isinstance(message, AIMessage) or isinstance(message.content, str):
        return text_of(message)
    return "\n".join(filter(None, map(_text_in, message.content)))


def _text_in(block: Block) -> str | None:
    """Return None for media, thinking and a provider's control blocks."""
    if (text := block_text(block)) is not None or isinstance(block, str) or is_thinking(block):
        return text
    source = block.get("source")
    if isinstance(source, dict) and source.get("type") in ("text", "content"):
        return as_text(source.get("data") or source.get("content") or "")
    if isinstance(text := block.get("text"), str):
        return text
    is_data = block.get("type") in _DATA_BLOCKS and "cachePoint" not in block
    return as_text(block) if is_data and not media_of(block) else None


def shortened(entry: Entry, limit: int, counter: TokenCounter, *, readable: bool) -> BaseMessage:
    """Return a message within about `limit` tokens. Its thinking is signed, and is left alone."""
    message = entry.message
    how_to_read = _how_to_read(entry, readable)
    if isinstance(message, AIMessage) and message.tool_calls:
        message = _with_short_arguments(message, limit // 2, counter.text, how_to_read)

    # A reply's blocks go back to their provider as they came.
    text_in = block_text if isinstance(message, AIMessage) else _text_in
    others = [block for block in blocks_of(message) if text_in(block) is None]
    text = whole_text(message)
    if counter.message(with_content(message, others)) > limit * 0.8:
        # Media cannot be cut, so it goes whole, newest last.
        essential = [b for b in others if is_thinking(b) or isinstance(message, AIMessage)]
        attachments = [block for block in others if block not in essential]
        others, left_out = essential, len(attachments)
        for block in reversed(attachments):
            if counter.message(with_content(message, [block, *others])) <= limit * 0.8:
                others, left_out = [block, *others], left_out - 1
        if left_out:
            text += f"\n[{left_out} attachment(s) left out: too large for the window.]"

    room = limit - counter.message(with_content(message, others))
    text = head_and_tail(text, room, counter.text, how_to_read=how_to_read) if text else ""
    if not others:
        return with_content(message, text)
    thinking = [block for block in others if is_thinking(block)]
    rest = [block for block in others if not is_thinking(block)]
    return with_content(message, [*thinking, *filter(None, [text]), *rest])


def masked(entry: Entry, counter: TokenCounter, *, readable: bool) -> BaseMessage:
    """Return a tool result's placeholder, which keeps the identifiers that it held."""
    allowance = min(int(entry.tokens * _IDENTIFIER_SHARE), _MAX_IDENTIFIER_TOKENS)
    listed = _listed(likeliest_identifiers(whole_text(entry.message)), allowance, counter.text)
    how_to_read = _how_to_read(entry, readable)
    return with_content(
        entry.message, f"[An old result of {entry.tokens:,} tokens is hidden.{listed}{how_to_read}]"
    )


def _listed(names: list[str], limit: int, count: Count) -> str:
    kept = leading_words(names, limit - 4, count)
    return f" It mentions: {' '.join(kept)} ." if kept else ""


def _how_to_read(entry: Entry, readable: bool) -> str:
    if readable:
        return f' Call {READER_TOOL}(reference="{entry.reference}") to read it.'
    return f" Reference {entry.reference}."


def _with_short_arguments(message: AIMessage, limit: int, count: Count, note: str) -> AIMessage:
    values = [as_text(value) for call in message.tool_calls for value in call["args"].values()]
    fair_share = limit // max(1, len(values))
    large = sum(count(value) > fair_share for value in values)
    if sum(map(count, values)) <= limit:
        return message
    # A notice is about this long, so cutting further would only replace a value by a longer one.
    allowance = max(40, limit // (large + 1))

    def short(value: Any) -> Any:
        text = as_text(value)
        fits = count(text) <= allowance
        return value if fits else head_and_tail(text, allowance, count, how_to_read=note)

    calls = [call.copy() for call in message.tool_calls]
    for call in calls:
        call["args"] = {name: short(value) for name, value in call["args"].items()}
    return with_calls(message, calls)
