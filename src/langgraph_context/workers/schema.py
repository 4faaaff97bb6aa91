"""Installs Procrastinate's tables in a schema of their own, and keeps them up to its release.

They stay outside Alembic, since they come with an extra and change when that is upgraded.
"""

from pathlib import Path

from procrastinate.schema import SchemaManager

from langgraph_context.errors import StorageError
from langgraph_context.logs import Logger
from langgraph_context.postgres.connections import Connection
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.queries import Queries
from langgraph_context.scope import NO_TENANT

SQL = Queries(__file__)
log = Logger(__name__)


def set_up(database: Database) -> None:
    """Apply what is missing, however many processes try at once. If nothing is, it only reads."""
    # A transaction for each, as one may add a value to an enum that the next uses.
    while True:
        with database.transaction(NO_TENANT) as conn:
            conn.execute(SQL.take_turn)
            if (applied := _apply_next(conn)) is None:
                return
            conn.execute(SQL.record, {"migration": applied})
            for (trigger,) in conn.execute(SQL.notifiers).fetchall():
                conn.execute(SQL.silence.format(trigger=trigger))
        log.info("queue_migrated", migration=applied)


def migrations() -> list[Path]:
    return sorted(Path(SchemaManager.get_migrations_path()).glob("*.sql"))


def _apply_next(conn: Connection) -> str | None:
    """Return the name of the migration that the queue has reached, or None if it is current."""
    known = migrations()
    ((has_schema, is_installed),) = conn.execute(SQL.found)
    if not has_schema:
        conn.execute(SQL.create_schema)
    conn.execute(SQL.enter)
    if not is_installed:
        conn.execute(SchemaManager.get_schema())
        conn.execute(SQL.additions)
        return known[-1].name
    ((installed,),) = conn.execute(SQL.installed)
    if installed > known[-1].name:
        raise StorageError(
            f"The job queue is at {installed}, from a newer Procrastinate than this one. "
            "Upgrade the package procrastinate."
        )
    if (missing := next((file for file in known if file.name > installed), None)) is None:
        return None
    conn.execute(missing.read_text(encoding="utf-8"))
    return missing.name
