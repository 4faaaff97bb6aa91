"""One call's handle on a thread: its lock, and the messages that its values stand on."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from langgraph.checkpoint.serde.base import SerializerProtocol

from langgraph_context.errors import CorruptionError
from langgraph_context.postgres.connections import Connection
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.queries import Queries
from langgraph_context.postgres.text import checked_id
from langgraph_context.scope import Scope
from langgraph_context.sessions import skeleton
from langgraph_context.sessions.bodies import (
    DIGEST_BYTES,
    Body,
    Chain,
    checksum_of,
    digest_of,
    identity_of,
)
from langgraph_context.sessions.cache import Cache, Known, Links

if TYPE_CHECKING:
    from psycopg import Cursor

SQL = Queries(__file__)

# Another process has usually added only a turn or two to what this one knows.
_FIRST_FETCH = 64

_as_json = json.JSONEncoder(default=lambda data: f"\\x{data.hex()}", separators=(",", ":")).encode


class Packed(NamedTuple):
    """A stored value. If it has `refs`, which are digests end to end, the blob is a skeleton."""

    type: str
    blob: bytes
    refs: bytes = b""

    def digests(self) -> list[bytes]:
        starts = range(0, len(self.refs), DIGEST_BYTES)
        return [self.refs[start : start + DIGEST_BYTES] for start in starts]


class Locked(NamedTuple):
    """A session's row, at the moment when it was locked."""

    epoch: str
    revision: int
    head: str | None
    messages_key: str


@dataclass(frozen=True, slots=True)
class Storage:
    """What all threads share."""

    database: Database
    serde: SerializerProtocol
    cache: Cache = field(default_factory=Cache)

    def thread(self, tenant: str, thread_id: object) -> "Thread":
        return Thread(self, tenant, checked_id(thread_id, "thread_id"))


class Thread:
    """Packs and unpacks a thread's values. What is packed is stored when the lock is let go."""

    def __init__(self, storage: Storage, tenant: str, thread_id: str) -> None:
        self.tenant = tenant
        self.id = thread_id
        self.serde = storage.serde
        self._storage = storage
        self._key = (tenant, thread_id)
        self._known = storage.cache.get(self._key)
        self._private = False
        self._conn: Connection | None = None
        self._bodies: dict[bytes, Body] = {}
        self._chains: dict[bytes, Chain] = {}
        self._locked: Locked | None = None

    @property
    def scope(self) -> Scope:
        return Scope(tenant=self.tenant, thread_id=self.id)

    def execute(self, query: str, **params: object) -> "Cursor[Any]":
        """Run a query, which may name `%(tenant)s` and `%(thread)s`."""
        with self.transaction() as conn:
            params = {"tenant": self.tenant, "thread": self.id, **params}
            return conn.execute(query, params, binary=True)

    def call(self, query: str, **params: object) -> tuple[Any, ...] | None:
        """Call one of the schema's functions, which needs no transaction around it."""
        if self._conn is not None:
            return self.execute(query, **params).fetchone()
        params = {"tenant": self.tenant, "thread": self.id, **params}
        return self._storage.database.call(query, params)

    def save(self, step: dict[str, Any], **contents: object) -> str:
        """Store a step with whatever has been packed, and return `save_step`'s outcome."""
        if self._locked is not None:
            return self._send(step, contents)[0]
        while True:
            unstored = self._unstored()
            assuming = {**step, "epoch": self._known.epoch}
            outcome, epoch = self._send(assuming, {**contents, **self._rows(*unstored)})
            self.confirm(epoch)
            if outcome == "saved":
                self._learn(*unstored)
            if outcome != "stale":
                return outcome

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Begin a transaction, or go on with the one that is open."""
        if self._conn is not None:
            yield self._conn
            return
        with self._storage.database.transaction(self.tenant) as self._conn:
            try:
                yield self._conn
            finally:
                self._conn = None

    @contextlib.contextmanager
    def locked(self) -> Iterator[Locked]:
        """Hold the thread against other writers, for one transaction. It is made if need be."""
        if self._locked is not None:
            yield self._locked
            return
        try:
            with self.transaction():
                while (row := self.execute(SQL.lock).fetchone()) is None:
                    self.execute(SQL.create)
                self._locked = Locked(*row)
                self.confirm(self._locked.epoch)
                yield self._locked
                stored = self._store()
        finally:
            self._locked = None
        self._learn(*stored)

    def flush(self) -> None:
        """Store what has been packed now, for a transaction that goes on to read it."""
        if not self._private:
            self.forget()  # other calls must not learn of rows that may yet be rolled back
        self._learn(*self._store())

    def confirm(self, epoch: str) -> None:
        """Go on trusting the cache only if nothing of the thread was deleted since."""
        if epoch != self._known.epoch and not self._private:
            self._known = self._storage.cache.at(self._key, epoch)

    def forget(self) -> None:
        """Drop the cache, and keep what this handle learns from now on to itself."""
        self._storage.cache.forget(self._key)
        self._known, self._private = Known(), True

    def discard(self) -> None:
        """Forget the cache, and what has been packed and not yet stored."""
        self.forget()
        self._bodies, self._chains = {}, {}

    def uncached(self) -> "Thread":
        """Return a handle that reads every message from the database, and checks it."""
        return Thread(Storage(self._storage.database, self.serde), self.tenant, self.id)

    def pack(self, value: object) -> Packed:
        digests: list[bytes] = []

        def refer(digest: bytes) -> int:
            digests.append(digest)
            return len(digests) - 1

        def one(part: object) -> int:
            body = self.body(part)
            self._bodies[body.digest] = body
            return refer(body.digest)

        node = skeleton.Splitter(one, lambda part: refer(self.chain(part).head)).split(value)
        return Packed(*self.serde.dumps_typed(node or value), b"".join(digests))

    def unpack(self, packed: Packed) -> Any:
        value = self.serde.loads_typed(packed[:2])
        if not packed.refs:
            return value
        digests = packed.digests()
        if len(digests) > 2:  # in one query, rather than one each
            self._fetch_bodies(digests)
        return skeleton.join(
            value,
            lambda number: self._bodies_of([digests[number]])[0].value(self.serde),
            lambda number, length: self._values(self._whole(digests[number], length).bodies),
        )

    def unpack_all(self, values: Sequence[Packed]) -> list[Any]:
        self._fetch_bodies([digest for packed in values for digest in packed.digests()])
        return [self.unpack(packed) for packed in values]

    def unpack_slice(self, packed: Packed, span: Callable[[int], slice]) -> list[Any]:
        """Return the part of a list that `span` picks by its length, and read little more."""
        match packed.refs and self.serde.loads_typed(packed[:2]):
            case ["chain", _, length]:
                start, stop, _ = span(length).indices(length)
                if (start, stop) != (0, length):
                    digests = self._walk(packed.refs, length - start)
                    return self._values(self._bodies_of(digests[: max(0, stop - start)]))
        value = self.unpack(packed)
        items = list(getattr(value, "value", value) or ())
        return items[span(len(items))]

    def size_of(self, messages: list[Any], packed: Packed) -> int:
        """Return the stored size of messages that have just been packed."""
        chain = self._chains.get(packed.refs)
        return chain.size if chain else sum(len(self.body(item).blob) for item in messages)

    def body(self, value: object) -> Body:
        if body := self._known.body_of(value):
            return body
        body = Body.of(value, self.serde)
        return self._known.bodies.get(body.digest, body)

    def chain(self, messages: list[Any]) -> Chain:
        beginning = self._known.beginning_of(messages)
        chain = beginning.extended(map(self.body, messages[len(beginning.links) :]))
        self._chains[chain.head] = chain
        return chain

    def _unstored(self) -> tuple[list[Body], Links]:
        """Return the messages and links that have been packed, and are not known to be stored."""
        wanted, known = dict(self._bodies), self._known
        links: Links = {}
        for chain in self._chains.values():
            for at in reversed(range(len(chain.links))):
                if chain.links[at] in known.links or chain.links[at] in links:
                    break
                body = wanted.setdefault(chain.bodies[at].digest, chain.bodies[at])
                links[chain.links[at]] = (chain.links[at - 1] if at else b"", body.digest)
        return [body for body in wanted.values() if body.digest not in known.bodies], links

    def _store(self) -> tuple[list[Body], Links]:
        bodies, links = self._unstored()
        if bodies or links:
            self._send({}, self._rows(bodies, links))
        return bodies, links

    def _rows(self, bodies: list[Body], links: Links) -> dict[str, Any]:
        return {
            "messages": [
                {
                    "digest": body.digest,
                    "identity": identity_of(body.original or body.value(self.serde)) or body.digest,
                    "checksum": checksum_of(body.digest, body.type, body.blob),
                    "type": body.type,
                    "blob": body.blob,
                }
                for body in bodies
            ],
            "links": [{"digest": d, "parent": p, "message": m} for d, (p, m) in links.items()],
        }

    def _send(self, step: dict[str, Any], contents: dict[str, Any]) -> tuple[str, str]:
        present = {name: rows for name, rows in contents.items() if rows}
        row = self.call(SQL.save, step=_as_json(step), contents=_as_json(present))
        return cast(tuple[str, str], row)

    def _learn(self, bodies: list[Body], links: Links) -> None:
        self._known.add(bodies, links)
        for chain in self._chains.values():
            self._known.use(chain)
        self._bodies, self._chains = {}, {}
        self._storage.cache.weigh(self._key, self._known)

    def _values(self, bodies: Sequence[Body]) -> list[Any]:
        serde = self.serde
        return [body.value(serde) for body in bodies]

    def _whole(self, head: bytes, length: int) -> Chain:
        chain = next((chain for chain in self._known.chains if chain.head == head), None)
        if chain is None:
            chain = Chain().extended(self._bodies_of(self._walk(head, length)))
            if chain.head != head:
                raise self._corrupt()
            self._known.use(chain)
            self._storage.cache.weigh(self._key, self._known)
        return chain

    def _walk(self, link: bytes, count: int) -> list[bytes]:
        """Return the digests of the last `count` messages up to a link, oldest first."""
        links, digests = self._known.links, []
        fetch = _FIRST_FETCH if links else count
        for missing in range(count, 0, -1):
            if link not in links:
                rows = self.execute(SQL.links, head=link, count=min(fetch, missing)).fetchall()
                self._known.add((), {d: (p, m) for d, p, m in rows if digest_of(p + m) == d})
                fetch = count
                if link not in links:
                    raise self._corrupt()
            link, digest = links[link]
            digests.append(digest)
        return digests[::-1]

    def _bodies_of(self, digests: list[bytes]) -> list[Body]:
        self._fetch_bodies(digests)
        try:
            return [self._known.bodies[digest] for digest in digests]
        except KeyError:
            raise self._corrupt() from None

    def _fetch_bodies(self, digests: list[bytes]) -> None:
        known = self._known
        missing = [d for d in digests if d not in known.bodies and d not in known.links]
        if not missing:
            return
        rows = self.execute(SQL.messages, digests=missing).fetchall()
        sound = (row[1:] for row in rows if row[0] == checksum_of(*row[1:]))
        known.add((Body.loaded(d, t, b, self.serde.loads_typed((t, b))) for d, t, b in sound), {})
        self._storage.cache.weigh(self._key, known)

    def _corrupt(self) -> CorruptionError:
        return CorruptionError(
            f"A stored message of thread {self.id!r} is damaged or missing. "
            "Restore a snapshot from before it, or the database from a backup."
        )
