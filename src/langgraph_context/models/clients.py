"""Calls to providers, through LiteLLM unless the user brought a client."""

import asyncio
import os
import re
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, convert_to_openai_messages

from langgraph_context.errors import ConfigurationError, ContextError
from langgraph_context.models.profile import ModelProfile, profile_of

_COUNT_SECONDS = 10
_OLLAMA_PORT = 11434


def import_litellm() -> Any:
    """Import litellm with no download and no banners, unless the host has already set it up."""
    first = "litellm" not in sys.modules
    if first:
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    import litellm

    if first:
        litellm.suppress_debug_info = True
    return litellm


def chat_model(model: str | BaseChatModel, **options: Any) -> BaseChatModel:
    """Return a chat model as it is, or make one with these options from its name."""
    profile = profile_of(model)
    if not isinstance(model, str):
        return model
    import_litellm()
    from langchain_litellm import ChatLiteLLM

    name = model.strip()
    if profile.provider == "ollama":
        # LiteLLM's plain `ollama/` flattens the chat into one prompt and has no native tools.
        name = f"ollama_chat/{profile.name}"
        if host := _ollama_host():
            options.setdefault("api_base", host)
    elif name.endswith(f":{profile.name}"):
        name = profile.litellm_name
    return ChatLiteLLM(model=name, **options)


def _ollama_host() -> str | None:
    """Read Ollama's own variable, which LiteLLM does not. Any part of it may be left out."""
    host = os.environ.get("OLLAMA_HOST", "").strip().strip("\"'").rstrip("/")
    if not host or os.environ.get("OLLAMA_API_BASE"):
        return None
    if "://" in host:
        return host
    address, slash, path = host.partition("/")
    address = f"localhost{address}" if address.startswith(":") else address
    port = "" if re.search(r":\d+$", address) else f":{_OLLAMA_PORT}"
    return f"http://{address}{port}{slash}{path}"


def provider_count(
    profile: ModelProfile,
    messages: Sequence[BaseMessage],
    tools: Sequence[Mapping[str, Any]] = (),
) -> int:
    """Ask the provider how large a prompt is. Raise a `ContextError` if it does not say."""
    client = profile.chat_model
    try:
        if any(base.__name__ == "ChatAnthropic" for base in type(client).__mro__):
            return int(
                client.get_num_tokens_from_messages(
                    list(messages), tools=list(tools) or None, timeout=_COUNT_SECONDS
                )
            )
        answer = _count_through_litellm(profile, messages, tools)
    except Exception as error:
        raise ContextError(
            f"The counting endpoint for {profile.name!r} failed with {type(error).__name__}. "
            "Check the key and the address, or turn ask_provider off."
        ) from error
    # Where the endpoint is missing or fails, LiteLLM quietly counts with a tokenizer instead.
    if answer.error or answer.tokenizer_type == "local_tokenizer":
        raise ConfigurationError(
            f"The provider of {profile.name!r} gave no token count. Check that it has a counting "
            "endpoint and that its key is set, or turn ask_provider off."
        )
    return int(answer.total_tokens)


def _count_through_litellm(
    profile: ModelProfile, messages: Sequence[BaseMessage], tools: Sequence[Mapping[str, Any]]
) -> Any:
    request = import_litellm().acount_tokens(
        model=profile.litellm_name,
        messages=convert_to_openai_messages(messages),
        tools=list(tools) or None,
        api_key=_api_key(profile),
        api_base=profile.base_url,
    )
    # LiteLLM counts only asynchronously, and this thread may already be running a loop.
    with ThreadPoolExecutor(1) as worker:
        return worker.submit(asyncio.run, asyncio.wait_for(request, _COUNT_SECONDS)).result()


def _api_key(profile: ModelProfile) -> str | None:
    owner = "google" if profile.provider == "gemini" else profile.provider
    for field in ("api_key", f"{owner}_api_key"):
        if key := getattr(profile.chat_model, field, None):
            return str(key.get_secret_value() if hasattr(key, "get_secret_value") else key)
    return None
