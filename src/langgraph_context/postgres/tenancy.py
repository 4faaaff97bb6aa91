"""Row-level security: a second wall between tenants, behind each query's own filter."""

SCHEMA = "langgraph_context"

#: The transaction-local setting that the policies read.
TENANT_SETTING = "langgraph_context.tenant"

#: The value of the setting that lets a transaction read, but not write, every tenant's rows.
ALL_TENANTS = "*"


def only(tenant: str) -> str:
    """Return the value of the setting that admits one tenant.

    The prefix tells the empty key of "no tenant" from an unset setting, which admits nothing, and
    a tenant named "*" from all tenants.
    """
    return f"={tenant}"


def isolate_tenants(table: str) -> None:
    """In a revision, force row-level security on a table that has a `tenant_id` column."""
    from alembic import op

    setting = f"(SELECT current_setting('{TENANT_SETTING}', true))"
    tenant = f"(SELECT substring(current_setting('{TENANT_SETTING}', true) FROM '^=(.*)$'))"
    name = f"{SCHEMA}.{table}"
    op.execute(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    op.execute(f"CREATE POLICY own_tenant ON {name} USING (tenant_id = {tenant})")
    op.execute(f"CREATE POLICY operator ON {name} FOR SELECT USING ({setting} = '{ALL_TENANTS}')")
