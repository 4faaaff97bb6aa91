"""Settings of the session tier."""

from typing import Literal

from pydantic import Field

from langgraph_context.settings import Settings

AutomaticReason = Literal["threshold", "clear", "restore", "emergency", "code"]
Reason = Literal["manual"] | AutomaticReason


class SnapshotSettings(Settings):
    """When snapshots are taken without being asked for, and how long those last."""

    automatic: frozenset[AutomaticReason] = frozenset(
        {"threshold", "clear", "restore", "emergency", "code"}
    )
    #: The most automatic snapshots that a session keeps. Manual ones stay until deleted.
    keep: int = Field(default=50, ge=1)
    max_age_days: float = Field(default=30, gt=0, le=365_000)
