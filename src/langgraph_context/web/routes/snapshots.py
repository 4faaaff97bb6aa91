"""A thread's snapshots."""

from typing import Annotated

from fastapi import Body

from langgraph_context.errors import NotFoundError
from langgraph_context.sessions.session import Snapshot
from langgraph_context.web.access import Idle, Reached
from langgraph_context.web.wire import routes_for

routes = routes_for("snapshots", "/sessions/{thread_id}/snapshots")


@routes.get("")
def list_snapshots(thread: Reached) -> list[Snapshot]:
    """The newest comes first."""
    return thread.context.snapshots()


@routes.post("", status_code=201)
def take_snapshot(
    thread: Reached, label: Annotated[str | None, Body(embed=True)] = None
) -> Snapshot:
    return thread.context.snapshot(label)


@routes.post("/{snapshot_id}/restore")
def restore_snapshot(thread: Idle, snapshot_id: str) -> Snapshot:
    """Go back to a snapshot, after taking one of the present."""
    return thread.context.restore(snapshot_id)


@routes.delete("/{snapshot_id}", status_code=204)
def delete_snapshot(thread: Reached, snapshot_id: str) -> None:
    if not thread.context.delete_snapshot(snapshot_id):
        raise NotFoundError("This thread has no such snapshot. List them for their ids.")
