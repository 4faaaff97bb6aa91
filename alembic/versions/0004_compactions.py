"""Summaries that are ready for a compaction, and each thread's log of compactions."""

from alembic import op

from langgraph_context.postgres import tenancy

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE summaries (
            tenant_id  text NOT NULL,
            thread_id  text NOT NULL,
            digest     text NOT NULL,  -- of the first `cut` messages
            cut        integer NOT NULL,
            text       text NOT NULL,
            author     text NOT NULL,
            retention  double precision,
            seconds    double precision NOT NULL,
            created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
            PRIMARY KEY (tenant_id, thread_id, digest)
        )
    """)
    op.execute("""
        CREATE TABLE compactions (
            tenant_id  text NOT NULL,
            thread_id  text NOT NULL,
            id         text NOT NULL,
            report     jsonb NOT NULL,
            summary    text NOT NULL,
            created_at timestamptz NOT NULL DEFAULT clock_timestamp(),
            PRIMARY KEY (tenant_id, thread_id, id)
        )
    """)
    tenancy.isolate_tenants("summaries")
    tenancy.isolate_tenants("compactions")


def downgrade() -> None:
    op.execute("DROP TABLE compactions, summaries")
