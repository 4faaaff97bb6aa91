"""The agent's side: jobs go to the queue, or are done here if no worker would take them.

Sending happens on the thread that would have done the job, so no turn waits for the queue.
"""

import threading

from cachetools import TTLCache

from langgraph_context.errors import StorageError, SummaryError
from langgraph_context.events import Event, Events
from langgraph_context.memory.jobs import Job, Jobs
from langgraph_context.pipeline.summaries import Order
from langgraph_context.pipeline.tiers import Tiers
from langgraph_context.workers.queue import Queue
from langgraph_context.workers.tickets import KINDS, Ticket
from langgraph_context.working.log import Log

_SECONDS_BETWEEN_WARNINGS = 60


class Dispatcher:
    def __init__(self, queue: Queue, tiers: Tiers, events: Events) -> None:
        self._queue = queue
        self._tiers = tiers
        self._events = events
        self._warned: TTLCache[str, bool] = TTLCache(len(KINDS), _SECONDS_BETWEEN_WARNINGS)
        self._lock = threading.Lock()

    def take_over(self, jobs: Jobs) -> None:
        """Send the memory tier's jobs from now on."""

        def step(job: Job) -> bool:
            ticket = Ticket(kind=job.kind, tenant=job.tenant, thread_id=job.thread_id)
            return not self._send(ticket) and jobs.steps[job.kind](job)

        jobs.dispatch = lambda job: jobs.start(job, lambda: step(job))

    def send_summary(self, order: Order, log: Log) -> bool:
        """Return False if this process must write the summary.

        Raises:
            SummaryError: Workers have had their attempts at it.
        """
        return self._is_stored(order, log) and self._send(Ticket.for_order(order))

    def _is_stored(self, order: Order, log: Log) -> bool:
        """A worker cannot read another checkpointer's thread, or what other middleware changed."""
        try:
            stored = self._tiers.thread_messages(order.scope.tenant, order.scope.thread_id or "")
        except StorageError:
            return False
        return log.updated(stored or []).begins_with(order.cut, order.digest)

    def _send(self, ticket: Ticket) -> bool:
        try:
            if not self._queue.is_served(ticket.kind):
                self._warn(ticket, "No worker is running that takes them.")
                return False
            if ticket.kind == "summary" and (cause := self._queue.failure(ticket)):
                raise SummaryError(cause)
            self._queue.send(ticket)
        except StorageError as error:
            self._warn(ticket, str(error))
            return False
        return True

    def _warn(self, ticket: Ticket, cause: str) -> None:
        with self._lock:
            if ticket.kind in self._warned:
                return
            self._warned[ticket.kind] = True
        message = f"Jobs of the kind {ticket.kind!r} are being done in this process. {cause}"
        data = {"part": "queue", "job": ticket.kind}
        self._events.emit(Event(kind="degraded", message=message, scope=ticket.scope, data=data))
