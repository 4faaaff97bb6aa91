"""Keeps the index of each log in step with it: in this process, and in the database."""

import contextlib
import threading
from collections.abc import Iterator

from langgraph_context.caches import ThreadCache
from langgraph_context.memory.jobs import Job, Jobs
from langgraph_context.memory.passages import embeddable
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.memory.space import VectorSpace
from langgraph_context.memory.thread_index import ThreadIndex
from langgraph_context.memory.turns import TurnTable
from langgraph_context.scope import Scope
from langgraph_context.working.log import Log


class Observer:
    """`table` is None where turns are not stored, and `space` where nothing is to be embedded."""

    def __init__(
        self,
        table: TurnTable | None,
        space: VectorSpace | None,
        jobs: Jobs,
        settings: MemorySettings,
    ) -> None:
        self._table = table
        self._space = space
        self._jobs = jobs
        self._settings = settings
        self._indexes: ThreadCache[tuple[str, str | None, str], ThreadIndex] = ThreadCache(
            lambda index: index.size, rereadable=table is not None
        )
        self._lock = threading.Lock()

    def stores(self, scope: Scope) -> bool:
        return self._table is not None and scope.thread_id is not None

    def embeds(self, scope: Scope) -> bool:
        return self.stores(scope) or self._space is not None

    @contextlib.contextmanager
    def index(self, scope: Scope, log: Log, key: str) -> Iterator[ThreadIndex]:
        """Lend the index of exactly this log."""
        name, index = self._cached(scope, log, key)
        with index.lock:
            index.follow(log)
            yield index
        with self._lock:
            # Stored again for its new size, unless it has been erased meanwhile.
            if name in self._indexes:
                self._indexes[name] = index

    def is_written(self, scope: Scope, log: Log, key: str) -> bool:
        return not self.stores(scope) or self._cached(scope, log, key)[1].written == log.digest()

    def write(self, scope: Scope, log: Log, key: str) -> None:
        """Store the log's new passages, and start the work that they call for."""
        assert self._table is not None
        _, index = self._cached(scope, log, key)
        with index.writing:
            if index.erased:
                return
            count = self._table.write(scope, key, log, whole=index.written is None)
            index.written = log.digest()
        if count:
            self._jobs.schedule(Job(kind="embed", tenant=scope.tenant))
            if self._settings.extractor is not None:
                thread_id = scope.thread_id
                self._jobs.schedule(Job(kind="extract", tenant=scope.tenant, thread_id=thread_id))

    def load(self, scope: Scope, log: Log, key: str, generation: int | None) -> None:
        """Give the index the days and the vectors that it lacks."""
        with self.index(scope, log, key) as index:
            missing = index.unembedded(generation) if generation else []
            wanted = [index.passages[at] for at in missing]
            undated = index.first_undated()
        if self._table is None or not self.stores(scope):
            return
        times = [] if undated is None else self._table.times(scope, key, undated)
        vectors = wanted and generation and self._table.vectors(scope, key, log, wanted, generation)
        with self.index(scope, log, key) as index:
            index.set_days(times)
            index.set_vectors(vectors or (), generation or 0)

    def embed_unstored(self, scope: Scope, log: Log, key: str) -> None:
        """Make the vectors of a log that no database holds, for as long as its index is cached."""
        if (space := self._space) is None or self.stores(scope):
            return

        def step() -> bool:
            generation = space.generation()
            with index.lock:
                missing = index.unembedded(generation)[: self._settings.batch_size]
                batch = [index.passages[at] for at in missing]
            texts = [embeddable(each.searchable) for each in batch]
            vectors = space.embedder.documents(texts, scope.tenant)
            with index.lock:
                index.set_vectors(zip(batch, vectors, strict=True), generation)
            return bool(batch) and not index.erased

        with self.index(scope, log, key) as index:
            has_passages = bool(index.passages)
        if has_passages:
            self._jobs.start(Job(kind="embed", tenant=scope.tenant), step, key=index)

    def forget(self, tenant: str, thread_id: str | None = None) -> None:
        """Drop a thread's indexes, or a tenant's, once their writes in progress have ended."""
        with self._lock:
            names = [n for n in self._indexes if n[0] == tenant and thread_id in (None, n[1])]
            dropped = [self._indexes.pop(name) for name in names]
        for index in dropped:
            with index.writing:
                index.erased = True

    def _cached(
        self, scope: Scope, log: Log, key: str
    ) -> tuple[tuple[str, str | None, str], ThreadIndex]:
        # With no thread, conversations are told apart by how they begin.
        opening = log.digest(min(len(log), 2)) if scope.thread_id is None else ""
        name = scope.tenant, scope.thread_id, key + opening
        with self._lock:
            if name not in self._indexes:
                self._indexes[name] = ThreadIndex()
            return name, self._indexes[name]
