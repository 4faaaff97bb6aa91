"""What each provider refuses, judged on the JSON that reaches it. No library code is used."""

import base64
import hashlib
import json
import re
from itertools import groupby, pairwise

SKIP_SIGNATURE = "skip_thought_signature_validator"
GEMINI_SIGNATURE = base64.b64encode(b"signed by this server").decode()


def blocks(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def is_blank(block):
    return block["type"].endswith("text") and not block["text"].strip()


def chat_completions(body):
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    if {"system", "developer"} & set(roles[1:]):
        yield "a system message is not at the top"
    if next(role for role in roles if role not in ("system", "developer")) != "user":
        yield "the conversation does not open with a user message"
    waiting = []
    for message in messages:
        if message["role"] != "tool":
            yield from (f"tool call {call} has no result" for call in waiting)
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
            yield from (
                f"call id {call!r} is malformed" for call in waiting if not 0 < len(call) < 41
            )
        elif message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            yield "a tool result has no call"
        if not re.fullmatch(r"[^\s<|\\/>]+", message.get("name") or "-"):
            yield f"the name {message['name']!r} is malformed"
        if message.get("content") in (None, []) and not message.get("tool_calls"):
            yield "a message has no content"
        for block in blocks(message):
            if block["type"] not in ("text", "image_url", "input_audio", "file", "refusal"):
                yield f"a content part has the unknown type {block['type']}"
    yield from (f"tool call {call} has no result" for call in waiting)
    yield from _chat_template(body["model"], messages)


def _chat_template(model, messages):
    if "gemma-2" in model and messages[0]["role"] == "system":
        yield "the system role is not supported"
    if "nemo" in model or "gemma" in model:
        spoken = [m["role"] for m in messages if m["role"] != "tool" and not m.get("tool_calls")]
        if any(first == second for first, second in pairwise(spoken)):
            yield "roles must alternate between user and assistant"
    for message in messages if "nemo" in model else ():
        if any(len(call["id"]) != 9 for call in message.get("tool_calls") or ()):
            yield "call ids must have nine characters"


def responses(body):
    items = body["input"]
    calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
    results = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
    if sorted(calls) != sorted(results) or len(set(calls)) < len(calls):
        yield "calls and outputs do not pair up"
    # This server numbers a reasoning item and the item that it led to alike.
    ids = [item.get("id") or "" for item in items]
    for before, after in pairwise(["", *ids, ""]):
        if before.startswith("rs_") and after[-6:] != before[-6:]:
            yield f"reasoning item {before} was provided without its following item"
        if after.startswith(("fc_", "msg_")) and after[-6:] != before[-6:]:
            yield f"item {after} was provided without its reasoning item"
    for item in items:
        if item.get("type") == "reasoning" and not item.get("encrypted_content"):
            yield "a reasoning item has no encrypted content"
        if item.get("type") not in (None, "message", "reasoning", *_FUNCTION_ITEMS):
            yield f"an item has the unknown type {item['type']}"


_FUNCTION_ITEMS = ("function_call", "function_call_output")
_ANTHROPIC_BLOCKS = ("text", "image", "document", "tool_use", "tool_result", "thinking")


def anthropic_turns(body):
    """Return each turn's role and blocks. The API joins neighbours of one role."""
    runs = groupby(body["messages"], key=lambda message: message["role"])
    return [(role, [block for message in run for block in blocks(message)]) for role, run in runs]


def anthropic_signature(body, turns):
    """Sign a thinking block. From the 5.5 models on, the signature covers all that is before it."""
    if "5-5" not in body["model"]:
        return "signed"
    prefix = [blocks({"content": body.get("system")}), body.get("tools"), turns]
    return hashlib.sha256(json.dumps(_as_read(prefix), sort_keys=True).encode()).hexdigest()


def _as_read(value):
    """Leave out what is no edit: cache markers, earlier thinking, and the spelling of a text."""
    if isinstance(value, list | tuple):
        return [_as_read(v) for v in value if not (isinstance(v, dict) and "thinking" in v)]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "tool_result":
        value = value | {"content": blocks(value)}
    return {key: _as_read(item) for key, item in value.items() if key != "cache_control"}


def messages(body):
    turns = anthropic_turns(body)
    if turns[0][0] != "user" or turns[-1][0] != "user":
        yield "the conversation must open and end with a user message"
    if not all(message["content"] for message in body["messages"]):
        yield "all messages must have non-empty content"
    if json.dumps(body).count('"cache_control":') > 4:
        yield "a maximum of 4 blocks with cache_control may be provided"
    ids = [block["id"] for _, turn in turns for block in turn if block["type"] == "tool_use"]
    if len(set(ids)) < len(ids) or not all(re.fullmatch(r"[\w-]+", i, re.ASCII) for i in ids):
        yield "tool_use ids must be unique and well formed"
    for (_, turn), (_, following) in pairwise([("", []), *turns, ("", [])]):
        calls = sorted(block["id"] for block in turn if block["type"] == "tool_use")
        results = [block for block in following if block["type"] == "tool_result"]
        if calls != sorted(r["tool_use_id"] for r in results) or following[: len(calls)] != results:
            yield "each tool_use needs its tool_result at the start of the next message"
    for index, (_, turn) in enumerate(turns):
        for block in turn:
            yield from _anthropic_block(block, anthropic_signature(body, turns[:index]))


def _anthropic_block(block, signature):
    if block["type"] not in _ANTHROPIC_BLOCKS:
        yield f"a block has the unknown type {block['type']}"
    if is_blank(block) or (block["type"] == "tool_result" and any(map(is_blank, blocks(block)))):
        yield "text content blocks must contain non-whitespace text"
    if block["type"] == "thinking" and block.get("signature") != signature:
        yield "a thinking block is bound to a different conversation"


def gemini_parts(content, kind):
    snake = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", kind)
    return [part for part in content["parts"] if kind in part or snake in part]


def generate_content(body):
    contents = body["contents"]
    if contents[0]["role"] == "model" or contents[-1]["role"] == "model":
        yield "the conversation must open and end with a user turn"
    if not all(content["parts"] and all(content["parts"]) for content in contents):
        yield "parts must not be empty"
    nothing = {"role": "model", "parts": []}
    for content, following in pairwise([nothing, *contents, nothing]):
        calls = gemini_parts(content, "functionCall")
        if len(calls) != len(gemini_parts(following, "functionResponse")):
            yield "the number of function responses must equal the number of calls before them"
        if content["role"] == "model" and gemini_parts(following, "functionCall"):
            yield "a function call must follow a user or function response turn"
    asked = [at for at, c in enumerate(contents) if c["role"] == "user" and gemini_parts(c, "text")]
    for content in contents[asked[-1] if asked else 0 :]:
        for first in gemini_parts(content, "functionCall")[:1]:
            if not _is_signed(first.get("thoughtSignature") or first.get("thought_signature")):
                yield "a function call is missing a thought_signature"


def _is_signed(signature):
    stand_in = base64.b64encode(SKIP_SIGNATURE.encode()).decode()
    return signature in (GEMINI_SIGNATURE, SKIP_SIGNATURE, stand_in)
