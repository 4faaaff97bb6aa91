"""Stored memories, the index of past turns, and the record of the embedder."""

from alembic import op

from langgraph_context.postgres.tenancy import isolate_tenants

revision = "0003"
down_revision = "0002"

# `embedder` is the generation that made `embedding`, or 0 while a row waits for one. The vector
# has no declared width, so that any model fits. `terms` are hashes of the words, repeats included.
_SEARCHABLE = """
    content text NOT NULL,
    terms integer[] NOT NULL,
    embedder integer NOT NULL DEFAULT 0,
    embedding halfvec
"""

_TABLES = {
    "memories": f"""
        tenant_id text NOT NULL,
        memory_id text NOT NULL,
        user_id text,
        agent_id text,
        namespace text[],
        key text,
        identity bytea NOT NULL,
        superseded_by text,
        created_at timestamptz NOT NULL,
        updated_at timestamptz NOT NULL,
        {_SEARCHABLE},
        metadata jsonb NOT NULL,
        PRIMARY KEY (tenant_id, memory_id)
    """,
    "vector_indexes": """
        tenant_id text PRIMARY KEY,
        embedder integer NOT NULL,
        measured_rows bigint NOT NULL,
        breadth integer
    """,
    "indexed_logs": """
        tenant_id text NOT NULL,
        thread_id text NOT NULL,
        log_key text NOT NULL,
        length integer NOT NULL DEFAULT 0,
        digest text NOT NULL DEFAULT '',
        recalled_at timestamptz,
        PRIMARY KEY (tenant_id, thread_id, log_key)
    """,
    "passages": f"""
        tenant_id text NOT NULL,
        passage_id bigint GENERATED ALWAYS AS IDENTITY,
        thread_id text NOT NULL,
        log_key text NOT NULL,
        position integer NOT NULL,
        start integer NOT NULL,
        message_id text,
        message_length integer NOT NULL,
        fingerprint text NOT NULL,
        user_id text,
        agent_id text,
        role text NOT NULL,
        speaker text NOT NULL,
        said_at timestamptz NOT NULL,
        extracted boolean NOT NULL DEFAULT false,
        {_SEARCHABLE},
        PRIMARY KEY (tenant_id, passage_id),
        UNIQUE (tenant_id, thread_id, log_key, position, start)
    """,
}

_INDEXES = (
    "UNIQUE INDEX memories_identity ON memories (tenant_id, identity) WHERE superseded_by IS NULL",
    "INDEX memories_owner ON memories (tenant_id, user_id)",
    "INDEX memories_recent ON memories (tenant_id, created_at)",
    "INDEX memories_namespace ON memories (tenant_id, namespace) WHERE namespace IS NOT NULL",
    "INDEX passages_owner ON passages (tenant_id, user_id)",
)


def upgrade() -> None:
    op.execute(
        """
        CREATE TABLE embedders (
            generation integer PRIMARY KEY,
            name text NOT NULL,
            declared boolean NOT NULL,
            width integer NOT NULL,
            signature real[],
            recorded_at timestamptz NOT NULL DEFAULT now()
        )
        """
    )
    for table, columns in _TABLES.items():
        op.execute(f"CREATE TABLE {table} ({columns})")
        isolate_tenants(table)
    for index in _INDEXES:
        op.execute(f"CREATE {index}")
    for table in ("memories", "passages"):
        # In the row wherever it fits, as a scan would otherwise fetch each vector separately.
        op.execute(f"ALTER TABLE {table} ALTER embedding SET STORAGE MAIN")
        op.execute(f"CREATE INDEX {table}_embedder ON {table} (tenant_id, embedder)")
        # Every search reads the whole pending list, so it is kept short.
        op.execute(
            f"CREATE INDEX {table}_terms ON {table} USING gin (terms) "
            "WITH (gin_pending_list_limit = 256)"
        )


def downgrade() -> None:
    op.execute(f"DROP TABLE embedders, {', '.join(_TABLES)}")
