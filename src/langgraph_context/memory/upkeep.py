"""What follows a write unasked: vectors for new rows, and a large tenant's index."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from cachetools import TTLCache

from langgraph_context.errors import EmbeddingError
from langgraph_context.memory.indexes import VectorIndexes
from langgraph_context.memory.jobs import Job, Jobs
from langgraph_context.memory.passages import embeddable, searchable
from langgraph_context.memory.search import Approximate
from langgraph_context.memory.selection import ID_COLUMNS, Selection
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.memory.space import VectorSpace
from langgraph_context.memory.vectors import Vector, as_parameter
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.queries import Queries

SQL = Queries(__file__)

#: Told how many are done, and how many there are in all.
Progress = Callable[[int, int], object]

_SURVEY_SECONDS = 10


class Survey(NamedTuple):
    generation: int
    waiting: bool
    rows: int
    measured_rows: int | None
    breadth: int | None


class Upkeep:
    """A row that lacks a vector says so itself, so this work survives any crash or outage."""

    def __init__(
        self, database: Database, space: VectorSpace, jobs: Jobs, settings: MemorySettings
    ) -> None:
        self.indexes = VectorIndexes(database)
        self._database = database
        self._space = space
        self._jobs = jobs
        self._settings = settings
        self._surveys: TTLCache[str, Survey] = TTLCache(4096, ttl=_SURVEY_SECONDS)
        self._lock = threading.Lock()

    def tend(self, tenant: str, generation: int) -> Approximate | None:
        """Start whatever a tenant is due, and return its index if it has one to use."""
        with self._lock:
            survey = self._surveys.get(tenant)
        if survey is None or survey.generation != generation:
            survey = self._survey(tenant, generation)
            with self._lock:
                self._surveys[tenant] = survey
            if survey.waiting:
                self._jobs.schedule(Job(kind="embed", tenant=tenant))
            elif self._needs_index(survey):
                self._jobs.schedule(Job(kind="index", tenant=tenant))
        if survey.breadth and survey.measured_rows:
            return Approximate(max(survey.rows, 1), survey.breadth)
        return None

    def changed(self, tenant: str) -> None:
        """Have the next search look at the tenant afresh."""
        with self._lock:
            self._surveys.pop(tenant, None)

    def embed_step(self, job: Job) -> bool:
        try:
            generation = self._space.generation()
            done = self._embed_some(job.tenant, generation)
        except Exception:
            self.changed(job.tenant)
            raise
        if done >= self._settings.batch_size:
            return True
        if done:
            self.changed(job.tenant)
        self.tend(job.tenant, generation)
        return False

    def index_step(self, job: Job) -> bool:
        generation = self._space.generation()
        if self._needs_index(self._survey(job.tenant, generation)):
            self._build(job.tenant, generation)
        return False

    def reindex(self, progress: Progress | None) -> int:
        """Move every tenant to this embedder, and return how many rows were embedded."""
        generation = self._space.adopt()
        tenants = self._database.tenants()
        total = sum(self._count_for_reindex(tenant, generation) for tenant in tenants)
        done = 0
        for tenant in tenants:
            while step := self._embed_some(tenant, generation):
                done += step
                if progress:
                    progress(done, max(done, total))
            if self._survey(tenant, generation).rows >= self._settings.index_threshold:
                self._build(tenant, generation)
            else:
                self.indexes.drop(tenant)
            self.changed(tenant)
        return done

    def _build(self, tenant: str, generation: int) -> None:
        if self.indexes.build(tenant, generation):
            self.changed(tenant)

    def _needs_index(self, survey: Survey) -> bool:
        """An index is measured again each time that its tenant has doubled."""
        return survey.rows >= max(self._settings.index_threshold, 2 * (survey.measured_rows or 0))

    def _survey(self, tenant: str, generation: int) -> Survey:
        with self._database.transaction(tenant) as conn:
            (row,) = conn.execute(SQL.survey, {"tenant": tenant, "generation": generation})
        return Survey(generation, *row)

    def _count_for_reindex(self, tenant: str, generation: int) -> int:
        total = 0
        with self._database.transaction(tenant) as conn:
            for waiting in _waiting(tenant, generation):
                everything = Selection(waiting.table, tenant)
                conn.execute(everything.query(SQL.retry_refused), everything.parameters())
                ((count,),) = conn.execute(waiting.query(SQL.count_waiting), waiting.parameters())
                total += count
        return total

    def _embed_some(self, tenant: str, generation: int) -> int:
        """Embed up to a batch of each table, and return how many rows that finished."""
        done = 0
        for waiting in _waiting(tenant, generation):
            speaker = "speaker" if waiting.table == "passages" else "''"
            with self._database.transaction(tenant) as conn:
                parameters = waiting.parameters(limit=self._settings.batch_size)
                rows = conn.execute(waiting.query(SQL.waiting, speaker=speaker), parameters)
                batch = rows.fetchall()
            if not batch:
                continue
            texts = [searchable(text, name) for _, text, name in batch]
            if waiting.table == "passages":
                texts = [embeddable(text) for text in texts]
            vectors = self._vectors(texts, tenant)
            with self._database.transaction(tenant) as conn:
                shared = {"tenant": tenant, "generation": generation}
                updates = [
                    {**shared, "id": key, "content": text, "vector": as_parameter(vector)}
                    for (key, text, _), vector in zip(batch, vectors, strict=True)
                ]
                cursor = conn.cursor()
                cursor.executemany(waiting.query(SQL.set_vector), updates)
                done += cursor.rowcount
        return done

    def _vectors(self, texts: list[str], tenant: str) -> list[Vector | None]:
        """A text that a working embedder refuses gets None, or it would block all after it."""
        embedder = self._space.embedder
        try:
            return list(embedder.documents(texts, tenant))
        except EmbeddingError:
            if not embedder.is_up():
                raise
        if (half := len(texts) // 2) > 0:
            return self._vectors(texts[:half], tenant) + self._vectors(texts[half:], tenant)
        try:
            return list(embedder.documents(texts, tenant))
        except EmbeddingError:
            return [None]


def _waiting(tenant: str, generation: int) -> list[Selection]:
    return [
        Selection(table, tenant).where("embedder < {} AND content <> ''", generation)
        for table in ID_COLUMNS
    ]
