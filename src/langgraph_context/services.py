"""The parts behind a `ContextManager`: how they are joined, and how they are ended."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, cast

from langgraph_context.compress.jobs import SummaryJobs
from langgraph_context.compress.settings import CompactionSettings
from langgraph_context.compress.store import SummaryStore
from langgraph_context.concurrency import release_threads
from langgraph_context.errors import ConfigurationError
from langgraph_context.events import Events
from langgraph_context.gpu.guard import Guard
from langgraph_context.gpu.settings import GuardSettings
from langgraph_context.graph.runs import to_custom_stream
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.models.counting import CountingSettings, counter_for
from langgraph_context.pipeline.compaction import Compactor
from langgraph_context.pipeline.erasure import Erasure
from langgraph_context.pipeline.sizing import Size
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.pipeline.summaries import Summaries
from langgraph_context.pipeline.tiers import Tiers
from langgraph_context.postgres.database import Database
from langgraph_context.receipts.settings import ReceiptSettings
from langgraph_context.sessions.settings import SnapshotSettings
from langgraph_context.working.convert import as_messages
from langgraph_context.working.tokens import TokenCounter

if TYPE_CHECKING:
    from langgraph_context.ageing.service import Ageing
    from langgraph_context.memory.tier import MemoryTier
    from langgraph_context.receipts.store import ReceiptStore
    from langgraph_context.sessions.store import SessionStore
    from langgraph_context.workers.dispatch import Dispatcher
    from langgraph_context.workers.queue import Queue
    from langgraph_context.workers.worker import Worker


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """A manager's arguments, checked."""

    size: Size
    database: Database | None
    summarizer: Any
    embeddings: Any
    background: bool | Literal["workers"]
    require_tenant: bool
    commands: bool
    recalls: bool
    serde: Any
    compaction: CompactionSettings
    counting: CountingSettings
    memory: MemorySettings
    snapshots: SnapshotSettings
    receipts: ReceiptSettings
    guard: GuardSettings

    def __post_init__(self) -> None:
        is_queued = self.background == "workers" and self.database is not None
        if self.background not in (True, False) and not is_queued:
            raise ConfigurationError(
                f"background is {self.background!r}. "
                'Give True, False, or "workers" with a database.'
            )


class Services:
    """Joining them does no I/O, and what is slow to import is made at its first use."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.events = Events()
        self.events.subscribe(to_custom_stream)
        self.guard = Guard(options.guard, self.events, options.size.model)
        self.tiers = Tiers(self._sessions(), self._memory, recalls=options.recalls)
        self.summaries = self._summaries()
        background = bool(options.background)
        self.pipeline = Pipeline(
            size=options.size,
            settings=options.compaction,
            counting=options.counting,
            compactor=Compactor(self.summaries, self.tiers, self.events, background=background),
            tiers=self.tiers,
            guard=self.guard,
            events=self.events,
        )
        self.erasure = Erasure(self.pipeline)
        self._dispatcher: Dispatcher | None = None
        self._receipts: ReceiptStore | None = None
        if options.database is not None:
            self._join_storage(options.database)

    @property
    def database(self) -> Database:
        self.tiers.require_database()
        return cast(Database, self.options.database)

    @property
    def receipts(self) -> "ReceiptStore":
        self.tiers.require_database()
        return cast("ReceiptStore", self._receipts)

    @functools.cached_property
    def queue(self) -> "Queue":
        from langgraph_context.workers.queue import Queue

        return Queue(self.database)

    @functools.cached_property
    def ageing(self) -> "Ageing":
        from langgraph_context.ageing.service import Ageing
        from langgraph_context.ageing.writer import Writer

        options = self.options
        model = self.summaries.writer_for(options.size.model)
        return Ageing(
            self.tiers.sessions,
            self.tiers.memory,
            self.database,
            writer=Writer(model, options.compaction) if model else None,
            require_tenant=options.require_tenant,
        )

    def worker(self, **settings: Any) -> "Worker":
        from langgraph_context.workers.settings import WorkerSettings
        from langgraph_context.workers.tasks import Tasks
        from langgraph_context.workers.worker import Worker

        tasks = Tasks(
            self.queue,
            WorkerSettings(**settings),
            pipeline=self.pipeline,
            ageing=lambda: self.ageing,
            receipts=self.receipts,
            require_tenant=self.options.require_tenant,
        )
        return Worker(tasks)

    @property
    def counter(self) -> TokenCounter:
        return counter_for(self.options.size.model, self.options.counting)

    def count_messages(self, messages: object) -> int:
        return sum(map(self.counter.message, as_messages(messages)))

    def flush(self) -> None:
        self.summaries.jobs.wait()
        if memory := self.tiers.opened_memory:
            memory.wait()
        if self._receipts:
            self._receipts.backlog.flush()

    def close(self) -> None:
        self.summaries.jobs.close()
        if memory := self.tiers.opened_memory:
            memory.close()
        if self._receipts:
            self._receipts.backlog.close()
        self.guard.close()
        self.pipeline.conversations.clear()
        if self.options.database:
            self.options.database.close()
        release_threads()

    def _sessions(self) -> "SessionStore | None":
        options = self.options
        if options.database is None:
            return None
        from langgraph_context.sessions.store import SessionStore

        return SessionStore(
            options.database,
            serde=options.serde,
            require_tenant=options.require_tenant,
            snapshots=options.snapshots,
        )

    def _memory(self) -> "MemoryTier":
        from langgraph_context.memory.tier import MemoryTier

        options = self.options
        memory = MemoryTier(
            options.database,
            options.embeddings,
            options.memory,
            background=bool(options.background),
            require_tenant=options.require_tenant,
            events=self.events,
            thread_messages=self.tiers.thread_messages,
            first_seen=self.tiers.first_seen,
        )
        if self._dispatcher:
            self._dispatcher.take_over(memory.jobs)
        return memory

    def _summaries(self) -> Summaries:
        options, settings = self.options, self.options.compaction
        return Summaries(
            options.summarizer,
            settings,
            model=options.size.model,
            counting=options.counting,
            store=SummaryStore(options.database),
            jobs=SummaryJobs(self.events, timeout=settings.timeout, attempts=settings.attempts),
            guard=self.guard,
        )

    def _join_storage(self, database: Database) -> None:
        from langgraph_context.pipeline.recording import record_receipts
        from langgraph_context.receipts.store import ReceiptStore

        options, erasure = self.options, self.erasure
        self.tiers.sessions.snapshots.count_tokens = self.count_messages
        # With any `background`, since other processes may have queued jobs.
        erasure.withdraw_jobs = lambda scope: self.queue.erase(scope)
        if options.background == "workers":
            from langgraph_context.workers.dispatch import Dispatcher

            self._dispatcher = Dispatcher(self.queue, self.tiers, self.events)
            self.summaries.dispatch = self._dispatcher.send_summary
        self._receipts = ReceiptStore(
            database, options.receipts, serde=options.serde, require_tenant=options.require_tenant
        )
        record_receipts(self._receipts, self.pipeline, erasure)
        erasure.others["archived_files"] = lambda scope: self.ageing.erase(
            scope.tenant or None, scope.user_id
        )
