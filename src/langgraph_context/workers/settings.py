"""How a worker runs."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from langgraph_context.ageing.archive import Archive
from langgraph_context.settings import Settings

Seconds = Annotated[float, Field(gt=0, le=7 * 24 * 3600)]


class WorkerSettings(Settings):
    """Give all the workers of one database the same `schedule` and `stalled_after`."""

    concurrency: Annotated[int, Field(ge=1, le=256)] = 4
    """How many summaries, embeddings and extractions run at once. Upkeep has a place of its own."""

    archive: Any = None
    """A folder, an fsspec URL or an `Archive`. Idle threads age only if this is given."""

    schedule: str = "17 3 * * *"
    """When threads age and old snapshots are deleted: a cron expression, in UTC."""

    attempts: Annotated[int, Field(ge=1)] = 5
    """How often a job is tried. A summary has `CompactionSettings.attempts`."""

    retry_after: Seconds = 2.0
    """The wait after a job's first failure. Each further failure triples it."""

    timeout: Seconds = 600.0
    """The longest that one attempt at embedding or extraction may take."""

    stalled_after: Seconds = 30.0
    """A worker that has been silent for this long is taken for dead, and its jobs are redone."""

    poll_every: Seconds = 0.5
    """How often an idle worker looks for jobs."""

    grace: Annotated[float, Field(ge=0)] = 20.0
    """How long a stopping worker lets its jobs run on, before it hands them back."""

    @field_validator("archive")
    @classmethod
    def _is_a_location(cls, archive: Any) -> Any:
        """A wrong one would otherwise show only at the first scheduled run."""
        if archive is not None and not isinstance(archive, Archive):
            Archive(archive)
        return archive

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str) -> str:
        from croniter import croniter  # type: ignore[import-untyped]

        try:
            croniter(schedule).get_next()
        except ValueError:
            raise ValueError(
                f"{schedule!r} is not a cron expression such as '17 3 * * *'"
            ) from None
        return schedule
