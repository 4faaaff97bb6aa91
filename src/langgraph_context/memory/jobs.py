"""Background work. A job is only ids: what is left to do is in the database."""

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Literal

from langgraph_context.concurrency import Background
from langgraph_context.errors import ContextError
from langgraph_context.events import Event, Events
from langgraph_context.scope import Scope

Kind = Literal["embed", "extract", "index"]

#: Does a bounded amount of work, and says whether there is more.
Step = Callable[[], bool]


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    """Embed a tenant's waiting rows, extract a thread's facts, or build a tenant's index."""

    kind: Kind
    tenant: str
    thread_id: str | None = None


def cause_of(error: Exception) -> str:
    """Describe a failure for a receipt or a log. Others' messages may quote a user's text."""
    return str(error) if isinstance(error, ContextError | TimeoutError) else type(error).__name__


class Jobs:
    """Runs jobs inline, on threads of this process, or wherever `dispatch` sends them."""

    def __init__(self, *, background: bool, events: Events) -> None:
        #: What does one step of each kind of job.
        self.steps: Mapping[Kind, Callable[[Job], bool]] = {}
        #: When set, jobs go here, for a worker to hand to `run`.
        self.dispatch: Callable[[Job], None] | None = None
        self._background = background
        self._events = events
        # A lane for each kind, so that a long index build holds up no embedding.
        self._lanes: dict[Kind, dict[Hashable, tuple[Job, Step]]] = {}
        self._changed = threading.Condition()

    def run(self, job: Job) -> None:
        """Do a job to its end, or raise. Doing it again changes nothing."""
        while self.steps[job.kind](job):
            pass

    def schedule(self, job: Job) -> None:
        """See that a job is done. If it fails, the next one for the same rows makes up for it."""
        if dispatch := self.dispatch:
            self._attempt(job, lambda: dispatch(job))
        else:
            self.start(job, lambda: self.steps[job.kind](job))

    def start(self, job: Job, step: Step, key: Hashable = None) -> None:
        """Do steps in this process, unless the same ones are already waiting."""
        if not self._background:
            while self._attempt(job, step):
                pass
            return
        with self._changed:
            if job.kind not in self._lanes:
                lane = self._lanes[job.kind] = {}
                Background(job.kind, self._work, job.kind, lane).start()
            self._lanes[job.kind][job, key] = job, step

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until this process has no job left, and say whether that came to pass."""
        with self._changed:
            return self._changed.wait_for(lambda: not self._lanes, timeout)

    def abandon(self) -> None:
        """Start no further step of the jobs that are known now."""
        with self._changed:
            self._lanes = {}
            self._changed.notify_all()

    def _work(self, kind: Kind, lane: dict[Hashable, tuple[Job, Step]]) -> None:
        while True:
            with self._changed:
                if self._lanes.get(kind) is not lane:
                    return
                if not lane:
                    del self._lanes[kind]
                    self._changed.notify_all()
                    return
                key = next(iter(lane))
                job, step = lane.pop(key)
            if self._attempt(job, step):
                # To the back of the lane, so that one tenant's backlog starves no other.
                with self._changed:
                    lane.setdefault(key, (job, step))

    def _attempt(self, job: Job, step: Callable[[], bool | None]) -> bool:
        try:
            return bool(step())
        except Exception as error:
            message = f"The memory job {job.kind!r} failed and will be redone: {cause_of(error)}"
            scope = Scope(tenant=job.tenant, thread_id=job.thread_id)
            self._events.emit(Event(kind="degraded", message=message, scope=scope))
            return False
