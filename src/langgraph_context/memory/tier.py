"""The memory tier, wired together. Nothing is loaded or connected until it is used."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np

from langgraph_context.errors import ConfigurationError, ContextError
from langgraph_context.events import Events
from langgraph_context.logs import Logger
from langgraph_context.memory import records, rows
from langgraph_context.memory.elsewhere import Elsewhere, ThreadMessages
from langgraph_context.memory.embedder import Embedder, EmbeddingsLike
from langgraph_context.memory.extraction import Extractor
from langgraph_context.memory.jobs import Jobs, cause_of
from langgraph_context.memory.long_term import LongTermMemory
from langgraph_context.memory.observer import Observer
from langgraph_context.memory.recall import Recaller
from langgraph_context.memory.search import Searcher
from langgraph_context.memory.selection import Selection
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.memory.shelf import Shelf
from langgraph_context.memory.space import VectorSpace
from langgraph_context.memory.turns import FirstSeen, TurnTable
from langgraph_context.memory.upkeep import Upkeep
from langgraph_context.memory.vectors import Matrix
from langgraph_context.postgres.database import Database
from langgraph_context.scope import Scope

if TYPE_CHECKING:
    from langgraph_context.memory.store import MemoryStore

log = Logger(__name__)

# A call that no user is waiting on gives the embedder time to be downloaded.
_PATIENT_SECONDS = 60.0
_CLOSING_SECONDS = 5.0


class MemoryTier:
    """Every `tenant` here is a key, as `scope.tenant_key` gives it."""

    def __init__(
        self,
        database: Database | None,
        embeddings: EmbeddingsLike = None,
        settings: MemorySettings | None = None,
        *,
        background: bool = True,
        require_tenant: bool = False,
        events: Events | None = None,
        thread_messages: ThreadMessages | None = None,
        first_seen: FirstSeen | None = None,
    ) -> None:
        self.settings = settings = settings or MemorySettings()
        events = events or Events()
        self.jobs = Jobs(background=background, events=events)
        self._require_tenant = require_tenant
        self._timeout = settings.timeout if background else None
        self._space = VectorSpace(Embedder(embeddings, batch_size=settings.batch_size), database)
        # With nothing to store, the default model is not worth a download that nobody asked for.
        self._may_embed = database is not None or embeddings is not None
        self._stored: tuple[Shelf, TurnTable] | None = None
        elsewhere = turns = None
        if database is not None:
            upkeep = Upkeep(database, self._space, self.jobs, settings)
            shelf = Shelf(
                database=database,
                space=self._space,
                searcher=Searcher(database),
                upkeep=upkeep,
                jobs=self.jobs,
                events=events,
                settings=settings,
                timeout=max(_PATIENT_SECONDS, settings.timeout) if background else None,
            )
            turns = TurnTable(database, first_seen)
            elsewhere = Elsewhere(shelf, thread_messages)
            self._stored = shelf, turns
            self.jobs.steps = {
                "embed": upkeep.embed_step,
                "index": upkeep.index_step,
                "extract": Extractor(shelf).step,
            }
        self._observer = Observer(
            turns if settings.index_turns else None,
            None if embeddings is None else self._space,
            self.jobs,
            settings,
        )
        self.recaller = Recaller(self._observer, elsewhere, self._space, settings, self._timeout)

    @functools.cached_property
    def memory(self) -> LongTermMemory:
        return LongTermMemory(self._shelf, require_tenant=self._require_tenant)

    @functools.cached_property
    def store(self) -> "MemoryStore":
        from langgraph_context.memory.store import MemoryStore

        return MemoryStore(self._shelf, require_tenant=self._require_tenant)

    def embed_quickly(self, texts: Sequence[str], tenant: str | None = None) -> Matrix | None:
        """Return unit vectors, or None if that would keep a turn waiting."""
        if not texts or not self._may_embed:
            return None
        try:
            return np.array(self._space.documents(texts, tenant, self._timeout).vectors)
        except ContextError as error:
            log.warning("embedding_failed", cause=cause_of(error))
            return None

    def erase_thread(self, tenant: str, thread_id: str) -> None:
        """Remove a thread's turns from the index. Facts that were drawn from them stay."""
        self._observer.forget(Scope(tenant=tenant, thread_id=thread_id))
        self._space.embedder.forget(tenant)
        if self._stored:
            self._turns.erase(tenant, [thread_id])

    def erase(self, tenant: str, user_id: str | None = None) -> dict[str, int]:
        """Remove everything of a user, or with None of the tenant, and count what went."""
        user_id = rows.optional_id(user_id, "user_id")
        self._observer.forget(Scope(tenant=tenant, user_id=user_id))
        erased = {"memories": 0, "passages": 0}
        if self._stored:
            # Passages first: an extraction that is under way then finds its source gone.
            threads = None if user_id is None else self.threads_of(tenant, user_id)
            erased["passages"] = self._turns.erase(tenant, threads, user_id)
            theirs = Selection("memories", tenant).where_given("user_id = {}", user_id)
            with self._shelf.database.transaction(tenant) as conn:
                erased["memories"] = rows.delete(conn, theirs)
            if user_id is None:
                self._shelf.upkeep.indexes.drop(tenant)
            self._shelf.forget(tenant)
        self._space.embedder.forget(tenant)
        return erased

    def export(self, tenant: str, user_id: str | None = None) -> Iterator[dict[str, Any]]:
        """Yield a tenant's or a user's memories as JSON, superseded ones included."""
        return records.export_memories(self._shelf.database, tenant, user_id)

    def export_passages(self, tenant: str, user_id: str | None = None) -> Iterator[dict[str, Any]]:
        """Yield the index of past turns as JSON. It is made from the logs, so is never restored."""
        return records.export_passages(self._shelf.database, tenant, user_id)

    def restore(self, tenant: str, exported: Iterable[Mapping[str, Any]]) -> int:
        """Bring back exported memories, except over newer ones. They are embedded when needed."""
        count = records.restore(self._shelf.database, tenant, exported)
        self._shelf.forget(tenant)
        return count

    def threads_of(self, tenant: str, user_id: str | None) -> list[str]:
        """Return the indexed threads in which a user has spoken, or with None all of them."""
        return self._turns.threads_of(tenant, rows.optional_id(user_id, "user_id"))

    def last_recalled(self, tenant: str, thread_ids: Sequence[str]) -> dict[str, datetime]:
        """Say when another thread last recalled from each of these, to within an hour."""
        return self._turns.last_recalled(tenant, thread_ids)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait for this process's background work, and say whether it ended in time."""
        return self.jobs.wait(timeout)

    def close(self) -> None:
        """Let background work end if it does so soon. What is left is taken up at the next use."""
        if not self.jobs.wait(_CLOSING_SECONDS):
            self.jobs.abandon()
            if self._stored:
                self._shelf.upkeep.indexes.cancel()

    @property
    def _shelf(self) -> Shelf:
        return self._require_database()[0]

    @property
    def _turns(self) -> TurnTable:
        return self._require_database()[1]

    def _require_database(self) -> tuple[Shelf, TurnTable]:
        if self._stored is None:
            raise ConfigurationError(
                "Long-term memory needs a database. Give ContextManager(database=...) a "
                "postgresql:// URL, or a folder for the embedded server."
            )
        return self._stored
