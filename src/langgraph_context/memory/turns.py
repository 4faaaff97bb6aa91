"""The database's index of past turns, which other threads search and which keeps their vectors."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from langgraph_context.memory import rows
from langgraph_context.memory.selection import Selection
from langgraph_context.memory.terms import term_ids, terms
from langgraph_context.memory.thread_index import Passage, passages_of
from langgraph_context.memory.vectors import Vector, as_parameter, from_column
from langgraph_context.postgres.connections import Connection
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.queries import Queries
from langgraph_context.postgres.text import checked_id, safe_text
from langgraph_context.scope import Scope
from langgraph_context.working.log import Log
from langgraph_context.working.messages import created_at

SQL = Queries(__file__)

#: Given a tenant and a thread, says when each of its messages was first stored, by id.
FirstSeen = Callable[[str, str], Mapping[str, datetime]]


class TurnTable:
    """Each log has one branch here: the one that was last seen."""

    def __init__(self, database: Database, first_seen: FirstSeen | None = None) -> None:
        self._database = database
        self._first_seen = first_seen

    def write(self, scope: Scope, key: str, log: Log, *, whole: bool, create: bool) -> int:
        """Make the rows those of this log, and return how many were written.

        `whole` says that the log may be much older than its rows, so that its times are looked up.
        Without `create`, a log that is not here is left out.
        """
        thread_id = checked_id(scope.thread_id, "thread_id")
        ids = {"tenant": scope.tenant, "thread_id": thread_id, "key": key}
        seen = self._first_seen(scope.tenant, thread_id) if whole and self._first_seen else {}
        with self._database.transaction(scope.tenant) as conn:
            claimed = conn.execute(SQL.claim if create else SQL.claim_known, ids).fetchone()
            if claimed is None:
                return 0
            start, digest = claimed
            moved: dict[Any, Any] = {}
            if not start or not log.begins_with(start, digest):
                start, moved = _rewind(conn, _of_log(scope, key), log)
            values = [
                {**ids, **_values(scope, log, passage, seen, moved)}
                for position in range(start, len(log))
                for passage in passages_of(log[position], position)
            ]
            conn.cursor().executemany(SQL.insert, values)
            conn.execute(SQL.advance, {**ids, "length": len(log), "digest": log.digest()})
        return len(values)

    def vectors(
        self, scope: Scope, key: str, log: Log, wanted: Sequence[Passage], generation: int
    ) -> list[tuple[Passage, Vector]]:
        """Return the vectors that have been made so far for these passages."""
        by_place = {(p.position, p.start, log[p.position].fingerprint): p for p in wanted}
        ready = _of_log(scope, key).where("embedder + 0 = {} AND embedding IS NOT NULL", generation)
        ready = ready.where("position = ANY ({})", sorted({p.position for p in wanted}))
        stored = ready.read(self._database, SQL.vectors)
        found = ((by_place.get(row[:3]), row[3]) for row in stored)
        return [(passage, from_column(sent)) for passage, sent in found if passage]

    def times(self, scope: Scope, key: str, start: int) -> list[tuple[int, datetime]]:
        later = _of_log(scope, key).where("position >= {}", start)
        return [(at, time.astimezone(UTC)) for at, time in later.read(self._database, SQL.times)]

    def threads_of(self, tenant: str, user_id: str | None) -> list[str]:
        theirs = Selection("passages", tenant).where_given("user_id = {}", user_id)
        return [thread_id for (thread_id,) in theirs.read(self._database, SQL.threads)]

    def last_recalled(self, tenant: str, thread_ids: Sequence[str]) -> dict[str, datetime]:
        with self._database.transaction(tenant) as conn:
            parameters = {"tenant": tenant, "threads": list(thread_ids)}
            return dict(conn.execute(SQL.last_recalled, parameters).fetchall())

    def erase(
        self, tenant: str, thread_ids: Sequence[str] | None, user_id: str | None = None
    ) -> int:
        """Remove the passages of some threads, or with None of all, and count them."""
        threads = None if thread_ids is None else list(thread_ids)
        passages = Selection("passages", tenant).where_given("thread_id = ANY ({})", threads)
        passages = passages.where_given("user_id = {}", user_id)
        with self._database.transaction(tenant) as conn:
            conn.execute(SQL.erase_logs, {"tenant": tenant, "threads": threads})
            return rows.delete(conn, passages)


def _of_log(scope: Scope, key: str) -> Selection:
    passages = Selection("passages", scope.tenant)
    return passages.where("thread_id = {} AND log_key = {}", scope.thread_id, key)


def _rewind(conn: Connection, stored: Selection, log: Log) -> tuple[int, dict[Any, Any]]:
    """Remove the rows from the first that differs. Return its position, and what they knew.

    A message that has only moved thereby keeps its owner, its time and its vectors.
    """
    fingerprints = dict(
        conn.execute(stored.query(SQL.fingerprints), stored.parameters()).fetchall()
    )

    def differs(at: int) -> bool:
        indexed = any(passages_of(log[at], at))
        return fingerprints.get(at) != (log[at].fingerprint if indexed else None)

    start = next(filter(differs, range(len(log))), len(log))
    later = stored.where("position >= {}", start)
    removed = conn.execute(later.query(SQL.take_out), later.parameters(), binary=True)
    return start, {row[:2]: row[2:] for row in removed}


def _values(
    scope: Scope,
    log: Log,
    passage: Passage,
    seen: Mapping[str, datetime],
    moved: Mapping[Any, Any],
) -> dict[str, Any]:
    entry = log[passage.position]
    message_id = entry.message.id and safe_text(entry.message.id)
    new = (scope.user_id, seen.get(entry.message.id or "") or datetime.now(UTC), False, 0, None)
    user_id, time, extracted, generation, sent = moved.get((entry.fingerprint, passage.start), new)
    return {
        **passage._asdict(),
        "text": safe_text(passage.text),
        "terms": term_ids(scope.tenant, terms(passage.searchable)),
        "message_id": message_id,
        "fingerprint": entry.fingerprint,
        "role": entry.role,
        "user_id": user_id,
        "agent_id": scope.agent_id,
        "said_at": created_at(entry.message) or time,
        "extracted": extracted,
        "generation": generation,
        "vector": as_parameter(from_column(sent) if sent else None),
    }
