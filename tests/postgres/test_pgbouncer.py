import asyncio
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from psycopg.conninfo import conninfo_to_dict

from langgraph_context.memory.entry import MemoryEntry
from langgraph_context.memory.tier import MemoryTier
from langgraph_context.postgres.database import Database
from langgraph_context.sessions.store import SessionStore
from tests.support.echoes import chat, config, texts
from tests.support.embedders import WordEmbeddings

pytestmark = pytest.mark.system

SETTINGS = """
[databases]
pooled = host={host} port=5432 dbname={dbname} user=postgres
[pgbouncer]
unix_socket_dir = {folder}
listen_port = 6432
auth_type = any
pool_mode = transaction
default_pool_size = 3
"""


def pgbouncer():
    """Return Debian's PgBouncer. Where it is not installed, unpack its packages in a cache."""
    if found := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"):
        return found, {}
    root = Path(tempfile.gettempdir()) / f"langgraph-context-pgbouncer-{os.getuid()}"
    program = root / "usr/sbin/pgbouncer"
    if not program.exists():
        root.mkdir(exist_ok=True)
        if os.getuid() == 0:
            subprocess.run(["apt-get", "update", "-q"], check=True)
        needs = ["^libevent-2.1-7", "^libc-?ares2$"]
        subprocess.run(["apt-get", "download", "pgbouncer", *needs], cwd=root, check=True)
        for package in sorted(root.glob("*.deb")):
            subprocess.run(["dpkg", "-x", package, root], check=True)
    return program, {"LD_LIBRARY_PATH": ":".join(map(str, root.glob("usr/lib/*-linux-*")))}


@pytest.fixture
def pooled_url(empty_database_url):
    program, environment = pgbouncer()
    version = subprocess.check_output([program, "--version"], env=environment, text=True).split()[1]
    # Older ones have no support for prepared statements, nor a setting to turn it off.
    off = "max_prepared_statements = 0\n" if int(version.split(".")[1]) >= 21 else ""
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder) / "pgbouncer.ini"
        settings.write_text(
            SETTINGS.format(folder=folder, **conninfo_to_dict(empty_database_url)) + off
        )
        user = "nobody" if os.getuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([program, "-q", settings], user=user, env=environment) as process:
            try:
                while not (Path(folder) / ".s.PGSQL.6432").exists():
                    assert process.poll() is None
                    time.sleep(0.02)
                yield f"postgresql://postgres@/pooled?host={folder}&port=6432"
            finally:
                process.terminate()


async def test_set_up_and_twenty_threads_work_through_a_transaction_pooler(pooled_url):
    async def converse(tenant):
        for turn in range(6):
            await graph.ainvoke({"messages": f"{tenant} {turn}"}, config("t", tenant))
        await store.atake_snapshot("t", tenant_id=tenant)

    with Database(pooled_url) as database:
        store = SessionStore(database)
        graph = chat(store.checkpointer)

        await asyncio.gather(*map(converse, range(20)))

        for tenant in range(20):
            saved = texts(SessionStore(database).get_session_messages("t", tenant_id=tenant))
            assert saved[1::2] == [f"re: {tenant} {turn}" for turn in range(6)]


async def test_repeated_searches_work_through_a_transaction_pooler(pooled_url):
    async def search(tenant):
        await memory.astore(MemoryEntry(tenant_id=tenant, content=f"the code of {tenant}"))
        return {e.content for _ in range(10) for e in await memory.asearch(tenant, "code")}

    with Database(pooled_url) as database:
        memory = MemoryTier(database, WordEmbeddings(), background=False).memory
        found = await asyncio.gather(*(search(f"t{number}") for number in range(8)))

    assert found == [{f"the code of t{number}"} for number in range(8)]
