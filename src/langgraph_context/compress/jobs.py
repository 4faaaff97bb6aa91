"""Background summaries in this process: one job a conversation, bounded in time and attempts."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from cachetools import LRUCache

from langgraph_context.compress.asking import Deadline
from langgraph_context.concurrency import Background
from langgraph_context.errors import ContextError
from langgraph_context.events import Event, Events
from langgraph_context.logs import Logger
from langgraph_context.scope import Scope

log = Logger(__name__)

_MAX_RUNNING = 32
# A blocking call that hangs cannot be ended, and its thread stays. This bounds those too.
_MAX_THREADS = 128
_REMEMBERED_FAILURES = 4096
_CLOSING_SECONDS = 3.0

#: Writes a summary within a deadline, given the number of earlier attempts.
Work = Callable[[Deadline, int], None]


@dataclass(slots=True, eq=False)
class _Job:
    scope: Scope
    conversation: str
    digest: str
    deadline: Deadline
    done: threading.Event = field(default_factory=threading.Event)
    thread: threading.Thread | None = None
    failed: bool = False


class SummaryJobs:
    """Runs each job on a daemon thread, so that neither a turn nor an exit waits for it."""

    def __init__(self, events: Events, *, timeout: float, attempts: int) -> None:
        self._events = events
        self._timeout = timeout
        self._attempts = attempts
        self._jobs: list[_Job] = []
        # By tenant and digest: how often that range failed, and the latest cause.
        self._failures: LRUCache[tuple[str, str], tuple[int, str]] = LRUCache(_REMEMBERED_FAILURES)
        self._lock = threading.RLock()

    def start(self, scope: Scope, conversation: str, digest: str, work: Work) -> None:
        """Start a job, unless the conversation has one, or this range has had its attempts."""
        self._expire()
        with self._lock:
            attempts, _ = self._failures.get((scope.tenant, digest), (0, ""))
            running = [job for job in self._jobs if job.deadline.left]
            crowded = len(running) >= _MAX_RUNNING or len(self._jobs) >= _MAX_THREADS
            if attempts >= self._attempts or crowded or self._running(scope, conversation):
                return
            job = _Job(scope, conversation, digest, Deadline(self._timeout))
            job.thread = Background("summary", self._run, job, work, attempts)
            self._jobs.append(job)
            job.thread.start()

    def wait(self, scope: Scope | None = None, conversation: str = "") -> None:
        """Wait until a conversation's job, or every job, has ended or has run out of time."""
        with self._lock:
            jobs = self._running(scope, conversation) if scope else list(self._jobs)
        for job in jobs:
            job.done.wait(job.deadline.left)
        self._expire()

    def failure(self, scope: Scope, digest: str) -> str | None:
        """Return why the latest attempt at this range failed, if it did."""
        self._expire()
        with self._lock:
            return self._failures.get((scope.tenant, digest), (0, None))[1]

    def forgive(self, scope: Scope, digest: str) -> None:
        """Give a range its attempts back."""
        with self._lock:
            self._failures.pop((scope.tenant, digest), None)

    def cancel(self, scope: Scope) -> None:
        """Call off a thread's jobs, or a whole tenant's, so that they store nothing."""
        with self._lock:
            for job in self._jobs:
                tenant, thread = job.scope.tenant, job.scope.thread_id
                if tenant == scope.tenant and scope.thread_id in (None, thread):
                    job.deadline.cancel()

    def close(self) -> None:
        with self._lock:
            jobs = list(self._jobs)
        for job in jobs:
            job.deadline.cancel()
        end = time.monotonic() + _CLOSING_SECONDS
        for thread in filter(None, (job.thread for job in jobs)):
            thread.join(max(0.0, end - time.monotonic()))
            if thread.is_alive():
                log.warning("summariser_call_abandoned", remedy="give the model a timeout")

    def _running(self, scope: Scope, conversation: str) -> list[_Job]:
        mine = (job for job in self._jobs if job.scope.tenant == scope.tenant)
        return [job for job in mine if job.conversation == conversation and job.deadline.left]

    def _run(self, job: _Job, work: Work, attempts: int) -> None:
        try:
            work(job.deadline, attempts)
        except Exception as error:
            # A provider's error may quote the conversation, so only ours are repeated.
            cause = str(error) if isinstance(error, ContextError) else f"{type(error).__name__}."
            self._fail(job, cause if job.deadline.left else job.deadline.missed)
        finally:
            with self._lock:
                self._jobs.remove(job)
            job.done.set()

    def _expire(self) -> None:
        """Count a job that is past its deadline as failed, even if its call never returns."""
        with self._lock:
            late = [job for job in self._jobs if not job.deadline.left]
        for job in late:
            self._fail(job, job.deadline.missed)

    def _fail(self, job: _Job, cause: str) -> None:
        with self._lock:
            if job.failed or job.deadline.is_cancelled:
                return
            job.failed = True
            key = (job.scope.tenant, job.digest)
            attempts = self._failures.get(key, (0, ""))[0] + 1
            self._failures[key] = (attempts, cause)
        message = f"The summariser failed: {cause}"
        data = {"part": "summariser", "attempt": attempts}
        self._events.emit(Event(kind="degraded", message=message, scope=job.scope, data=data))
