"""The pgvector extension. The schema, which holds the version table, is made by env.py."""

from alembic import op

from langgraph_context.errors import StorageError

revision = "0001"
down_revision = None


def upgrade() -> None:
    available = "SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'"
    if not op.get_bind().exec_driver_sql(available).scalar():
        raise StorageError(
            "This PostgreSQL server lacks pgvector. Install pgvector 0.7 or later on it, "
            "or give a folder as the database to use the embedded server."
        )
    op.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")


def downgrade() -> None:
    """Leave the extension, which the host's own tables may use."""
