"""The stored tiers, opened at first use, and what the steps ask of them."""

import threading
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.messages import BaseMessage

from langgraph_context.ageing.levels import Aged
from langgraph_context.errors import ConfigurationError, ContextError
from langgraph_context.pipeline.call import Call
from langgraph_context.scope import Scope
from langgraph_context.sessions.store import SessionStore

if TYPE_CHECKING:
    from langgraph_context.memory.tier import MemoryTier


class Tiers:
    def __init__(
        self,
        sessions: SessionStore | None,
        open_memory: Callable[[], "MemoryTier"],
        *,
        recalls: bool,
    ) -> None:
        self.recalls = recalls
        #: Each is told how many seconds a recall took.
        self.recall_timers: list[Callable[[Scope, float], None]] = []
        self._sessions = sessions
        self._open_memory = open_memory
        self._memory: MemoryTier | None = None
        self._lock = threading.Lock()

    @property
    def has_database(self) -> bool:
        return self._sessions is not None

    @property
    def sessions(self) -> SessionStore:
        return self.require_database()

    def require_database(self) -> SessionStore:
        if self._sessions is None:
            raise ConfigurationError(
                "This needs storage, and the ContextManager has none. Give it a database: "
                'ContextManager(database="postgresql://...") or a folder for the embedded server.'
            )
        return self._sessions

    @property
    def memory(self) -> "MemoryTier":
        with self._lock:
            if self._memory is None:
                self._memory = self._open_memory()
            return self._memory

    @property
    def opened_memory(self) -> "MemoryTier | None":
        return self._memory

    def thread_messages(self, tenant: str, thread_id: str) -> list[BaseMessage] | None:
        """Return a thread's present messages, or None if our checkpointer does not know it."""
        sessions, tenant_id = self.sessions, tenant or None
        if messages := sessions.get_session_messages(thread_id, None, tenant_id=tenant_id):
            return messages
        known = sessions.get_values(thread_id, tenant_id=tenant_id)
        return [] if known else None

    def notices(self, scope: Scope, *, is_running: bool) -> tuple[str, ...]:
        """Return what a stored thread's user should be told."""
        sessions, tenant_id = self.sessions, scope.tenant or None
        if (session := sessions.get_session(scope.thread_id, tenant_id=tenant_id)) is None:
            return ()
        notices = []
        if aged := Aged.of(session.marks):
            level = aged.level.replace("_", " ")
            notices.append(f"This thread was aged to its {level}. The archive has it whole.")
        if session.status == "unfinished" and not is_running:
            recovery = sessions.recovery(scope.thread_id, tenant_id=tenant_id)
            notices += [recovery.message] if recovery else []
        return tuple(notices)

    def first_seen(self, tenant: str, thread_id: str) -> dict[str, datetime]:
        """Return when each of a thread's messages was first stored, by its id."""
        messages = self.thread_messages(tenant, thread_id) or []
        times = self.sessions.first_seen(thread_id, tenant_id=tenant or None) if messages else []
        return {m.id: time for m, time in zip(messages, times, strict=False) if m.id}

    def embed_quickly(self, texts: Sequence[str]) -> Any:
        """Embed, if an embedder is at hand and quick. Otherwise return None."""
        return self._memory.embed_quickly(texts) if self._memory else None

    def snapshot(
        self,
        call: Call,
        reason: Literal["threshold", "emergency", "code"],
        replies: Sequence[BaseMessage] = (),
    ) -> None:
        """Take an automatic snapshot of a stored thread. A failure degrades the turn."""
        if self._sessions is None or (saved := call.saved_as) is None:
            return
        try:
            self._sessions.snapshots.take(
                call.scope,
                [*saved.messages, *replies],
                plan=dict(saved.plans),
                reason=reason,
                token_count=call.log.tokens_before(len(call.log)),
                summary=call.plan.past.summary,
            )
        except ContextError as error:
            call.plan = call.plan.degrading(f"No snapshot was taken. {error}")
