"""The roles and the pooler of docs/deployment.md."""

import re
from uuid import uuid4

import psycopg
import pytest

from langgraph_context import MemorySettings
from langgraph_context.cli import main
from langgraph_context.errors import StorageError
from langgraph_context.postgres.connections import connect
from tests.postgres.test_pgbouncer import pooled_url  # noqa: F401
from tests.workers.crew import count, drain, manager, overflow, promise_workers


@pytest.fixture
def role_urls(empty_database_url, pytestconfig):
    """Run the page's SQL. Roles belong to the whole server, so their names are made unique."""
    page = (pytestconfig.rootpath / "docs/deployment.md").read_text()
    names = {role: f"{role}_{uuid4().hex}" for role in ("context_owner", "context_agent")}
    script = re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1]
    with connect(empty_database_url) as admin:
        admin.execute(re.sub("|".join(names), lambda found: names[found[0]], script))
        yield [empty_database_url.replace("postgres@", f"{name}@") for name in names.values()]
        for role in names.values():
            admin.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


def test_the_documented_roles_can_do_their_parts_and_no_more(role_urls, empty_database_url):
    owner_url, agent_url = role_urls
    with manager(agent_url) as early, pytest.raises(StorageError, match="db upgrade"):
        early.sessions.list_sessions()
    assert main(["db", "upgrade", "--database", owner_url]) == 0
    assert main(["worker", "--setup", "--database", owner_url]) == 0

    events, memory = [], MemorySettings(index_threshold=2)
    with (
        manager(owner_url, memory=memory) as owner,
        manager(agent_url, memory=memory, on_event=events.append) as agent,
    ):
        promise_workers(owner)
        for jar in ("honey", "figs", "olives"):
            agent.store_memory("acme", None, f"The jar holds {jar}.")
        graph = overflow(agent, tenant_id="acme", user_id="ines")
        drain(owner)
        agent.session(graph, "t1", tenant_id="acme").snapshot()
        assert count(empty_database_url, "summaries") == 1
        assert count(empty_database_url, "vector_indexes") == 1
        assert [event for event in events if event.data.get("part") == "queue"] == []

        assert count(agent_url, "sessions") == 0
        with connect(agent_url) as conn, pytest.raises(psycopg.errors.InsufficientPrivilege):
            conn.execute("ALTER TABLE langgraph_context.sessions DISABLE ROW LEVEL SECURITY")

        assert agent.erase("acme", "ines")["sessions"] == 1
        assert owner.erase("acme")["memories"] == 3


@pytest.mark.system
def test_agents_and_workers_run_behind_a_transaction_pooler(pooled_url, empty_database_url):  # noqa: F811
    with manager(pooled_url) as ctx:
        promise_workers(ctx)
        overflow(ctx, tenant_id="acme")
        assert count(empty_database_url, "procrastinate_jobs") == 2
        drain(ctx)
    assert count(empty_database_url, "procrastinate_jobs") == 0
    assert count(empty_database_url, "summaries") == 1
