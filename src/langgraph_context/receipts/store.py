"""The receipts of each thread's recent model calls, in PostgreSQL."""

import json
import uuid
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from cachetools import TTLCache
from langgraph.checkpoint.serde.base import SerializerProtocol, maybe_add_typed_methods
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from langgraph_context.concurrency import async_twin
from langgraph_context.errors import NotFoundError, StorageError
from langgraph_context.postgres.connections import Connection
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.queries import Queries
from langgraph_context.postgres.text import checked_id, safe_text
from langgraph_context.receipts import parts
from langgraph_context.receipts.backlog import Backlog
from langgraph_context.receipts.calls import Compiled, ModelCall, StoredCall
from langgraph_context.receipts.parts import Part, Stored
from langgraph_context.receipts.settings import ReceiptSettings
from langgraph_context.scope import Scope, tenant_key

SQL = Queries(__file__)

RECEIPT_VERSION = 1

_EXPIRY_SECONDS = 600
_THREADS_AN_EXPIRY = 200

Ids = dict[str, Any]


class ReceiptStore:
    """All text passes through the checkpointer's serializer, which may encrypt it."""

    def __init__(
        self,
        database: Database,
        settings: ReceiptSettings | None = None,
        *,
        serde: SerializerProtocol | None = None,
        require_tenant: bool = False,
    ) -> None:
        self.settings = settings or ReceiptSettings()
        self._database = database
        self._serde = maybe_add_typed_methods(serde or JsonPlusSerializer())
        self._require_tenant = require_tenant
        self._expired_lately: TTLCache[str, bool] = TTLCache(4096, _EXPIRY_SECONDS)
        self.backlog = Backlog(self._store)

    def calls(self, thread_id: object, *, tenant_id: object = None) -> list[ModelCall]:
        """Return a thread's recent model calls, newest first."""
        ids = self._ids(self._tenant(tenant_id), thread_id)
        self.backlog.flush()
        with self._database.transaction(ids["tenant"]) as conn:
            rows = conn.execute(SQL.calls, ids | {"id": None}, binary=True).fetchall()
        return [self._call(row) for row in rows]

    def get(self, thread_id: object, call_id: object, *, tenant_id: object = None) -> StoredCall:
        """Return what a call was sent, and its receipt."""
        ids = self._ids(self._tenant(tenant_id), thread_id)
        missing = NotFoundError(
            f"This thread has no receipt {str(call_id)[:40]!r}. Only its last "
            f"{self.settings.keep} calls have one: list them for their ids."
        )
        try:
            ids["id"] = uuid.UUID(str(call_id))
        except ValueError:
            raise missing from None
        self.backlog.flush()
        with self._database.transaction(ids["tenant"]) as conn:
            conn.execute(SQL.lock, ids)
            if (row := conn.execute(SQL.calls, ids, binary=True).fetchone()) is None:
                raise missing
            found = conn.execute(SQL.parts, ids | {"digests": row[-1]}, binary=True).fetchall()
        call = self._call(row)
        stored = {d: Stored(self._unpacked(kind, blob), refs) for d, kind, blob, refs in found}
        return parts.join(call, row[-1], stored)

    def clean_up(self, tenant: str | None = None) -> int:
        """Delete a tenant's expired receipts, or everyone's. Return how many threads had some.

        A tenant that is making calls has this done as it goes.
        """
        tenants = self._database.tenants() if tenant is None else [tenant]
        return sum(self._expire(each, None) for each in tenants)

    acalls = async_twin(calls)
    aget = async_twin(get)
    aclean_up = async_twin(clean_up)

    def erase(self, scope: Scope) -> int:
        """Erase the receipts of a thread, a user or a tenant, and what others quote of them."""
        self.backlog.flush()
        user = scope.user_id and safe_text(scope.user_id)
        erased = 0
        with self._database.transaction(scope.tenant) as conn:
            if scope.thread_id is not None:
                threads = [scope.thread_id]
            else:
                found = conn.execute(SQL.threads, {"tenant": scope.tenant, "user": user})
                threads = [thread for (thread,) in found]
        for thread in threads:
            ids = self._ids(scope.tenant, thread)
            with self._database.transaction(scope.tenant) as conn:
                conn.execute(SQL.lock, ids)
                erased += conn.execute(SQL.erase_receipts, ids).rowcount
                conn.execute(SQL.erase_parts, ids)
        return erased

    def _store(self, calls: Sequence[Compiled]) -> None:
        """Store calls of one thread, and drop the oldest that it had."""
        calls, scope = calls[-self.settings.keep :], calls[0].scope
        ids = self._ids(scope.tenant, scope.thread_id)
        splits = [parts.split(compiled) for compiled in calls]
        rows = [
            ids
            | self._packed(parts.as_json(parts.heading(compiled)))
            | {
                "id": compiled.id,
                "created_at": compiled.created_at,
                "user": compiled.scope.user_id and safe_text(compiled.scope.user_id),
                "version": RECEIPT_VERSION,
                "refs": [part.digest for part in split],
            }
            for compiled, split in zip(calls, splits, strict=True)
        ]
        with self._database.transaction(scope.tenant) as conn:
            conn.execute(SQL.lock, ids)
            self._store_parts(conn, ids, [part for split in splits for part in split])
            conn.cursor().executemany(SQL.add_receipt, rows)
            _trim(conn, ids)
        is_due = scope.tenant not in self._expired_lately
        if is_due and self._expire(scope.tenant, _THREADS_AN_EXPIRY) < _THREADS_AN_EXPIRY:
            self._expired_lately[scope.tenant] = True

    def _store_parts(self, conn: Connection, ids: Ids, wanted: list[Part]) -> None:
        """Add what is missing. A part that is there already has its children."""
        while wanted:
            by_digest = {part.digest: part for part in wanted}
            for (digest,) in conn.execute(SQL.known, ids | {"digests": list(by_digest)}):
                del by_digest[digest]
            if not by_digest:
                return
            conn.cursor().executemany(
                SQL.add_part, [ids | self._row(p) for p in by_digest.values()]
            )
            wanted = [child for part in by_digest.values() for child in part.children]

    def _row(self, part: Part) -> Ids:
        source = part.source
        return self._packed(part.content()) | {
            "digest": part.digest,
            "refs": [child.digest for child in part.children],
            "memory": source.source_id if source and source.kind == "memory" else None,
            "source": source.source_id if source and source.kind == "turn" else None,
        }

    def _expire(self, tenant: str, most: int | None) -> int:
        with self._database.transaction(tenant) as conn:
            due = conn.execute(SQL.due, self._ids(tenant, "") | {"most": most}).fetchall()
        for (thread,) in due:
            with self._database.transaction(tenant) as conn:
                conn.execute(SQL.lock, ids := self._ids(tenant, thread))
                _trim(conn, ids)
        return len(due)

    def _call(self, row: Sequence[Any]) -> ModelCall:
        call_id, created_at, user_id, version, kind, blob, _ = row
        if version > RECEIPT_VERSION:
            raise StorageError(
                f"A receipt has format version {version}, and this release reads up to "
                f"{RECEIPT_VERSION}. Upgrade langgraph-context."
            )
        return ModelCall(
            id=str(call_id),
            created_at=created_at.astimezone(UTC),
            user_id=user_id,
            **json.loads(self._unpacked(kind, blob)),
        )

    def _packed(self, content: str) -> Ids:
        kind, blob = self._serde.dumps_typed(zlib.compress(content.encode(), 1))
        return {"type": kind, "blob": blob}

    def _unpacked(self, kind: str, blob: bytes) -> str:
        return zlib.decompress(self._serde.loads_typed((kind, blob))).decode()

    def _tenant(self, tenant_id: object) -> str:
        return tenant_key(tenant_id, required=self._require_tenant)

    def _ids(self, tenant: str, thread_id: object) -> Ids:
        return {
            "tenant": tenant,
            "thread": checked_id(thread_id, "thread_id"),
            "keep": self.settings.keep,
            "cutoff": datetime.now(UTC) - timedelta(days=self.settings.max_age_days),
        }


def _trim(conn: Connection, ids: Ids) -> None:
    if conn.execute(SQL.trim, ids).rowcount:
        conn.execute(SQL.sweep, ids)
