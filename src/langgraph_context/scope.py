"""Whose conversation a call belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from langgraph_context.errors import TenantError

#: The key of everything stored without a tenant. No real tenant can have it.
NO_TENANT = ""


def tenant_key(tenant_id: object, *, required: bool = False) -> str:
    """Return the exact string under which a tenant's data is kept."""
    if tenant_id is None:
        if required:
            raise TenantError(
                "This call has no tenant, and require_tenant is on. Pass tenant_id, in a graph as "
                '{"configurable": {"tenant_id": ...}}.'
            )
        return NO_TENANT
    if isinstance(tenant_id, bool) or not isinstance(tenant_id, str | int | UUID):
        raise TenantError(
            f"tenant_id is a {type(tenant_id).__name__}. Give a string, an integer or a UUID."
        )
    key = str(tenant_id)
    # Repairing such an id could make it equal to another tenant's.
    if not key.strip() or "\x00" in key or key != key.encode(errors="replace").decode():
        raise TenantError(
            f"tenant_id {key!r} is blank or is not valid text. Give the tenant's id, or None."
        )
    return key


@dataclass(frozen=True, slots=True, kw_only=True)
class Scope:
    """A tenant's key, and the thread, user and agent within it that are known."""

    tenant: str = NO_TENANT
    thread_id: str | None = None
    user_id: str | None = None
    agent_id: str | None = None

    @classmethod
    def from_config(cls, config: Mapping[str, Any] | None, *, require_tenant: bool = False) -> Self:
        """Read the scope from a run's `configurable`, which a model cannot write."""
        configurable = (config or {}).get("configurable") or {}
        ids = {
            name: str(configurable[name])
            for name in ("thread_id", "user_id", "agent_id")
            if configurable.get(name) is not None
        }
        return cls(tenant=tenant_key(configurable.get("tenant_id"), required=require_tenant), **ids)
