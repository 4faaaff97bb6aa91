"""Reading a thread whole, wherever its beginning is kept, and making it whole again."""

from datetime import UTC, datetime

from langgraph_context.ageing import documents
from langgraph_context.ageing.archive import Archive
from langgraph_context.ageing.documents import Document
from langgraph_context.ageing.levels import AGED, BROUGHT_BACK, Aged
from langgraph_context.ageing.registry import Registry
from langgraph_context.errors import ConflictError, CorruptionError, StorageError
from langgraph_context.scope import Scope
from langgraph_context.sessions import catalogue, pruning, snapshots, state, transfer
from langgraph_context.sessions.session import PLAN_KEY, SavedState, Snapshot
from langgraph_context.sessions.store import SessionStore


class Originals:
    def __init__(self, sessions: SessionStore, registry: Registry) -> None:
        self.sessions = sessions
        self.registry = registry

    def export(self, scope: Scope) -> Document:
        return self.sessions.export_session(scope.thread_id, tenant_id=scope.tenant or None)

    def whole(self, scope: Scope, current: Document, archive: Archive | None) -> Document:
        """Return an exported session with its archived part, if it has one, joined on."""
        aged = Aged.of(current["session"]["marks"])
        return documents.whole(current, self._read(scope, aged, archive) if aged else None)

    def bring_back(self, scope: Scope, current: Document, whole: Document) -> None:
        """Store the whole form of an aged thread, in one transaction.

        An import would also replace the state of subgraphs and the other channels, which ageing
        left in place and which JSON does not carry exactly.
        """
        exported = transfer.read(whole)
        header, entries = exported.session, [*exported.messages, *exported.earlier_messages]
        pool = [entry.message for entry in entries]
        values = {name: value for name, value in exported.values.items() if name == PLAN_KEY}
        values[header.messages_key] = pool[: len(exported.messages)]
        thread = self.sessions._thread(scope.thread_id, scope.tenant or None)
        self.forget_derived(scope)
        with thread.locked():
            session = catalogue.find(thread)
            if session is None or session.revision != current["session"]["revision"]:
                raise ConflictError(f"Session {thread.id!r} has changed meanwhile. Try again.")
            if session.unfinished:
                raise ConflictError(f"Session {thread.id!r} has a run under way. Finish it first.")
            state.update(thread, values, key=header.messages_key, drop_tasks=True)
            pruning.keep_head(thread)
            for item in exported.snapshots:
                held = [message for start, stop in item.ranges for message in pool[start:stop]]
                told = item.model_dump(exclude={"id", "ranges", "plan"})
                fields = {**told, "id": str(item.id), "checksum": "", "messages": len(held)}
                saved = SavedState(Snapshot(**fields, thread_id=thread.id), held, item.plan)
                snapshots.put_back(thread, saved)
            state.set_first_seen(thread, pool, [entry.first_seen for entry in entries])
            catalogue.backdate(thread, session.created_at, session.last_active, title=session.title)
            # Or the next run would age it again.
            catalogue.mark(thread, {AGED: None, BROUGHT_BACK: datetime.now(UTC).isoformat()})

    def forget_derived(self, scope: Scope) -> None:
        """Drop a thread's summaries and index entries, which its next turn would make again.

        It is done before the messages change, so that a crash leaves nothing of the old ones.
        """
        for eraser in self.sessions.erasers:
            eraser(scope)

    def _read(self, scope: Scope, aged: Aged, archive: Archive | None) -> Document:
        # Marks can be imported, so they name a path, and never a place to connect to.
        failure = None
        for each in filter(None, [archive, *self.registry.archives(scope.tenant)]):
            try:
                if each.holds(aged.path):
                    entry, original = each.read(aged.path, aged.checksum)
                    if (entry.tenant, entry.thread_id) != (scope.tenant, scope.thread_id):
                        raise CorruptionError(
                            f"The marks of {scope.thread_id!r} name another thread's original. "
                            "Bring a thread back before it is copied or exported."
                        )
                    return dict(original)
            except StorageError as error:
                failure = failure or error
        raise failure or StorageError(
            f"The original of {scope.thread_id!r}, {aged.path}, is in no known archive. Give the "
            "archive that holds it."
        )
