import subprocess
import sys

import psycopg
import pytest

from langgraph_context.errors import ConfigurationError, StorageError
from langgraph_context.postgres import migrations
from langgraph_context.postgres.connections import connect
from langgraph_context.postgres.database import SQL, Database
from langgraph_context.postgres.text import literal
from langgraph_context.sessions.checkpointer import Checkpointer
from langgraph_context.sessions.store import SessionStore
from tests.support.echoes import chat, say

OUR_TABLES = """
SELECT relname, relrowsecurity AND relforcerowsecurity FROM pg_class
WHERE relnamespace = to_regnamespace('langgraph_context') AND relkind = 'r'
"""
END_OUR_CONNECTIONS = """
SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'
"""


def test_nothing_is_made_until_the_first_use(tmp_path):
    SessionStore(Database(tmp_path / "data")).checkpointer.for_tenant("acme")

    assert list(tmp_path.iterdir()) == []


def test_a_downgrade_leaves_only_the_hosts_own_tables(empty_database_url):
    with connect(empty_database_url) as conn:
        conn.execute("CREATE TABLE alembic_version AS SELECT 'host' AS version_num")

        assert migrations.upgrade(empty_database_url) == migrations.revisions()[-1]
        assert migrations.downgrade(empty_database_url, "-1") == migrations.revisions()[-2]
        assert migrations.downgrade(empty_database_url, "base") is None

        assert conn.execute("SELECT to_regnamespace('langgraph_context')").fetchone() == (None,)
        assert conn.execute("SELECT * FROM alembic_version").fetchall() == [("host",)]


def test_a_database_from_a_newer_release_is_refused(database_url):
    with connect(database_url) as conn:
        conn.execute("UPDATE langgraph_context.alembic_version SET version_num = '9999'")

    with pytest.raises(StorageError, match=r"9999.*Upgrade the package"):
        Database(database_url).setup()
    with pytest.raises(ConfigurationError, match="no revision '42'"):
        migrations.upgrade(database_url, "42")


@pytest.mark.system
def test_eight_processes_set_up_at_once_and_each_revision_is_applied_once(empty_database_url):
    script = (
        "import sys, alembic.command, psycopg\n"
        "from langgraph_context.postgres.database import Database\n"
        "print(flush=True), input(), Database(sys.argv[1]).setup()"
    )
    command = [sys.executable, "-c", script, empty_database_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    processes = [subprocess.Popen(command, **pipes) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
    for process in processes:
        process.communicate(timeout=200)

    # A revision that ran twice would have failed on its own tables.
    assert [process.returncode for process in processes] == [0] * 8
    assert migrations.current(empty_database_url) == migrations.revisions()[-1]


def test_work_goes_on_after_every_connection_is_ended(database, database_url):
    store = SessionStore(database)
    graph = chat(store.checkpointer)
    say(graph, "one")

    with connect(database_url) as admin:
        assert admin.execute(END_OUR_CONNECTIONS).rowcount > 0
        assert say(graph, "two") == ["one", "re: one", "two", "re: two"]
        admin.execute(END_OUR_CONNECTIONS)
        assert store.get_session("t").messages == 4


def test_row_level_security_is_forced_on_every_table_that_has_a_tenant(database):
    with database.across_tenants() as conn:
        secured = dict(conn.execute(OUR_TABLES))
        with_tenants = [name for (name,) in conn.execute(SQL.tenant_tables)]

    assert "checkpoints" in with_tenants
    assert [name for name in with_tenants if not secured[name]] == []


def test_a_query_that_forgets_its_tenant_still_reaches_no_other(ordinary_database, ordinary_url):
    for tenant in ("acme", "globex", "*"):
        say(chat(Checkpointer(ordinary_database)), "hi", "t", tenant)

    for tenant in ("acme", "*"):
        with ordinary_database.transaction(tenant) as conn:
            for table in ("sessions", "checkpoints", "checkpoint_writes", "session_messages"):
                assert set(conn.execute(f"SELECT tenant_id FROM {table}")) == {(tenant,)}
    with connect(ordinary_url) as conn:
        assert conn.execute("SELECT * FROM langgraph_context.sessions").fetchall() == []
    with (
        pytest.raises(StorageError, match="row-level security"),
        ordinary_database.transaction("acme") as conn,
    ):
        conn.execute("INSERT INTO sessions (tenant_id, thread_id) VALUES ('globex', 'planted')")
    with pytest.raises(StorageError, match="read-only"), ordinary_database.across_tenants() as conn:
        conn.execute("DELETE FROM sessions")
    assert ordinary_database.tenants() == ["*", "acme", "globex"]


def test_a_thread_that_is_locked_holds_up_no_other(database):
    graph = chat(Checkpointer(database))
    say(graph, "one", "busy")

    with database.transaction("") as conn:
        conn.execute("SELECT FROM sessions FOR UPDATE")
        assert say(graph, "hi", "free") == ["hi", "re: hi"]


def test_a_read_reaches_one_tenant_and_leaves_no_setting_behind(ordinary_database):
    for tenant in ("acme", "globex"):
        say(chat(Checkpointer(ordinary_database)), "hi", "t", tenant)
    query = "SELECT tenant_id, current_setting('enable_sort') FROM sessions"

    # Often enough for the server to keep the plan.
    for tenant in ["acme", "globex"] * 10:
        rows = ordinary_database.read(tenant, query, {}, {"enable_sort": "off"})
        assert rows == [(tenant, "off")]
    assert ordinary_database.read("acme", query, {}) == [("acme", "on")]
    assert ordinary_database.call("SELECT count(*) FROM langgraph_context.sessions", {}) == (0,)


def test_a_repeated_read_is_prepared_and_outlives_its_connection(database_url):
    prepared = "SELECT 1 FROM pg_prepared_statements WHERE statement = 'SELECT 42'"
    with Database(database_url, pool_size=1) as database, connect(database_url) as admin:
        for _ in range(2):
            assert [database.read("acme", "SELECT 42", {}) for _ in range(4)] == [[(42,)]] * 4
            assert database.read("acme", prepared, {}) == [(1,)]
            assert admin.execute(END_OUR_CONNECTIONS).rowcount == 1


def test_a_read_that_fails_leaves_the_pool_usable(database_url):
    with Database(database_url, pool_size=1) as database:
        with pytest.raises(StorageError, match="statement timeout"):
            database.read("acme", "SELECT pg_sleep(60)", {}, {"statement_timeout": "10"})
        assert database.read("acme", "SELECT 42", {}) == [(42,)]


@pytest.mark.parametrize("conforming", ["on", "off"])
def test_a_literal_is_its_text_whatever_it_holds(database, conforming):
    settings = {"standard_conforming_strings": conforming}
    for text in ("o'hara", "\\", "\\'; --", "%s %(a)s 100%", "%41", "{x} $1", "租户\n😀", ""):
        assert database.read(text, f"SELECT {literal(text)}::text", {}, settings) == [(text,)]


def test_an_interrupt_is_not_hidden_by_the_failure_that_it_causes(database):
    def interrupted(conn):
        try:
            raise KeyboardInterrupt
        finally:
            raise psycopg.OperationalError("cannot exit pipeline mode while busy")

    with pytest.raises(KeyboardInterrupt):
        database._repeatably(interrupted)
    assert database.read("acme", "SELECT 42", {}) == [(42,)]
