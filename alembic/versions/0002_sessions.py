"""Sessions, their checkpoints and messages, and snapshots.

A `type` and a `blob` are what the checkpointer's serializer gave. `refs` holds the digests of the
messages and links that the blob stands on.
"""

from alembic import op

from langgraph_context.postgres.queries import Queries
from langgraph_context.postgres.tenancy import isolate_tenants

revision = "0002"
down_revision = "0001"

SQL = Queries(__file__)

THREAD = 'tenant_id text COLLATE "C" NOT NULL, thread_id text COLLATE "C" NOT NULL'
NAMESPACE = f'{THREAD}, checkpoint_ns text COLLATE "C" NOT NULL'
VALUE = "type text NOT NULL, blob bytea NOT NULL"

TABLES = {
    # Every writer of a thread locks its row here. `epoch` changes whenever messages are deleted,
    # which tells each process to forget what it had cached. `messages` is null while a delta
    # channel holds them, and `head` until the first checkpoint arrives. `amendment` changes when
    # the head is edited in place, so that a run which loaded it before is refused.
    "sessions": f"""
        {THREAD},
        epoch uuid NOT NULL DEFAULT gen_random_uuid(),
        revision bigint NOT NULL DEFAULT 0,
        head text COLLATE "C",
        amendment text,
        status text NOT NULL DEFAULT 'finished',
        interrupted_at text COLLATE "C",
        user_ids text[] NOT NULL DEFAULT '{{}}',
        agent_id text,
        messages_key text NOT NULL DEFAULT 'messages',
        messages integer DEFAULT 0,
        bytes bigint NOT NULL DEFAULT 0,
        title_type text,
        title bytea,
        marks jsonb NOT NULL DEFAULT '{{}}',
        created_at timestamptz NOT NULL DEFAULT now(),
        last_active timestamptz NOT NULL DEFAULT now(),
        PRIMARY KEY (tenant_id, thread_id)
    """,
    "checkpoints": f"""
        {NAMESPACE},
        checkpoint_id text COLLATE "C" NOT NULL,
        parent_id text COLLATE "C",
        run_id text COLLATE "C",
        revision bigint NOT NULL,
        versions jsonb NOT NULL,
        metadata jsonb NOT NULL,
        {VALUE},
        PRIMARY KEY (tenant_id, thread_id, checkpoint_ns, checkpoint_id)
    """,
    "checkpoint_blobs": f"""
        {NAMESPACE},
        channel text COLLATE "C" NOT NULL,
        version text COLLATE "C" NOT NULL,
        {VALUE},
        refs bytea NOT NULL,
        PRIMARY KEY (tenant_id, thread_id, checkpoint_ns, channel, version)
    """,
    "checkpoint_writes": f"""
        {NAMESPACE},
        checkpoint_id text COLLATE "C" NOT NULL,
        task_id text COLLATE "C" NOT NULL,
        idx integer NOT NULL,
        task_path text COLLATE "C" NOT NULL,
        channel text COLLATE "C" NOT NULL,
        revision bigint NOT NULL,
        {VALUE},
        refs bytea NOT NULL,
        PRIMARY KEY (tenant_id, thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
    """,
    # Each message once, by the digest of its content. Its edits share its `identity`.
    "session_messages": f"""
        {THREAD},
        digest bytea NOT NULL,
        identity bytea NOT NULL,
        checksum bigint NOT NULL,
        first_seen timestamptz NOT NULL DEFAULT now(),
        {VALUE},
        PRIMARY KEY (tenant_id, thread_id, digest)
    """,
    # A list of messages is the last link of a hash chain, so lists share their beginnings.
    "session_links": f"""
        {THREAD},
        digest bytea NOT NULL,
        parent bytea NOT NULL,
        message bytea NOT NULL,
        PRIMARY KEY (tenant_id, thread_id, digest)
    """,
    "snapshots": f"""
        {THREAD},
        snapshot_id uuid NOT NULL,
        created_at timestamptz NOT NULL,
        reason text NOT NULL,
        token_count bigint NOT NULL,
        messages integer NOT NULL,
        checksum text NOT NULL,
        caption_type text NOT NULL,
        caption bytea NOT NULL,
        {VALUE},
        refs bytea NOT NULL,
        PRIMARY KEY (tenant_id, thread_id, snapshot_id)
    """,
}


def upgrade() -> None:
    for name, columns in TABLES.items():
        op.execute(f"CREATE TABLE {name} ({columns})")
        isolate_tenants(name)
    op.execute("CREATE INDEX sessions_by_activity ON sessions (tenant_id, last_active, thread_id)")
    op.execute(
        "CREATE INDEX checkpoints_by_run ON checkpoints (tenant_id, run_id) "
        "WHERE run_id IS NOT NULL"
    )
    op.execute(SQL.save_step)
    op.execute(SQL.read_checkpoint)


def downgrade() -> None:
    op.execute("DROP FUNCTION save_step, read_checkpoint")
    op.execute(f"DROP TABLE {', '.join(TABLES)}")
