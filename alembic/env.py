"""Runs the revisions on the connection that `langgraph_context.postgres.migrations` hands over.

The schema and the version table are the library's own, so a host's Alembic is not disturbed.
"""

from alembic import context

from langgraph_context.postgres.tenancy import SCHEMA

connection = context.config.attributes["connection"]
run = connection.exec_driver_sql

# IF NOT EXISTS would ask for the right to create schemas even where an operator has made this one.
if run(f"SELECT to_regnamespace('{SCHEMA}')").scalar() is None:
    run(f"CREATE SCHEMA {SCHEMA}")

# Revisions name no schema: their tables go into ours, and pgvector is found wherever it is.
extension = run("SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname='vector'")
run(f"SET LOCAL search_path = {SCHEMA}, {extension.scalar() or 'public'}")

context.configure(connection=connection, version_table_schema=SCHEMA)
context.run_migrations()

if context.get_context().get_current_revision() is None:
    run(f"DROP TABLE {SCHEMA}.alembic_version")
    run(f"DROP SCHEMA {SCHEMA}")
