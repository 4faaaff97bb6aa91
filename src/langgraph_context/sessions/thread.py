"""One call's handle on a thread: its lock, and the messages that its values stand on."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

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

    epoch: UUID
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
                chains, (bodies, links) = self._chains, self._store()
        finally:
            self._locked = None
        self._learn(bodies, links, chains.values())

    def flush(self) -> None:
        """Store what has been packed now, for a transaction that goes on to read it."""
        if not self._private:
            self.forget()  # other calls must not learn of rows that may yet be rolled back
        chains, (bodies, links) = self._chains, self._store()
        self._learn(bodies, links, chains.values())

    def confirm(self, epoch: UUID) -> None:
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

    def _store(self) -> tuple[list[Body], Links]:
        """Store the messages and links that have been packed and may be new, and return them."""
        wanted, chains, self._bodies, self._chains = self._bodies, self._chains, {}, {}
        links: Links = {}
        for chain in chains.values():
            for at in reversed(range(len(chain.links))):
                if chain.links[at] in self._known.links or chain.links[at] in links:
                    break
                body = wanted.setdefault(chain.bodies[at].digest, chain.bodies[at])
                links[chain.links[at]] = (chain.links[at - 1] if at else b"", body.digest)
        bodies = [body for body in wanted.values() if body.digest not in self._known.bodies]
        if bodies or links:
            self.execute(
                SQL.add_messages,
                digests=[body.digest for body in bodies],
                identities=[self._identity(body) for body in bodies],
                checksums=[checksum_of(body.digest, body.type, body.blob) for body in bodies],
                types=[body.type for body in bodies],
                blobs=[body.blob for body in bodies],
                links=list(links),
                parents=[parent for parent, _ in links.values()],
                messages=[message for _, message in links.values()],
            )
        return bodies, links

    def _learn(self, bodies: list[Body], links: Links, chains: Iterable[Chain]) -> None:
        self._known.add(bodies, links)
        for chain in chains:
            self._known.use(chain)
        self._storage.cache.weigh(self._key, self._known)

    def _identity(self, body: Body) -> bytes:
        return identity_of(body.original or body.value(self.serde)) or body.digest

    def _values(self, bodies: Sequence[Body]) -> list[Any]:
        serde = self.serde
        return [body.value(serde) for body in bodies]

    def _whole(self, head: bytes, length: int) -> Chain:
        chain = next((chain for chain in self._known.chains if chain.head == head), None)
        if chain is None:
            chain = Chain().extended(self._bodies_of(self._walk(head, length)))
            if chain.head != head:
                raise self._corrupt()
            self._learn([], {}, [chain])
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
