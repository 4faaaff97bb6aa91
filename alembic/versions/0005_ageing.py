"""Each tenant's ageing policy, and the archives that hold its data."""

from alembic import op

from langgraph_context.postgres import tenancy

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.execute("""
        CREATE TABLE ageing_policies (
            tenant_id text PRIMARY KEY,
            policy    jsonb NOT NULL
        )
    """)
    op.execute("""
        CREATE TABLE archives (
            tenant_id text NOT NULL,
            location  text NOT NULL,
            used_at   timestamptz NOT NULL DEFAULT clock_timestamp(),
            PRIMARY KEY (tenant_id, location)
        )
    """)
    tenancy.isolate_tenants("ageing_policies")
    tenancy.isolate_tenants("archives")


def downgrade() -> None:
    op.execute("DROP TABLE archives, ageing_policies")
