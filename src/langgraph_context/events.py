"""What the library tells its host while it works."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from langgraph_context.logs import Logger
from langgraph_context.scope import Scope

log = Logger(__name__)

EventKind = Literal[
    "warning",
    "compaction_started",
    "compaction_finished",
    "pre_overflow",
    "degraded",
    "low_memory",
    "guard",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened to a thread's context. It holds no message text."""

    kind: EventKind
    message: str
    scope: Scope = field(default_factory=Scope)
    data: Mapping[str, Any] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON form, which LangGraph's custom stream carries."""
        return {
            "source": "langgraph_context",
            "kind": self.kind,
            "message": self.message,
            "thread_id": self.scope.thread_id,
            "data": dict(self.data),
        }


Listener = Callable[[Event], None]


class Events:
    """Hands each event to the log and to every listener."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Add a listener, which may be called on any thread, and return what removes it."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    def emit(self, event: Event) -> None:
        write = log.warning if event.kind in ("degraded", "low_memory") else log.info
        write(event.kind, detail=event.message, thread_id=event.scope.thread_id)
        for listener in tuple(self._listeners):
            try:
                listener(event)
            except Exception as error:
                log.warning("listener_failed", kind=event.kind, error=type(error).__name__)
