"""The two things that every face of stored memory does: keep rows, and find them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from langgraph_context.errors import EmbeddingError, NotFoundError
from langgraph_context.events import Event, Events
from langgraph_context.memory import rows
from langgraph_context.memory.jobs import Job, Jobs
from langgraph_context.memory.rows import Row
from langgraph_context.memory.search import Hit, Searcher
from langgraph_context.memory.selection import Selection
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.memory.space import Embedded, VectorSpace, WrongEmbedderError
from langgraph_context.memory.terms import terms
from langgraph_context.memory.upkeep import Upkeep
from langgraph_context.memory.vectors import unit_rows
from langgraph_context.postgres.connections import Connection
from langgraph_context.postgres.database import Database
from langgraph_context.scope import Scope

Mode = Literal["hybrid", "vector", "words"]

# A sum of scores rather than of ranks: a word that every row has then moves nothing.
_WORDS_SHARE = 0.3


@dataclass(frozen=True, slots=True, kw_only=True)
class Shelf:
    """An embedder that is down or slow delays no write and fails no search."""

    database: Database
    space: VectorSpace
    searcher: Searcher
    upkeep: Upkeep
    jobs: Jobs
    events: Events
    settings: MemorySettings
    #: Seconds to wait for the embedder, or None for as long as it takes.
    timeout: float | None

    def in_a_turn(self) -> "Shelf":
        """Return the shelf for use while a user waits."""
        return replace(self, timeout=self.timeout and self.settings.timeout)

    def keep(
        self,
        tenant: str,
        batch: Sequence[Row],
        *,
        then: Callable[[Connection, list[str]], object] | None = None,
        restoring: bool = False,
    ) -> list[str]:
        """Embed and write checked rows. `then` joins the transaction, and is given their ids."""
        batch = self._embedded(tenant, batch)
        with self.database.transaction(tenant) as conn:
            ids = rows.write(conn, tenant, batch, restoring=restoring)
            if then:
                then(conn, ids)
        if any(row.entry.content and not row.generation for row in batch):
            self.upkeep.changed(tenant)
            self.jobs.schedule(Job(kind="embed", tenant=tenant))
        return ids

    def keep_one(self, row: Row, among: Selection, *, supersedes: str | None = None) -> str:
        """Store one checked row in the selection's tenant, in place of one of those selected."""

        def retire(conn: Connection, ids: list[str]) -> None:
            if supersedes is not None and not rows.supersede(conn, among, supersedes, by=ids[0]):
                raise NotFoundError(f"There is no memory {supersedes!r} to replace. Check the id.")

        (memory_id,) = self.keep(among.tenant, [row], then=retire)
        self.tidy(among.tenant, many=False)
        return memory_id

    def tidy(self, tenant: str, *, many: bool) -> None:
        """After writes, start the upkeep that they call for."""
        if many:
            self.forget(tenant)
        if generation := self.space.last_generation:
            self.upkeep.tend(tenant, generation)

    def find(
        self, selection: Selection, query: str, limit: int, mode: Mode = "hybrid"
    ) -> list[Row]:
        """Return the best rows, each with its score."""
        embedded = None if mode == "words" else self._query(selection.tenant, query)
        by_words = mode != "vector" or embedded is None
        hits = self.hits(selection, rows.COLUMNS, embedded, terms(query) if by_words else (), limit)
        share = _WORDS_SHARE if by_words else 0.0
        scored = sorted(((_score(hit, share), hit) for hit in hits), key=lambda pair: -pair[0])
        return [rows.read(hit.row, score) for score, hit in scored[:limit]]

    def hits(
        self,
        selection: Selection,
        columns: str,
        query: Embedded | None,
        wanted: Collection[str],
        limit: int,
    ) -> list[Hit]:
        index = self.upkeep.tend(selection.tenant, query.generation) if query else None
        index = index if selection.table == "memories" else None
        return self.searcher.find(
            selection, columns, query=query, terms=wanted, limit=limit, index=index
        )

    def forget(self, tenant: str) -> None:
        """Drop what is cached about a tenant whose rows have changed a great deal."""
        self.upkeep.changed(tenant)
        self.searcher.forget(tenant)

    def _query(self, tenant: str, query: str) -> Embedded | None:
        try:
            return self.space.query(query, self.timeout)
        except WrongEmbedderError:
            raise
        except EmbeddingError as error:
            self._degraded(tenant, f"Memories were searched by words alone. {error}")
            return None

    def _embedded(self, tenant: str, batch: Sequence[Row]) -> Sequence[Row]:
        if not any(row.entry.content for row in batch):
            return batch
        texts = [row.entry.content for row in batch if _needs_embedding(row)]
        try:
            vectors, generation = self.space.documents(texts, tenant, self.timeout)
        except WrongEmbedderError:
            raise
        except EmbeddingError as error:
            self._degraded(tenant, f"Memories were kept, and will be embedded later. {error}")
            return batch
        made = iter(vectors)
        width = self.space.embedder.traits().width
        embedded = []
        for row in batch:
            if row.entry.content:
                given = row.entry.embedding
                vector = next(made) if given is None else unit_rows([given], 1)[0]
                if len(vector) != width:
                    raise EmbeddingError(
                        f"A memory's embedding is {len(vector)} wide, and the embedder's are "
                        f"{width}. Leave it out, or make it with {self.space.embedder.name}."
                    )
                row = row._replace(vector=vector, generation=generation)
            embedded.append(row)
        return embedded

    def _degraded(self, tenant: str, message: str) -> None:
        self.events.emit(Event(kind="degraded", message=message, scope=Scope(tenant=tenant)))


def _needs_embedding(row: Row) -> bool:
    return bool(row.entry.content) and row.entry.embedding is None


def _score(hit: Hit, words_share: float) -> float:
    words = min(hit.words, 1.0)
    if hit.similarity is None:
        return hit.words / (1 + hit.words)
    return (1 - words_share) * min(hit.similarity, 1.0) + words_share * words
