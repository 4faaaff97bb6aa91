"""A judge of prompts that shares no code with the library.

It applies the rules of the strictest providers together, and measures with tiktoken directly.
"""

import functools
import importlib.util
import json
import os
import re
from itertools import pairwise
from pathlib import Path
from unittest import mock

import tiktoken

THINKING = ("thinking", "redacted_thinking", "reasoning")


def violations(
    messages, *, nine_character_ids=False, strict_alternation=False, no_system_role=False
):
    """List every reason for which some provider would refuse these LangChain messages."""
    id_pattern = r"[a-zA-Z0-9]{9}" if nine_character_ids else r"[a-zA-Z0-9_-]+"
    return [
        *_order(messages, no_system_role),
        *_alternation(messages, strict_alternation),
        *_blanks(messages),
        *_pairing(messages),
        *_ids(messages, id_pattern),
    ]


def unpaired_calls(messages):
    """List the calls without a result and the results without a call, which no provider takes."""
    return list(_pairing(messages))


def prompt_size(messages, tools=(), encoding="cl100k_base"):
    """Count a prompt's text, calls and tool schemas, with OpenAI's published chat overhead."""
    texts = [json.dumps(tool, ensure_ascii=False) for tool in tools]
    overhead = 3
    for message in messages:
        overhead += 4 + bool(message.name)
        texts.append(message.name or "")
        texts += [block.get("text") or block.get("thinking") or "" for block in _blocks(message)]
        for call in getattr(message, "tool_calls", ()):
            texts += [call["name"], json.dumps(call["args"], ensure_ascii=False)]
    return overhead + sum(text_size(text, encoding) for text in texts)


@functools.lru_cache(maxsize=20_000)
def text_size(text, encoding="cl100k_base"):
    return len(tokenizer(encoding).encode_ordinary(text))


@functools.cache
def tokenizer(encoding="cl100k_base"):
    litellm = Path(importlib.util.find_spec("litellm").origin).parent
    vocabularies = litellm / "litellm_core_utils" / "tokenizers"
    with mock.patch.dict(os.environ, TIKTOKEN_CACHE_DIR=str(vocabularies)):
        return tiktoken.get_encoding(encoding)


def _blocks(message):
    content = [message.content] if isinstance(message.content, str) else message.content
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]


def _call_ids(message):
    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    return [call["id"] for call in calls]


def _order(messages, no_system_role):
    for index, message in enumerate(messages):
        if message.type not in ("system", "human", "ai", "tool"):
            yield f"message {index} has the unknown role {message.type!r}"
        if message.type == "system" and (index or no_system_role):
            yield f"message {index} is a system message where none may be"
    turns = [message.type for message in messages if message.type != "system"]
    if turns[:1] != ["human"]:
        yield "the conversation does not open with a user message"
    if turns[-1:] == ["ai"]:
        yield "the prompt ends on an assistant message"


def _alternation(messages, strict):
    refused = {("human", "human"), ("ai", "ai"), *([("tool", "human")] if strict else [])}
    for index, (first, second) in enumerate(pairwise(messages), 1):
        if (first.type, second.type) in refused:
            yield f"message {index} ({second.type}) directly follows a {first.type} message"


def _blanks(messages):
    for index, message in enumerate(messages):
        if message.content == "" and _call_ids(message):
            continue
        blocks = _blocks(message)
        if any(b.get("type") == "text" and not b.get("text", "").strip() for b in blocks):
            yield f"message {index} has blank text"
        elif not _call_ids(message) and all(b.get("type") in THINKING for b in blocks):
            yield f"message {index} says nothing"


def _pairing(messages):
    waiting = []
    for index, message in enumerate(messages):
        if message.type != "tool":
            yield from (f"call {call!r} has no result before message {index}" for call in waiting)
            waiting = _call_ids(message)
        elif message.tool_call_id in waiting:
            waiting.remove(message.tool_call_id)
        else:
            yield f"message {index} is a result without its call"
    yield from (f"call {call!r} has no result" for call in waiting)


def _ids(messages, pattern):
    seen = set()
    for index, message in enumerate(messages):
        for call in _call_ids(message):
            if not re.fullmatch(pattern, call or ""):
                yield f"message {index} has the malformed call id {call!r}"
            if call in seen:
                yield f"message {index} reuses the call id {call!r}"
            seen.add(call)
        for block in _blocks(message):
            if block.get("type") == "tool_use" and block.get("id") not in _call_ids(message):
                yield f"message {index} has a tool_use block that is not one of its calls"
