"""The handle on PostgreSQL that every store shares."""

import atexit
import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from langgraph_context.concurrency import work_began
from langgraph_context.errors import ConfigurationError, StorageError
from langgraph_context.postgres import migrations, tenancy
from langgraph_context.postgres.connections import (
    Connection,
    connect,
    connection_options,
    keeping_plans,
    set_up,
    storage_errors,
)
from langgraph_context.postgres.location import parse_location
from langgraph_context.postgres.queries import Queries
from langgraph_context.postgres.text import literal

if TYPE_CHECKING:
    from psycopg_pool import ConnectionPool

    from langgraph_context.postgres.embedded import EmbeddedServer

SQL = Queries(__file__)
T = TypeVar("T")


class Database:
    """A pool on a URL, or on the embedded server in a folder.

    Nothing is imported, started or connected until the first use, which also migrates. It may be
    used again after `close()`, and in a forked process.
    """

    def __init__(
        self, location: str | os.PathLike[str], *, pool_size: int = 16, timeout: float = 30.0
    ) -> None:
        if pool_size < 1:
            raise ConfigurationError(f"pool_size is {pool_size}. Give 1 or more.")
        self._location = parse_location(location)
        self._pool_size = pool_size
        self._timeout = timeout
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._server: EmbeddedServer | None = None
        self._pool: ConnectionPool[Connection] | None = None
        self._search_path = tenancy.SCHEMA
        self._closed_at = float("-inf")

    @property
    def folder(self) -> Path | None:
        """The embedded server's folder, or None for a URL."""
        return self._location if isinstance(self._location, Path) else None

    @property
    def pool_size(self) -> int:
        return self._pool_size

    def url(self) -> str:
        """Return the connection string, password included. Starts the server, migrates nothing."""
        # Otherwise a job that outlives `close()` would open a pool, or a server, that none closes.
        if self._pool is None and work_began() < self._closed_at:
            raise StorageError("The database was closed while this background job ran.")
        if isinstance(self._location, str):
            return self._location
        if sys.platform == "win32":
            raise ConfigurationError(
                "The embedded server needs Linux, macOS or WSL. Give a postgresql:// URL."
            )
        from langgraph_context.postgres.embedded import EmbeddedServer

        self._leave_parent()
        with self._lock:
            if self._server is None:
                self._server = EmbeddedServer(self._location)
                self._close_at_exit()
            return self._server.start()

    def setup(self) -> None:
        """Connect and migrate now, rather than at the first use."""
        self._open()

    def transaction(self, tenant: str) -> contextlib.AbstractContextManager[Connection]:
        """Lend a connection, in a transaction that can reach only this tenant's rows.

        Do not open one inside another: enough threads doing so would drain the pool.
        """
        return self._transaction(tenancy.only(tenant), "READ WRITE")

    def call(self, query: str, params: Mapping[str, object]) -> tuple[Any, ...] | None:
        """Run one statement as its own transaction, in one round trip, and return its first row.

        It must name its schema and its tenant itself, and be safe to repeat.
        """
        return self._repeatably(lambda conn: conn.execute(query, params, binary=True).fetchone())

    def read(
        self,
        tenant: str,
        query: str,
        params: Mapping[str, object],
        settings: Mapping[str, str] | None = None,
    ) -> list[tuple[Any, ...]]:
        """Return the rows of one query, which can reach only this tenant's, in one round trip.

        The server's `settings` hold for this query alone. The plan of a repeated text is kept,
        so write into it any value on which the plan should depend.
        """

        def run(conn: Connection) -> list[tuple[Any, ...]]:
            local = {"search_path": self._search_path, tenancy.TENANT_SETTING: tenancy.only(tenant)}
            local.update(settings or {})
            calls = ", ".join(["set_config(%s, %s, true)"] * len(local))
            # What a pipeline sends is one transaction.
            with keeping_plans(conn), conn.pipeline():
                conn.execute(f"SELECT {calls}", [*chain(*local.items())])
                cursor = conn.execute(query, params, binary=True)
            return cursor.fetchall()

        return self._repeatably(run)

    def across_tenants(self) -> contextlib.AbstractContextManager[Connection]:
        """Lend a connection that reads every tenant's rows and writes none, for operators' jobs."""
        return self._transaction(tenancy.ALL_TENANTS, "READ ONLY")

    def tenants(self) -> list[str]:
        """Return the key of each tenant that has anything stored, `NO_TENANT` included."""
        with self.across_tenants() as conn:
            tables = conn.execute(SQL.tenant_tables).fetchall()
            queries = (SQL.tenants_of.format(table=table) for (table,) in tables)
            return sorted({tenant for query in queries for (tenant,) in conn.execute(query)})

    def close(self) -> None:
        """Close the pool, and stop the embedded server unless others are using it."""
        self._leave_parent()
        with self._lock:
            pool, self._pool = self._pool, None
            self._closed_at = time.monotonic()
        # Outside the lock, which a worker of the pool may be waiting for.
        if pool is not None:
            pool.close()
        with self._lock:
            server, self._server = self._server, None
            if server is not None:
                server.close()
        atexit.unregister(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _repeatably(self, run: Callable[[Connection], T]) -> T:
        from psycopg import OperationalError, errors

        pool = self._open()
        with storage_errors():
            for _ in range(self._pool_size + 2):
                conn = pool.getconn()
                try:
                    return run(conn)
                except BaseException as error:
                    is_passing = conn.closed or isinstance(error, errors.SerializationFailure)
                    # It may be left in mid-pipeline, or wrong about what the server has prepared.
                    conn.close()
                    # Leaving a pipeline can fail, and so hide the interrupt that caused it.
                    if isinstance(error.__context__, KeyboardInterrupt | SystemExit):
                        raise error.__context__ from None
                    if not (is_passing and isinstance(error, OperationalError)):
                        raise
                finally:
                    pool.putconn(conn)
        raise _no_connection()

    @contextlib.contextmanager
    def _transaction(self, admitted: str, access: str) -> Iterator[Connection]:
        pool = self._open()
        with storage_errors():
            conn = self._begin(pool, admitted, access)
            try:
                # On a pool's connection this commits or rolls back, and does not close.
                with conn:
                    yield conn
            finally:
                pool.putconn(conn)

    def _begin(self, pool: "ConnectionPool[Connection]", admitted: str, access: str) -> Connection:
        """Begin on a live connection. One round trip is also the health check."""
        from psycopg import OperationalError

        # Local to the transaction, so nothing is left for a pooler's next client.
        begin = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED {access}; "
            f"SET LOCAL search_path = {self._search_path}; "
            f"SET LOCAL {tenancy.TENANT_SETTING} = {literal(admitted)}"
        )
        # After a restart, every pooled connection is dead.
        for _ in range(self._pool_size + 2):
            conn = pool.getconn()
            try:
                conn.execute(begin)
            except BaseException as error:
                conn.close()
                pool.putconn(conn)
                if not isinstance(error, OperationalError):
                    raise
            else:
                return conn
        raise _no_connection()

    def _open(self) -> "ConnectionPool[Connection]":
        self._leave_parent()
        if (pool := self._pool) is not None:
            return pool
        with self._lock:
            if self._pool is None:
                self._pool = self._new_pool()
                self._close_at_exit()
            return self._pool

    def _new_pool(self) -> "ConnectionPool[Connection]":
        from psycopg_pool import ConnectionPool

        url = self.url()
        migrations.upgrade(url)
        with storage_errors(), connect(url) as conn:
            schemas = [schema for (schema,) in conn.execute(SQL.extension_schema)]
        self._search_path = ", ".join([tenancy.SCHEMA, *schemas])
        return ConnectionPool(
            # Asked anew for each connection, which brings a dead embedded server back.
            kwargs=lambda: {**connection_options(self.url()), "autocommit": True},
            configure=set_up,
            min_size=1,
            max_size=self._pool_size,
            timeout=self._timeout,
            # Give up early and let the next caller retry: the pool's own waits keep doubling.
            reconnect_timeout=min(self._timeout, 8.0),
            name="langgraph-context",
            open=True,
        )

    def _close_at_exit(self) -> None:
        atexit.unregister(self.close)
        atexit.register(self.close)

    def _leave_parent(self) -> None:
        """After a fork, forget the connections and the lock, which are the parent's."""
        if self._process != os.getpid():
            self._process, self._lock = os.getpid(), threading.RLock()
            self._pool = self._server = None


def _no_connection() -> StorageError:
    return StorageError("PostgreSQL drops every new connection. Check the server's log.")
