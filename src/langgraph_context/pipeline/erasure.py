"""Exporting and erasing across all tiers: a thread, a user or a tenant."""

from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.scope import Scope

if TYPE_CHECKING:
    from langgraph_context.ageing.service import Ageing

EXPORT_FORMAT = "langgraph-context/export"
EXPORT_VERSION = 1


class Erasure:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._tiers = pipeline.tiers
        self._summaries = pipeline.compactor.summaries
        #: Each erases what is left of a user's or a tenant's threads that no tier lists.
        self.leftovers: list[Callable[[Scope], object]] = []
        #: Further places that hold a user's or a tenant's data, by what they hold. They go last.
        self.others: dict[str, Callable[[Scope], int]] = {}
        #: Deletes a thread's or a tenant's queued jobs. It goes first, so that none stores more.
        self.withdraw_jobs: Callable[[Scope], None] = lambda _: None
        if self._tiers.has_database:
            self._tiers.sessions.erasers.append(self._erase_thread)

    def export(self, scope: Scope, ageing: "Ageing") -> dict[str, Any]:
        sessions, memory = self._tiers.sessions, self._tiers.memory
        tenant_id = scope.tenant or None
        listed = sessions.list_sessions(tenant_id=tenant_id, user_id=scope.user_id, limit=None)
        threads = [session.thread_id for session in listed]
        logs = {
            thread: self._summaries.store.compactions(replace(scope, thread_id=thread))
            for thread in dict.fromkeys([*threads, *self._other_threads(scope)])
        }
        return {
            "format": EXPORT_FORMAT,
            "version": EXPORT_VERSION,
            "exported_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "tenant_id": tenant_id,
            "user_id": scope.user_id,
            "sessions": [ageing.export_whole(t, tenant_id=tenant_id) for t in threads],
            "compactions": {t: [asdict(entry) for entry in log] for t, log in logs.items() if log},
            "memories": list(memory.export(scope.tenant, scope.user_id)),
            "passages": list(memory.export_passages(scope.tenant, scope.user_id)),
        }

    def erase(self, scope: Scope) -> dict[str, int]:
        """Each step can be repeated, so an erasure that fails halfway can be run again."""
        sessions, tenant_id = self._tiers.sessions, scope.tenant or None
        whole_tenant = Scope(tenant=scope.tenant)
        if scope.user_id is None:
            self._summaries.jobs.cancel(whole_tenant)
            self.withdraw_jobs(whole_tenant)
            self._summaries.store.erase(whole_tenant)
        elsewhere = self._other_threads(scope)
        # Memory first, or the passages would go uncounted with their sessions.
        of_memory = self._tiers.memory.erase(scope.tenant, scope.user_id)
        cleared = sessions.clear_sessions(tenant_id=tenant_id, user_id=scope.user_id)
        erased = {"sessions": cleared, **of_memory}
        for thread in elsewhere:
            sessions.clear_session(thread, tenant_id=tenant_id)
        for erase in self.leftovers:
            erase(scope)
        # A conversation with no thread has no owner on record, so the tenant's caches all go.
        self._summaries.store.forget(whole_tenant)
        self._pipeline.conversations.forget(whole_tenant)
        return erased | {what: erase(scope) for what, erase in self.others.items()}

    def _other_threads(self, scope: Scope) -> list[str]:
        """Return the threads that the index knows, which may be on another checkpointer."""
        return self._tiers.memory.threads_of(scope.tenant, scope.user_id)

    def _erase_thread(self, scope: Scope) -> None:
        self._summaries.jobs.cancel(scope)
        self.withdraw_jobs(scope)
        self._summaries.store.erase(scope)
        self._pipeline.conversations.forget(scope)
        self._tiers.memory.erase_thread(scope.tenant, scope.thread_id or "")
