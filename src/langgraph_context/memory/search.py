"""Finding rows of either table, by vector and by words."""

import threading
from collections.abc import Collection
from typing import Any, NamedTuple

from cachetools import TTLCache

from langgraph_context.memory import bm25
from langgraph_context.memory.selection import Selection
from langgraph_context.memory.space import Embedded
from langgraph_context.memory.terms import term_ids
from langgraph_context.memory.vectors import as_parameter
from langgraph_context.postgres.connections import Connection
from langgraph_context.postgres.queries import Queries

SQL = Queries(__file__)

MAX_BREADTH = 1000
_MAX_INDEXED_WIDTH = 4000
_MAX_TERMS = 48
# Counting fewer rows than this is quicker than the rest of a search, so it is never stale.
_WORTH_CACHING = 500


class Hit(NamedTuple):
    row: tuple[Any, ...]
    #: The cosine with the query. None where either has no vector.
    similarity: float | None
    #: BM25, where about 1 means that the row has every term.
    words: float = 0.0


class Approximate(NamedTuple):
    """A tenant's vector index: how many rows it was measured on, and how widely to search it."""

    rows: int
    breadth: int


class Census(NamedTuple):
    rows: int
    mean_length: float


def indexed_form(vector: str, width: int) -> str:
    """Return a vector in SQL as an index holds it: with a width, and no wider than it allows."""
    if width > _MAX_INDEXED_WIDTH:
        return indexed_form(f"subvector({vector}, 1, {_MAX_INDEXED_WIDTH})", _MAX_INDEXED_WIDTH)
    return f"({vector}::halfvec({width}))"


def nearest(
    conn: Connection,
    selection: Selection,
    columns: str,
    query: Embedded,
    limit: int,
    breadth: int | None = None,
) -> list[Hit]:
    """Return the nearest rows: exactly, or through the tenant's index at this breadth."""
    vector, fetched = query.vectors[0], limit
    if breadth is None:
        text = selection.query(SQL.nearest, columns=columns)
    else:
        conn.execute(SQL.prefer_index, {"breadth": str(breadth)})
        text = selection.query(
            SQL.nearest_by_index,
            columns=columns,
            indexed=indexed_form("embedding", len(vector)),
            wanted=indexed_form("%(vector)b::halfvec", len(vector)),
        )
        # Where the index holds only part of each vector, its order is only nearly right.
        fetched *= 4 if len(vector) > _MAX_INDEXED_WIDTH else 1
    parameters = selection.parameters(
        vector=as_parameter(conn, vector), generation=query.generation, limit=fetched
    )
    rows = conn.execute(text, parameters, binary=True).fetchall()
    if breadth is not None:
        conn.execute("SET LOCAL enable_sort TO DEFAULT")
    hits = [Hit(row[:-1], row[-1]) for row in rows if row[-1] is not None]
    return sorted(hits, key=lambda hit: -(hit.similarity or 0))[:limit]


class Searcher:
    """Runs searches, and remembers the size of large selections for a while."""

    def __init__(self) -> None:
        self._censuses: TTLCache[tuple[str, int], Census] = TTLCache(4096, ttl=30)
        self._lock = threading.Lock()

    def find(
        self,
        conn: Connection,
        selection: Selection,
        columns: str,
        *,
        query: Embedded | None,
        terms: Collection[str],
        limit: int,
        index: Approximate | None = None,
    ) -> list[Hit]:
        """Return the best `limit` rows by vector and as many by words. Name the id column first."""
        near = self._near(conn, selection, columns, query, limit, index) if query else []
        hits = {hit.row[0]: hit for hit in near}
        if terms and (census := self._census(conn, selection)).rows:
            # Longer words are rarer, and so the better ones to keep.
            kept = sorted(set(terms), key=lambda term: (-len(term), term))[:_MAX_TERMS]
            parameters = selection.parameters(
                terms=list(set(term_ids(selection.tenant, kept))),
                smoothed_rows=census.rows + bm25.SMOOTHING,
                mean_length=max(census.mean_length, 1),
                k1=bm25.K1,
                b=bm25.B,
                near=list(hits),
                limit=limit + len(hits),
                vector=as_parameter(conn, query.vectors[0] if query else None),
                generation=query.generation if query else None,
            )
            text = selection.query(SQL.matching, columns=columns)
            for row in conn.execute(text, parameters, binary=True):
                hits[row[0]] = Hit(row[:-2], *row[-2:])
        return list(hits.values())

    def forget(self, tenant: str) -> None:
        with self._lock:
            for key in [key for key in self._censuses if key[0] == tenant]:
                self._censuses.pop(key, None)

    def _near(
        self,
        conn: Connection,
        selection: Selection,
        columns: str,
        query: Embedded,
        limit: int,
        index: Approximate | None,
    ) -> list[Hit]:
        if index is not None:
            # The index finds its candidates first and filters them after, so it must find more.
            share = min(max(self._census(conn, selection).rows, 1) / index.rows, 1)
            breadth = int(max(index.breadth, 2 * limit) / share)
            if breadth <= MAX_BREADTH and share >= 0.25:
                hits = nearest(conn, selection, columns, query, limit, breadth)
                if len(hits) == limit:
                    return hits
        return nearest(conn, selection, columns, query, limit)

    def _census(self, conn: Connection, selection: Selection) -> Census:
        key = selection.tenant, hash(repr(selection))
        with self._lock:
            census = self._censuses.get(key)
        if census is None:
            (row,) = conn.execute(selection.query(SQL.census), selection.parameters())
            census = Census(*row)
            if census.rows >= _WORTH_CACHING:
                with self._lock:
                    self._censuses[key] = census
        return census
