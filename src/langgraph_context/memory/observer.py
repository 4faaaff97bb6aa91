"""Keeps the index of each log in step with it: in this process, and in the database."""

import contextlib
import threading
from collections.abc import Iterator
from weakref import WeakValueDictionary

from langgraph_context.caches import ThreadCache
from langgraph_context.memory.jobs import Job, Jobs
from langgraph_context.memory.passages import embeddable
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.memory.space import VectorSpace
from langgraph_context.memory.thread_index import Name, ThreadIndex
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
        self._recent: ThreadCache[Name, ThreadIndex] = ThreadCache(
            lambda index: index.size, rereadable=table is not None
        )
        self._held: WeakValueDictionary[Name, ThreadIndex] = WeakValueDictionary()
        self._lock = threading.Lock()

    def stores(self, scope: Scope) -> bool:
        return self._table is not None and scope.thread_id is not None

    def embeds(self, scope: Scope) -> bool:
        return self.stores(scope) or self._space is not None

    def open(self, scope: Scope, log: Log, key: str) -> ThreadIndex:
        """Return a log's index. While it is held, it outlasts eviction and learns of an erasure."""
        # With no thread, conversations are told apart by how they begin.
        opening = log.digest(min(len(log), 2)) if scope.thread_id is None else ""
        name = scope.tenant, scope.thread_id, key + opening
        with self._lock:
            if (index := self._held.get(name)) is None:
                index = self._held[name] = ThreadIndex(name)
            self._recent[name] = index
            index.user_ids.add(scope.user_id)
        return index

    @contextlib.contextmanager
    def following(self, index: ThreadIndex, log: Log) -> Iterator[None]:
        """Lock the index, and make it that of exactly this log."""
        with index.lock:
            index.follow(log)
            yield
        with self._lock:
            # Stored again for its new size, unless it has been erased meanwhile.
            if self._held.get(index.name) is index:
                self._recent[index.name] = index

    def is_written(self, index: ThreadIndex, scope: Scope, log: Log) -> bool:
        return not self.stores(scope) or index.written == log.digest()

    def write(self, index: ThreadIndex, scope: Scope, log: Log, key: str, *, ending: bool) -> None:
        """Store the log's new passages, and start the work that they call for."""
        assert self._table is not None
        with index.writing:
            if index.erased:
                return
            is_new = index.written is None
            # If the turn's beginning was written and is gone, another process has erased it.
            count = self._table.write(scope, key, log, whole=is_new, create=is_new or not ending)
            index.written = log.digest()
        if count:
            self._jobs.schedule(Job(kind="embed", tenant=scope.tenant))
            if self._settings.extractor is not None:
                thread_id = scope.thread_id
                self._jobs.schedule(Job(kind="extract", tenant=scope.tenant, thread_id=thread_id))

    def load(
        self, index: ThreadIndex, scope: Scope, log: Log, key: str, generation: int | None
    ) -> None:
        """Give the index the days and the vectors that it lacks."""
        assert self._table is not None
        with self.following(index, log):
            missing = index.unembedded(generation) if generation else []
            wanted = [index.passages[at] for at in missing]
            undated = index.first_undated()
        times = [] if undated is None else self._table.times(scope, key, undated)
        vectors = wanted and generation and self._table.vectors(scope, key, log, wanted, generation)
        with self.following(index, log):
            index.set_days(times)
            index.set_vectors(vectors or (), generation or 0)

    def embed_unstored(self, index: ThreadIndex, scope: Scope, log: Log) -> None:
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

        with self.following(index, log):
            has_passages = bool(index.passages)
        if has_passages:
            self._jobs.start(Job(kind="embed", tenant=scope.tenant), step, key=index)

    def forget(self, whose: Scope) -> None:
        """Drop a thread's, a user's or a tenant's indexes, once their writes in progress end."""
        with self._lock:
            dropped = []
            for name, index in list(self._held.items()):
                if name[0] == whose.tenant and whose.thread_id in (None, name[1]):
                    self._recent.pop(name, None)
                    # Another user's turn that is under way goes on with its index.
                    if whose.user_id is None or whose.user_id in index.user_ids:
                        dropped.append(self._held.pop(name))
        for index in dropped:
            with index.writing:
                index.erased = True
