"""`ContextManager`: the one object that an application makes."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self

from langgraph_context.compress.settings import CompactionSettings
from langgraph_context.concurrency import async_twin, run_detached
from langgraph_context.events import Listener
from langgraph_context.gpu.settings import GuardSettings
from langgraph_context.memory.entry import MemoryEntry
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.models.counting import CountingSettings
from langgraph_context.models.profile import profile_of
from langgraph_context.postgres.database import Database
from langgraph_context.receipts.settings import ReceiptSettings
from langgraph_context.scope import Scope
from langgraph_context.sessions.settings import SnapshotSettings
from langgraph_context.settings import checked
from langgraph_context.working.budget import Tier

# The rest is imported when it is first used, which keeps this import quick.
if TYPE_CHECKING:
    from langchain_core.tools import BaseTool

    from langgraph_context.ageing.service import Ageing
    from langgraph_context.graph.middleware import ContextMiddleware
    from langgraph_context.graph.nodes import Nodes
    from langgraph_context.graph.session import ContextSession
    from langgraph_context.memory.long_term import LongTermMemory
    from langgraph_context.receipts.store import ReceiptStore
    from langgraph_context.sessions.checkpointer import Checkpointer
    from langgraph_context.sessions.store import SessionStore
    from langgraph_context.workers.worker import Worker
    from langgraph_context.working.frame import Task
    from langgraph_context.working.receipt import WorkingContext


class ContextManager:
    """Manages the context of any number of agents, threads and tenants.

    Making one does no I/O. It is a context manager, sync and async.

    Args:
        model: A LiteLLM name or a chat model. It gives the window, tokenizer and local server.
        window: Tokens, reply included. The default is the model's, else the reasoning tier's.
        tier: In place of `window`: "fast" (8,000 tokens) or "reasoning" (32,000).
        reply_tokens: The reply's reserve. The default is the model's `max_tokens`, else a tenth.
        database: A PostgreSQL URL, or a folder for the embedded server. None stores nothing.
        summarizer: A chat model, a LiteLLM name or "extractive". The default is the agent's model.
        embeddings: LangChain `Embeddings` or a LiteLLM name. The default is a small local model.
        background: False summarises and indexes inline, for scripts and repeatable runs.
            "workers" sends that work to a queue in the database, for `langgraph-context worker`.
        require_tenant: Refuse every call that has no tenant.
        commands: Answer `/context`, `/compact` and the like when a user types them.
        memory: With no database, giving these turns on recall from the thread's own log, by words.
        compaction, counting, snapshots, receipts, guard: Settings, or dicts of their fields.
        serde: The checkpointer's serializer, such as an encrypting one.
        pool_size: The most connections that this process opens.
        on_event: Is called with each `Event`, on any thread.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        window: int | None = None,
        tier: Tier | None = None,
        reply_tokens: int | None = None,
        database: str | os.PathLike[str] | None = None,
        summarizer: Any = None,
        embeddings: Any = None,
        background: bool | Literal["workers"] = True,
        require_tenant: bool = False,
        commands: bool = False,
        compaction: CompactionSettings | None = None,
        counting: CountingSettings | None = None,
        memory: MemorySettings | None = None,
        snapshots: SnapshotSettings | None = None,
        receipts: ReceiptSettings | None = None,
        guard: GuardSettings | None = None,
        serde: Any = None,
        pool_size: int = 16,
        on_event: Listener | None = None,
    ) -> None:
        from langgraph_context.pipeline.sizing import Size
        from langgraph_context.services import Options, Services

        self._options = Options(
            size=Size(window=window, tier=tier, reply=reply_tokens, model=profile_of(model)),
            database=None if database is None else Database(database, pool_size=pool_size),
            summarizer=summarizer,
            embeddings=embeddings,
            background=background,
            require_tenant=require_tenant,
            commands=commands,
            recalls=database is not None or memory is not None,
            serde=serde,
            compaction=checked("compaction", compaction, CompactionSettings),
            counting=checked("counting", counting, CountingSettings),
            memory=checked("memory", memory, MemorySettings),
            snapshots=checked("snapshots", snapshots, SnapshotSettings),
            receipts=checked("receipts", receipts, ReceiptSettings),
            guard=checked("guard", guard, GuardSettings),
        )
        self._services = Services(self._options)
        self._pipeline, self._tiers = self._services.pipeline, self._services.tiers
        #: Watches the memory of local models.
        self.guard = self._services.guard
        if on_event:
            self.subscribe(on_event)

    # Plugs for graphs

    def middleware(
        self, *, name: str | None = None, replaces: str | None = None
    ) -> "ContextMiddleware":
        """Return middleware for `create_agent`.

        Args:
            name: Tells this agent's plan from others'.
            replaces: For `create_deep_agent`, "SummarizationMiddleware": this takes that one's
                place, in the general-purpose sub-agent too.
        """
        from langgraph_context.graph.middleware import CommandMiddleware, ContextMiddleware

        kind = CommandMiddleware if self._options.commands else ContextMiddleware
        return kind(
            self._pipeline,
            require_tenant=self._options.require_tenant,
            name=name,
            replaces=replaces,
        )

    def nodes(
        self,
        system_prompt: Any = None,
        tools: Iterable[Any] | None = None,
        *,
        model: Any = None,
        messages_key: str = "messages",
        name: str | None = None,
    ) -> "Nodes":
        """Return one agent's nodes, for any `StateGraph`.

        Args:
            system_prompt: A string, a `SystemMessage`, or a function from the state to either.
            model: This agent's model, if it is not the manager's or the one given to `call`.
            name: Keeps the agent's plan when its system prompt or its tools change.
        """
        from langgraph_context.graph.nodes import Nodes

        return Nodes(
            self._pipeline,
            system_prompt=system_prompt,
            tools=tools,
            model=model,
            messages_key=messages_key,
            name=name,
            require_tenant=self._options.require_tenant,
            commands=self._options.commands,
        )

    def tools(self) -> list["BaseTool"]:
        """Return `read_original` and, with a database, `remember`, `recall` and `forget`."""
        from langgraph_context.graph.reader import reader_tool

        tools = [reader_tool(self._pipeline)]
        if self._tiers.has_database:
            from langgraph_context.graph.memory_tools import memory_tools

            tools += memory_tools(self.memory, require_tenant=self._options.require_tenant)
        return tools

    def session(
        self,
        graph: Any,
        thread_id: object,
        *,
        tenant_id: object = None,
        messages_key: str | None = None,
    ) -> "ContextSession":
        """Return a handle on a thread. With `ctx.checkpointer`, the graph may be None."""
        from langgraph_context.graph.session import ContextSession
        from langgraph_context.graph.threads import thread_of

        scope = self._scope(tenant_id=tenant_id, thread_id=thread_id)
        return ContextSession(self._pipeline, thread_of(graph, scope, messages_key, self._tiers))

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Add a listener for events, and return the function that removes it."""
        return self._services.events.subscribe(listener)

    # Stores

    @property
    def sessions(self) -> "SessionStore":
        return self._tiers.sessions

    @property
    def checkpointer(self) -> "Checkpointer":
        return self._tiers.sessions.checkpointer

    @property
    def memory(self) -> "LongTermMemory":
        self._tiers.require_database()
        return self._tiers.memory.memory

    @property
    def store(self) -> Any:
        """A LangGraph `BaseStore` over the same memory."""
        self._tiers.require_database()
        return self._tiers.memory.store

    @property
    def receipts(self) -> "ReceiptStore":
        """What each thread's recent model calls were sent, and why."""
        return self._services.receipts

    @property
    def ageing(self) -> "Ageing":
        """Ages idle threads, and makes and restores archives."""
        return self._services.ageing

    def store_memory(
        self,
        tenant_id: Any,
        agent_id: str | None,
        content: str,
        metadata: Mapping[str, Any] | None = None,
        user_id: str | None = None,
    ) -> str:
        """Store a fact for a tenant, or for one of its users, and return its id."""
        return self.memory.store(
            MemoryEntry(
                tenant_id=tenant_id,
                agent_id=agent_id,
                content=content,
                metadata=dict(metadata or {}),
                user_id=user_id,
            )
        )

    def search_memory(
        self, tenant_id: Any, query: str, limit: int = 10, user_id: str | None = None
    ) -> list[MemoryEntry]:
        """Search the tenant's shared facts, and the user's own if one is given."""
        return self.memory.search(tenant_id, query, limit, user_id=user_id)

    def export(self, tenant_id: object, user_id: object = None) -> dict[str, Any]:
        """Return, as JSON, what is stored of a user or a whole tenant, less `receipts`."""
        scope = self._scope(tenant_id=tenant_id, user_id=user_id)
        return self._services.erasure.export(scope, self.ageing)

    def erase(self, tenant_id: object, user_id: object = None) -> dict[str, int]:
        """Erase for good everything of a user, or of a whole tenant. Return how much that was."""
        return self._services.erasure.erase(self._scope(tenant_id=tenant_id, user_id=user_id))

    # Without a graph

    def compile(
        self,
        messages: object,
        system_prompt: Any = None,
        tools: Iterable[Any] | None = None,
        task: "Task | None" = None,
        *,
        model: Any = None,
        tenant_id: object = None,
        thread_id: object = None,
        user_id: object = None,
    ) -> "WorkingContext":
        """Compile the next prompt of a conversation that the caller keeps."""
        from langgraph_context.graph.direct import compile_messages

        scope = self._scope(tenant_id=tenant_id, thread_id=thread_id, user_id=user_id, in_run=True)
        return compile_messages(self._pipeline, scope, messages, system_prompt, tools, task, model)

    def compile_working_context(
        self,
        tenant_id: object,
        thread_id: object,
        task: "Task | None" = None,
        system_prompt: Any = None,
        model_tier: Tier | None = None,
        *,
        tools: Iterable[Any] | None = None,
        user_id: object = None,
    ) -> "WorkingContext":
        """Compile a prompt from a stored thread and from memory. The thread is left as it is."""
        from langgraph_context.graph.direct import compile_thread

        scope = self._scope(tenant_id=tenant_id, thread_id=thread_id, user_id=user_id)
        return compile_thread(self._pipeline, scope, system_prompt, tools, task, model_tier)

    def estimate_tokens(self, text_or_messages: object) -> int:
        """Count a text, or messages with their framing."""
        if isinstance(text_or_messages, str):
            return self._services.counter.text(text_or_messages)
        return self._services.count_messages(text_or_messages)

    # Lifetime

    def worker(self, **settings: Any) -> "Worker":
        """Return a worker for the jobs of `background="workers"`. See `WorkerSettings`."""
        return self._services.worker(**settings)

    def flush(self) -> None:
        """Wait for the summaries and the indexing that are under way in this process."""
        self._services.flush()

    def close(self) -> None:
        """End the jobs, threads, connections and server that this manager started."""
        self._services.close()

    async def aclose(self) -> None:
        await run_detached(self.close)

    astore_memory = async_twin(store_memory)
    asearch_memory = async_twin(search_memory)
    aexport = async_twin(export)
    aerase = async_twin(erase)
    acompile = async_twin(compile)
    acompile_working_context = async_twin(compile_working_context)
    aflush = async_twin(flush)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _scope(self, *, in_run: bool = False, **ids: object) -> Scope:
        from langgraph_context.graph.runs import current_config

        given = {name: value for name, value in ids.items() if value is not None}
        config = current_config() if in_run and not given else {"configurable": given}
        return Scope.from_config(config, require_tenant=self._options.require_tenant)
