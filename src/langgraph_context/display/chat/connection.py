"""Reaching the model, and saying in one line what to do when that fails."""

import os
import re
import socket
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from langgraph_context.display.text import excerpt
from langgraph_context.errors import ConfigurationError, ContextError
from langgraph_context.gpu.servers.endpoint import Endpoint, endpoint_of
from langgraph_context.models.clients import chat_model, import_litellm
from langgraph_context.models.profile import ModelProfile, profile_of

_CONNECT_SECONDS = 3
_DETAIL = 200

_UNREACHABLE = re.compile(
    r"connection (error|refused|reset)|connecterror|cannot connect|attempts failed"
    r"|name or service|name resolution|disconnected|peer closed|incomplete chunked",
    re.IGNORECASE,
)
_NO_SUCH_MODEL = re.compile(r"NotFoundError|model\b.{0,80}(not found|does not exist)")
_WRAPPERS = re.compile(r"^(?:(?:litellm\.)?\w+(?:Error|Exception)\b[\s:-]*)+")


def connect(name: str, base_url: str | None, reply_tokens: int | None) -> Any:
    """Return a chat model, after the checks that need no request to it."""
    profile = replace(profile_of(name), base_url=base_url)
    if not profile.provider and base_url:
        return connect(f"openai/{name}", base_url, reply_tokens)
    endpoint = endpoint_of(profile, os.environ)
    options: dict[str, Any] = {"api_base": base_url, "max_tokens": reply_tokens}
    if endpoint:
        _check_listens(profile, endpoint)
        if profile.provider == "ollama":
            # LiteLLM also asks Ollama about the model, and for that reads only the variable.
            options["api_base"] = os.environ["OLLAMA_API_BASE"] = endpoint.url
        elif not endpoint.headers:
            options["api_key"] = "unused"  # OpenAI's client wants one, and local servers do not.
    model = chat_model(name, **options)
    if not endpoint:
        _check_key(name, profile_of(model), getattr(model, "model", name))
    return model


def explain(error: Exception, model: ModelProfile) -> str:
    """Return the cause of a failed call, and its remedy."""
    if isinstance(error, ContextError):
        return str(error)
    name, text = model.litellm_name or "The model", f"{type(error).__name__}: {error}"
    status = getattr(error, "status_code", None)
    if _UNREACHABLE.search(text):
        return _unreachable(model, endpoint_of(model, os.environ))
    if status in (401, 403) or "Authentication" in text:
        variable = f"{model.provider}_API_KEY".upper() if model.provider else "its API key"
        return f"{name} did not accept the key. Check {variable}."
    if status == 404 or _NO_SUCH_MODEL.search(text):
        if model.provider == "ollama":
            return f"Ollama has no model {model.name}. Get it with: ollama pull {model.name}"
        return f"The provider has no model {name}. Check --model and --base-url."
    if status == 429:
        return f"{name} is over its rate limit or quota. Wait, or check the account."
    detail = excerpt(_WRAPPERS.sub("", str(error)), _DETAIL)
    return f"{name} failed with {type(error).__name__}: {detail}"


def _check_listens(model: ModelProfile, endpoint: Endpoint) -> None:
    if not endpoint.is_on_this_machine:
        return  # It may be behind a proxy, so only a real request can tell.
    url = urlsplit(endpoint.url)
    port = url.port or (443 if url.scheme == "https" else 80)
    try:
        socket.create_connection((url.hostname, port), _CONNECT_SECONDS).close()
    except OSError:
        raise ConfigurationError(_unreachable(model, endpoint)) from None


def _check_key(name: str, model: ModelProfile, routed_name: str) -> None:
    litellm = import_litellm()
    if not model.provider:
        raise ConfigurationError(
            f"No provider is known for {name!r}. Write it as provider/name, such as "
            f"ollama/{name}, or give its server as --base-url."
        )
    missing = litellm.validate_environment(model=routed_name)["missing_keys"]
    # Clouds have other ways to sign in than the variables that LiteLLM lists for them.
    if missing and all(variable.endswith("_API_KEY") for variable in missing):
        raise ConfigurationError(
            f"{name} needs an API key. Set {' or '.join(sorted(missing))}, or chat with a local "
            "model such as --model ollama/llama3.2."
        )


def _unreachable(model: ModelProfile, endpoint: Endpoint | None) -> str:
    if endpoint is None:
        return f"{model.litellm_name} cannot be reached. Check the network, and any --base-url."
    start = "Start it with `ollama serve`" if model.provider == "ollama" else "Start it"
    return f"No server answers at {endpoint.address}. {start}, or give another --base-url."
