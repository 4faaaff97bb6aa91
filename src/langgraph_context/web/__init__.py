"""The HTTP API and the inspector: `from langgraph_context.web import Caller, router`."""

from langgraph_context.errors import ConfigurationError

try:
    import fastapi  # noqa: F401
except ImportError:
    raise ConfigurationError(
        "The HTTP API needs the web extra: pip install 'langgraph-context[web]'."
    ) from None

from langgraph_context.web.access import EVERY_USER, Caller
from langgraph_context.web.api import router

__all__ = ["EVERY_USER", "Caller", "router"]
