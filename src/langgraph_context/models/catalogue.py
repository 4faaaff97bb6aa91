"""LiteLLM's table of models, read from its wheel, since importing litellm takes seconds."""

import functools
import importlib.util
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langgraph_context.logs import Logger

log = Logger(__name__)

#: Servers that users run themselves. What a hosted model of the same name allows says nothing.
_SELF_HOSTED = frozenset({"ollama", "hosted_vllm", "vllm", "lm_studio", "llamafile", "llamacpp"})

#: LangChain's and LiteLLM's other names for a provider.
_ALIASES = {
    "amazon_bedrock": "bedrock",
    "anthropic_bedrock": "bedrock",
    "azure_openai": "azure",
    "bedrock_converse": "bedrock",
    "cohere_chat": "cohere",
    "fireworks": "fireworks_ai",
    "google_anthropic_vertex": "vertex_ai",
    "google_genai": "gemini",
    "google_vertexai": "vertex_ai",
    "mistralai": "mistral",
    "nvidia": "nvidia_nim",
    "ollama_chat": "ollama",
    "together": "together_ai",
}
_UNLISTED_PROVIDERS = frozenset({"huggingface", "litellm_proxy", "openai_like", "nvidia_nim"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Prices:
    """US dollars for one token."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    cache_minimum: int = 1024
    """The shortest prefix that the provider caches, in tokens."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Listing:
    """One row of the table."""

    provider: str | None = None
    window: int | None = None
    max_output: int | None = None
    prices: Prices | None = None


def litellm_file(*parts: str) -> Path | None:
    """Find a file that ships with litellm."""
    spec = importlib.util.find_spec("litellm")
    path = Path(spec.origin).parent.joinpath(*parts) if spec and spec.origin else None
    return path if path and path.is_file() else None


def canonical_provider(provider: str) -> str:
    return _ALIASES.get(provider) or provider.partition("-")[0]


def split_name(name: str) -> tuple[str | None, str]:
    """Split `provider/model` or `provider:model`. A tag or an organisation is no provider."""
    for separator in "/:":
        prefix, found, rest = name.partition(separator)
        provider = _ALIASES.get(prefix, prefix)
        # In `mistral:7b`, what follows the colon is Ollama's tag.
        is_tag = separator == ":" and (rest[:1].isdigit() or rest == "latest")
        if found and rest and not is_tag and provider in _providers():
            return provider, rest
    return None, name


def listing_of(provider: str | None, name: str) -> Listing:
    """Return the closest row, or an empty one."""
    table = _table()
    return next((table[key] for key in _spellings(provider, name) if key in table), Listing())


def _spellings(provider: str | None, name: str) -> Iterator[str]:
    untagged = name.partition(":")[0]
    if provider:
        yield f"{provider}/{name}"
        yield f"{provider}/{untagged}"
    if provider not in _SELF_HOSTED:
        yield name
        yield name.rpartition("/")[2]
        yield name.removeprefix("ft:").partition(":")[0]
        # Gateways write `anthropic/claude-sonnet-4.5` for `claude-sonnet-4-5`.
        yield untagged.rpartition("/")[2].lower().replace(".", "-")
        yield name.lower()


@functools.cache
def _providers() -> frozenset[str]:
    listed = {listing.provider for listing in _table().values() if listing.provider}
    return frozenset(listed | _SELF_HOSTED | _UNLISTED_PROVIDERS)


@functools.cache
def _table() -> dict[str, Listing]:
    path = litellm_file("model_prices_and_context_window_backup.json")
    if path is None:
        log.warning("model_table_missing", remedy="reinstall litellm, or pass window=")
        return {}
    return {
        name: _listing(row)
        for name, row in json.loads(path.read_bytes()).items()
        if row.get("mode") in ("chat", "responses", "completion")
    }


def _listing(row: Mapping[str, Any]) -> Listing:
    prices = None
    if (price := row.get("input_cost_per_token")) is not None:
        prices = Prices(
            input=price,
            output=row.get("output_cost_per_token") or 0.0,
            cache_read=row.get("cache_read_input_token_cost") or price,
            cache_write=row.get("cache_creation_input_token_cost") or price,
            cache_minimum=row.get("prompt_cache_min_tokens") or 1024,
        )
    return Listing(
        provider=canonical_provider(row.get("litellm_provider") or "") or None,
        window=int(row.get("max_input_tokens") or 0) or None,
        max_output=int(row.get("max_output_tokens") or 0) or None,
        prices=prices,
    )
