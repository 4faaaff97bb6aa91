"""Three ways to reach a thread's state: through a graph, through storage, and from inside a run."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from langchain_core.messages import BaseMessage
from langgraph.types import Overwrite

from langgraph_context.errors import ConfigurationError, ConflictError
from langgraph_context.graph.runs import field_of, parts_of
from langgraph_context.graph.state import PLAN_KEY, Parts, agents_in, merged
from langgraph_context.pipeline.tiers import Tiers
from langgraph_context.scope import Scope
from langgraph_context.working.convert import as_messages

if TYPE_CHECKING:
    from langgraph_context.sessions.store import SessionStore

_WRITER = "langgraph_context"


class State(NamedTuple):
    messages: list[BaseMessage]
    parts: Parts


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    #: New versions of messages, found by their ids.
    edits: Sequence[BaseMessage] = ()
    #: The whole conversation, in place of the present one.
    messages: Sequence[BaseMessage] | None = None
    #: A write to the plans.
    parts: Parts | None = None

    def as_update(self, key: str) -> dict[str, Any]:
        update: dict[str, Any] = {PLAN_KEY: self.parts} if self.parts else {}
        if self.messages is not None:
            update[key] = Overwrite(list(self.messages))
        elif self.edits:
            update[key] = list(self.edits)
        return update


class Thread(Protocol):
    scope: Scope
    key: str

    def read(self) -> State: ...
    def write(self, change: Change) -> None: ...


class StoredThread:
    """A thread of our checkpointer, with no graph at hand."""

    def __init__(self, store: "SessionStore", scope: Scope, key: str | None) -> None:
        self.scope, self.key = scope, key or "messages"
        self._store, self._given_key = store, key
        self._tenant = scope.tenant or None

    def read(self) -> State:
        parts = self.parts()
        messages = self._store.get_session_messages(
            self.scope.thread_id, None, tenant_id=self._tenant, key=self._given_key
        )
        # A graph without the add_messages reducer may hold dicts, pairs and strings.
        is_converted = all(issubclass(kind, BaseMessage) for kind in set(map(type, messages)))
        return State(messages if is_converted else as_messages(messages), parts)

    def parts(self) -> Parts:
        """Return the plans, without reading any message."""
        thread, tenant = self.scope.thread_id, self._tenant
        return parts_of(self._store.get_values(thread, tenant_id=tenant, keys=[PLAN_KEY]))

    def between(self, start: int, stop: int) -> list[BaseMessage]:
        messages = self._store.get_session_messages(
            self.scope.thread_id, stop - start, tenant_id=self._tenant, before=stop, key=self.key
        )
        return as_messages(messages)

    def write(self, change: Change) -> None:
        thread, tenant, key = self.scope.thread_id, self._tenant, self._given_key

        def plans(values: Mapping[str, Any]) -> dict[str, Any]:
            return {PLAN_KEY: merged(parts_of(values), change.parts)}

        if change.messages is not None:
            values = {PLAN_KEY: merged(self.parts(), change.parts)}
            self._store.replace_messages(
                thread, change.messages, tenant_id=tenant, values=values, key=key
            )
            return
        if change.edits:
            self._store.add_messages(thread, change.edits, tenant_id=tenant, key=key)
        if change.parts:
            self._store.update_values(thread, plans, tenant_id=tenant)


class GraphThread:
    """A thread as its graph sees it, on any checkpointer."""

    def __init__(self, graph: Any, scope: Scope, key: str, stored: StoredThread | None) -> None:
        if not hasattr(graph, "get_state") or not hasattr(graph, "builder"):
            raise ConfigurationError(
                f"A session needs a compiled graph, or None, and got a {type(graph).__name__}."
            )
        if not graph.checkpointer:
            raise ConfigurationError(
                "This graph has no checkpointer, so it keeps no threads. Compile it with "
                "checkpointer=ctx.checkpointer, or with any other."
            )
        self.scope, self.key = scope, key
        self._graph, self.stored = graph, stored
        ids = {"thread_id": scope.thread_id, "tenant_id": scope.tenant, "user_id": scope.user_id}
        self._config = {"configurable": {name: value for name, value in ids.items() if value}}

    def read(self) -> State:
        values = self._graph.get_state(self._config).values
        state = State(as_messages(values.get(self.key) or []), parts_of(values))
        used = [agent.rpartition(":")[2] for agent in agents_in(state.parts) if "@" not in agent]
        if used and self.key not in used and not state.messages:
            raise ConfigurationError(
                f"This thread's conversation is not under {self.key!r}. Say where it is: "
                f"ctx.session(..., messages_key={used[0]!r})."
            )
        return state

    def glance(self) -> State:
        """Read the last checkpoint without the graph if possible, which is several times faster."""
        return (self.stored or self).read()

    def write(self, change: Change) -> None:
        if change.parts and PLAN_KEY not in self._graph.channels and change.messages is None:
            raise ConfigurationError(
                f"This graph's state has no {PLAN_KEY!r}. Give the agent ctx.middleware(), or let "
                "the state extend ContextState."
            )
        # `update_state` drops a paused run's tasks, which is right only if its messages go too.
        if change.messages is None and self._graph.get_state(self._config).next:
            if self.stored is None:
                raise ConflictError("This thread's last run has not ended. Resume it first.")
            self.stored.write(change)
        else:
            self._writer().update_state(self._config, change.as_update(self.key), as_node=_WRITER)

    def _writer(self) -> Any:
        """Copy the graph with one more node, which has no edges for an update to set off."""
        builder = copy.copy(self._graph.builder)
        builder.nodes, builder.compiled = dict(builder.nodes), False
        builder.add_node(_WRITER, lambda _: None)
        return builder.compile(checkpointer=self._graph.checkpointer)


class RunningThread:
    """The state that a node was given, less the typed command. Changes become the node's update."""

    def __init__(self, state: Any, scope: Scope, key: str, *, is_nested: bool) -> None:
        self.scope, self.key = scope, key
        self._state = State(as_messages(field_of(state, key))[:-1], parts_of(state))
        self._is_nested = is_nested
        self._change = Change()

    def read(self) -> State:
        return self._state

    def write(self, change: Change) -> None:
        if change.messages is not None and self._is_nested:
            raise ConfigurationError(
                "An agent inside another graph cannot replace the conversation. Use ctx.session()."
            )
        if change.parts and self._is_nested and not self._state.parts:
            raise ConfigurationError(
                "This agent is inside a graph that does not keep its settings. Give its "
                "ContextManager the window instead."
            )
        edits = {message.id: message for message in change.edits}
        messages = self._state.messages if change.messages is None else list(change.messages)
        messages = [edits.get(message.id, message) for message in messages]
        self._state = State(messages, merged(self._state.parts, change.parts))
        is_replaced = change.messages is not None or self._change.messages is not None
        self._change = Change(
            edits=[*self._change.edits, *change.edits],
            messages=messages if is_replaced else None,
            parts=(self._change.parts or {}) | (change.parts or {}),
        )

    def update(self, *appended: BaseMessage) -> dict[str, Any]:
        change = self._change
        messages = None if change.messages is None else [*change.messages, *appended]
        edits = [*change.edits, *appended]
        return Change(edits=edits, messages=messages, parts=change.parts).as_update(self.key)


def thread_of(graph: Any, scope: Scope, key: str | None, tiers: Tiers) -> Thread:
    if scope.thread_id is None:
        raise ConfigurationError("thread_id is None. Give the id of the thread.")
    if graph is None:
        return StoredThread(tiers.sessions, scope, key)
    is_ours = (
        tiers.has_database and getattr(graph, "checkpointer", None) is tiers.sessions.checkpointer
    )
    stored = StoredThread(tiers.sessions, scope, key) if is_ours else None
    return GraphThread(graph, scope, key or "messages", stored)
