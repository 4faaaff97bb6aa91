"""When a tenant's idle threads shrink, and by how much."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from langgraph_context.settings import Settings

Days = Annotated[float, Field(ge=0, le=36_500)]
Share = Annotated[float, Field(ge=0, le=1)]


class AgeingPolicy(Settings):
    """Days count from a thread's last activity. A level whose days are None is never reached."""

    enabled: bool = True

    protected_days: Days = 7
    """No level may come sooner, which guards against a slip in the figures below."""

    key_points_days: Days | None = 30
    summary_days: Days | None = 90
    metadata_days: Days | None = 365

    key_points_share: Annotated[float, Field(gt=0, lt=1)] = 0.7
    summary_share: Annotated[float, Field(gt=0, lt=1)] = 0.4

    key_points_retention: Share = 0.5
    summary_retention: Share = 0.25
    """The quality check: the least share of names, numbers and identifiers that a level keeps."""

    slow_at: Share = 0.5
    """A thread whose retention score reaches this takes `slowdown` times as long for each level."""

    slowdown: Annotated[float, Field(ge=1, le=1000)] = 2

    keep_whole_at: Share = 0.8
    """A thread whose retention score reaches this does not age."""

    # What each sign adds to the score at most. Size alone stays under `slow_at`.
    pins_weight: Share = 0.3
    length_weight: Share = 0.2
    exchanges_weight: Share = 0.2
    recall_weight: Share = 0.5

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        steps = (self.protected_days, self.key_points_days, self.summary_days, self.metadata_days)
        days = [step for step in steps if step is not None]
        if days != sorted(days):
            raise ValueError(
                "protected_days, key_points_days, summary_days and metadata_days must rise in "
                "that order"
            )
        if self.summary_share > self.key_points_share:
            raise ValueError("summary_share must not be above key_points_share")
        if self.slow_at > self.keep_whole_at:
            raise ValueError("slow_at must not be above keep_whole_at")
        return self
