"""The receipts of recent model calls, and the parts of their prompts.

A `type` and a `blob` are what the checkpointer's serializer gave. `refs` names parts by digest.
"""

from alembic import op

from langgraph_context.postgres import tenancy

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE receipts (
            tenant_id  text NOT NULL,
            thread_id  text NOT NULL,
            call_id    uuid NOT NULL,
            created_at timestamptz NOT NULL,
            user_id    text,
            version    smallint NOT NULL,
            type       text NOT NULL,
            blob       bytea NOT NULL,
            refs       bytea[] NOT NULL,
            PRIMARY KEY (tenant_id, thread_id, call_id)
        )
    """)
    # The foreign key takes a memory's text out of every receipt, however the memory is deleted.
    op.execute("""
        CREATE TABLE receipt_parts (
            tenant_id     text NOT NULL,
            thread_id     text NOT NULL,
            digest        bytea NOT NULL,
            memory_id     text,  -- the memory that this part quotes
            source_thread text,  -- or the other thread
            type          text NOT NULL,
            blob          bytea NOT NULL,
            refs          bytea[] NOT NULL,
            PRIMARY KEY (tenant_id, thread_id, digest),
            FOREIGN KEY (tenant_id, memory_id) REFERENCES memories ON DELETE CASCADE
        )
    """)
    for source in ("memory_id", "source_thread"):
        op.execute(
            f"CREATE INDEX receipt_parts_by_{source} ON receipt_parts (tenant_id, {source}) "
            f"WHERE {source} IS NOT NULL"
        )
    op.execute("CREATE INDEX receipts_by_age ON receipts (tenant_id, created_at)")
    tenancy.isolate_tenants("receipts")
    tenancy.isolate_tenants("receipt_parts")


def downgrade() -> None:
    op.execute("DROP TABLE receipt_parts, receipts")
