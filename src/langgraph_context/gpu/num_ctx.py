"""Passes a window on to a chat model, and leaves the user's own object as it is."""

from collections.abc import Mapping
from typing import Any

# Where bindings, retries, fallbacks and structured output keep the runnable that generates.
_INNER = ("bound", "runnable", "default", "first", "steps__")


def has_num_ctx(client: object) -> bool:
    return "num_ctx" in getattr(client, "__dict__", {})


def with_num_ctx(runnable: Any, num_ctx: int) -> Any:
    """Return a copy that asks for this window, with everything that was bound to it."""
    if isinstance(runnable, dict):
        return {name: with_num_ctx(step, num_ctx) for name, step in runnable.items()}
    fields = getattr(runnable, "__dict__", {})
    if has_num_ctx(runnable):
        update: dict[str, Any] = {"num_ctx": num_ctx}
    else:
        update = {name: with_num_ctx(fields[name], num_ctx) for name in _INNER if name in fields}
    # Arguments of these two take precedence over the client's field.
    for name in ("kwargs", "model_kwargs"):
        if update and fields.get(name):
            update[name] = _overridden(fields[name], num_ctx)
    return runnable.model_copy(update=update) if update else runnable


def _overridden(arguments: Mapping[str, Any], num_ctx: int) -> dict[str, Any]:
    changed = dict(arguments)
    if "num_ctx" in changed:
        changed["num_ctx"] = num_ctx
    if isinstance(changed.get("options"), Mapping):
        changed["options"] = {**changed["options"], "num_ctx": num_ctx}
    return changed
