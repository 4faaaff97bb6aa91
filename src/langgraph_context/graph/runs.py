"""What nodes, middleware and tools read from the run that they are part of."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from cachetools import LRUCache
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config, get_stream_writer

from langgraph_context.events import Event
from langgraph_context.graph.state import PLAN_KEY, Parts, plan_in, plan_update, size_in
from langgraph_context.pipeline.call import Agent, Call, SavedAs
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.scope import Scope
from langgraph_context.working.frame import as_tools, tool_schemas

# An entry holds its tool, so that no other object can take the id in its key.
_schemas: LRUCache[tuple[int, object], tuple[object, dict[str, Any]]] = LRUCache(1024)
_schemas_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class Run:
    """The scope of the current run, and the place of the current node within it."""

    config: RunnableConfig | None
    scope: Scope
    #: The subgraphs around the node, outermost first. Blank in the outermost graph.
    path: str

    @classmethod
    def current(cls, *, require_tenant: bool, config: RunnableConfig | None = None) -> Self:
        config = config or current_config()
        namespace = (config or {}).get("configurable", {}).get("checkpoint_ns") or ""
        path = "|".join(step.partition(":")[0] for step in namespace.split("|")[:-1])
        return cls(config, Scope.from_config(config, require_tenant=require_tenant), path)

    def key(self, name: str, messages_key: str = "messages") -> str:
        """Name an agent's plan. A subgraph shares its parent's state, but not its plan."""
        return f"{name}:{messages_key}" + (f"@{self.path}" if self.path else "")

    def open(
        self, pipeline: Pipeline, agent: Agent, state: Any, messages: object, key: str
    ) -> Call:
        """Begin a call on the plan that the state holds."""
        parts = parts_of(state)
        is_stored = not self.path and self.scope.thread_id is not None
        return pipeline.open(
            self.scope,
            agent,
            messages,
            plan_in(parts, agent.key),
            cap=size_in(parts),
            is_nested=bool(self.path) or key != "messages",
            saved_as=SavedAs(field_of(state, key), parts) if is_stored else None,
            config=self.config,
        )


def current_config() -> RunnableConfig | None:
    try:
        return get_config()
    except RuntimeError:
        return None


def field_of(state: Any, name: str) -> Any:
    """Read a field of a dict, Pydantic or dataclass state. None if it has no such field."""
    return state.get(name) if isinstance(state, Mapping) else getattr(state, name, None)


def parts_of(state: Any) -> Parts:
    return field_of(state, PLAN_KEY) or {}


def update_for(state: Any, call: Call) -> dict[str, Any]:
    return {PLAN_KEY: plan_update(parts_of(state), call.agent.key, call.plan)}


def schemas_of(tools: Iterable[Any] | None) -> tuple[dict[str, Any], ...]:
    """Return tools' schemas. Deriving one takes milliseconds, so those of objects are kept."""
    return tuple(map(_schema_of, as_tools(tools)))


def _schema_of(tool: Any) -> dict[str, Any]:
    if isinstance(tool, Mapping):
        return tool_schemas([tool])[0]
    key = (id(tool), getattr(tool, "description", None))
    with _schemas_lock:
        known = _schemas.get(key)
    if known is None:
        known = (tool, tool_schemas([tool])[0])
        with _schemas_lock:
            _schemas[key] = known
    return known[1]


def to_custom_stream(event: Event) -> None:
    """Send an event to the custom stream of the run in which it happened, if there is one."""
    try:
        write = get_stream_writer()
    except (RuntimeError, KeyError):
        return
    write(event.as_dict())
