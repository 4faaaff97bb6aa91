"""The size of a prompt as its provider reported it on the reply."""

from collections.abc import Mapping

from langchain_core.messages import BaseMessage

_PLACES = ("usage", "token_usage", "usage_metadata", "usageMetadata")

_SERVER_CALLS = (
    "server_tool_call",
    "server_tool_use",
    "mcp_tool_use",
    "mcp_call",
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
)

#: Each tuple adds up to a whole prompt. Anthropic and Bedrock count the cached part separately.
_SPELLINGS = (
    ("prompt_tokens",),
    ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    ("inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"),
    ("prompt_token_count",),
    ("promptTokenCount",),
    ("prompt_eval_count",),
)


def reported_input_tokens(message: BaseMessage) -> int | None:
    """Return the tokens in the prompt that this reply answered, cached ones included."""
    if message.type not in ("ai", "AIMessageChunk"):
        return None
    if tokens := _prompt_size(getattr(message, "usage_metadata", None)):
        return tokens
    for metadata in (message.response_metadata, message.additional_kwargs):
        if metadata:
            for usage in (*map(metadata.get, _PLACES), metadata):
                if tokens := _prompt_size(usage):
                    return tokens
    return None


def ran_server_tools(message: BaseMessage) -> bool:
    """Say whether the provider ran tools of its own. Its figure then adds up several prompts."""
    blocks = () if isinstance(message.content, str) else message.content
    return any(isinstance(block, dict) and block.get("type") in _SERVER_CALLS for block in blocks)


def without_usage(message: BaseMessage) -> BaseMessage:
    """Return a copy that reports nothing, for use after a prompt other than the one it answered."""
    reporting = {*_PLACES, *(key for keys in _SPELLINGS for key in keys)}
    update: dict[str, object] = {
        field: {
            key: value for key, value in getattr(message, field).items() if key not in reporting
        }
        for field in ("response_metadata", "additional_kwargs")
    }
    if hasattr(message, "usage_metadata"):
        update["usage_metadata"] = None
    return message.model_copy(update=update)


def _prompt_size(usage: object) -> int:
    if isinstance(usage, Mapping):
        for keys in _SPELLINGS:
            if keys[0] in usage:
                parts = map(usage.get, keys)
                return sum(part for part in parts if type(part) is int and part > 0)
    return 0
