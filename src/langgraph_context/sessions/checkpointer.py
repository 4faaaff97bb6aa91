"""LangGraph's checkpointer contract, on storage that keeps each message once and tenants apart."""

import copy
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, Self, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_serializable_checkpoint_metadata,
)
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from langgraph_context.concurrency import async_twin, run_blocking
from langgraph_context.errors import ConfigurationError, ConflictError, CorruptionError, TenantError
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.text import checked_id, safe_json, safe_text
from langgraph_context.scope import Scope, tenant_key
from langgraph_context.sessions import checkpoints, deltas, pruning
from langgraph_context.sessions.cache import Cache
from langgraph_context.sessions.thread import Storage, Thread

_PAGE = 100


class _ThreadId(str):
    """A thread's id that knows its tenant, which LangGraph drops from a subgraph's config."""

    tenant: str

    def __str__(self) -> str:
        return self


class _LoadedId(str):
    """A checkpoint's id that knows where the thread stood when it was loaded.

    That tells a fork, which leaves the head on purpose, from a run that was overtaken.
    """

    head: str | None


class Checkpointer(AsyncPostgresSaver):
    """A checkpointer for any graph, sync or async, scoped by `configurable["tenant_id"]`."""

    def __init__(
        self,
        database: Database,
        *,
        serde: SerializerProtocol | None = None,
        require_tenant: bool = False,
        cache: Cache | None = None,
        erase: Callable[[Thread], object] = pruning.erase,
    ) -> None:
        # Not the parent's, which wants a running loop, one connection and a lock around it.
        BaseCheckpointSaver.__init__(self, serde=serde)
        self._database = database
        self._require_tenant = require_tenant
        self._cache = cache or Cache()
        self._erase = erase
        self._bound: str | None = None

    def for_tenant(self, tenant_id: object) -> Self:
        """Return this checkpointer, bound to one tenant, for calls that take no config."""
        bound = copy.copy(self)
        bound._bound = self._tenant({"tenant_id": tenant_id})
        return bound

    async def setup(self) -> None:
        """Migrate now. There is no need to: the first use does."""
        await run_blocking(self._database.setup)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread, ns, checkpoint_id = self._place(config)
        try:
            row = checkpoints.read(thread, ns, checkpoint_id)
            return row and self._tuple(thread, row)
        except CorruptionError:  # or else it was pruned between the two reads
            row = checkpoints.read(thread, ns, checkpoint_id)
            return row and self._tuple(thread, row)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread, ns, parent_id = self._place(config)
        draft = checkpoints.draft(thread, checkpoint, _metadata(config, metadata), new_versions)
        scope = Scope.from_config(config)
        follows = None if ns else _heads_to_follow(config, parent_id, draft.id, metadata)
        outcome = checkpoints.write(
            thread,
            draft,
            ns,
            parent_id,
            follows=follows,
            user_id=scope.user_id,
            agent_id=scope.agent_id,
        )
        if outcome == "saved":
            return _config(thread, ns, draft.id)
        if outcome == "deleted":
            pruning.erase_if_headless(thread)  # what this run has written since
        raise ConflictError(
            f"Thread {thread.id!r} was {'deleted' if outcome == 'deleted' else 'changed'} by "
            "another caller while this run was under way, so the rest of this run was not saved. "
            "Read the thread, and send the turn again if it is still wanted."
        )

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread, ns, checkpoint_id = self._place(config)
        checkpoint_id = checked_id(checkpoint_id, "checkpoint_id")
        checkpoints.write_pending(
            thread, ns, checkpoint_id, writes, task_id, task_path, by_run=_is_run(config)
        )

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread, ns, checkpoint_id = self._place(config)
        if not checkpoint_id and (row := checkpoints.read(thread, ns)):
            checkpoint_id = row.id
        return deltas.history(thread, ns, checkpoint_id or "", channels)

    def delete_thread(self, thread_id: str) -> None:
        """Erase a thread of the bound tenant, or else one that has no tenant."""
        self._erase(self._thread(thread_id))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        pruning.copy(self._thread(source_thread_id), self._thread(target_thread_id))

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        runs, tenant = _ids(run_ids, "run_ids"), self._tenant({})
        with self._database.transaction(tenant) as conn:
            rows = conn.execute(pruning.SQL.threads_of_runs, {"tenant": tenant, "runs": runs})
        for (thread_id,) in rows:
            pruning.drop_runs(self._thread(thread_id), set(runs))

    def prune(
        self, thread_ids: Sequence[str], *, strategy: str = "keep_latest", keep: int = 1
    ) -> None:
        """Keep each thread's newest `keep` checkpoints, or with "delete" erase the threads."""
        if strategy not in ("keep_latest", "delete") or keep < 1:
            raise ConfigurationError(
                f"Cannot prune with strategy={strategy!r} and keep={keep}. "
                'Give "keep_latest" with keep of 1 or more, or "delete".'
            )
        for thread in map(self._thread, _ids(thread_ids, "thread_ids")):
            if strategy == "delete":
                self._erase(thread)
            else:
                pruning.keep_latest(thread, keep)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """Yield one tenant's checkpoints, newest first, a page in memory at a time."""
        given = (config or {}).get("configurable") or {}
        tenant, thread_id = self._tenant(given), given.get("thread_id")
        params = {
            "tenant": tenant,
            "thread": None if thread_id is None else checked_id(thread_id, "thread_id"),
            "ns": given.get("checkpoint_ns"),
            "id": given.get("checkpoint_id") or None,
            "filter": json.dumps(safe_json(filter)) if filter else None,
            "before": before and before["configurable"].get("checkpoint_id"),
            "before_thread": "",
            "before_ns": "",
        }
        while size := _PAGE if limit is None else max(0, min(_PAGE, limit)):
            with self._database.transaction(tenant) as conn:
                page = conn.execute(checkpoints.SQL.page, {**params, "limit": size}, binary=True)
                found = page.fetchall()
            for row in map(checkpoints.Row._make, found):
                thread = self._storage().thread(tenant, row.thread_id)
                thread.confirm(row.epoch)
                yield self._tuple(thread, row)
                params.update(before=row.id, before_thread=row.thread_id, before_ns=row.ns)
            if len(found) < size:
                return
            limit = limit and limit - size

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while item := await run_blocking(lambda: next(found, None)):
            yield item

    # Typed loosely, as a checker will not let a twin's `self` be narrower than its parent's.
    aget_tuple: Any = async_twin(get_tuple)
    aput: Any = async_twin(put)
    aput_writes: Any = async_twin(put_writes)
    aget_delta_channel_history: Any = async_twin(get_delta_channel_history)
    adelete_thread: Any = async_twin(delete_thread)
    acopy_thread: Any = async_twin(copy_thread)
    adelete_for_runs: Any = async_twin(delete_for_runs)
    aprune: Any = async_twin(prune)

    def _storage(self) -> Storage:
        # Made at each call, since LangGraph swaps the serializer on copies of a checkpointer.
        return Storage(self._database, self.serde, self._cache)

    def _tenant(self, configurable: Mapping[str, Any]) -> str:
        given, thread_id = configurable.get("tenant_id"), configurable.get("thread_id")
        if given is None and configurable.get("checkpoint_ns") and isinstance(thread_id, _ThreadId):
            given = thread_id.tenant
        if given is None and self._bound is not None:
            return self._bound
        tenant = tenant_key(given, required=self._require_tenant)
        if self._bound not in (None, tenant):
            raise TenantError(
                "This checkpointer is bound to another tenant than the call names. "
                "Use the unbound one, or leave tenant_id out."
            )
        return tenant

    def _thread(self, thread_id: object) -> Thread:
        return self._storage().thread(self._tenant({}), thread_id)

    def _place(self, config: RunnableConfig) -> tuple[Thread, str, str | None]:
        given = config.get("configurable") or {}
        if given.get("thread_id") is None:
            raise ConfigurationError(
                'This call names no thread. Pass {"configurable": {"thread_id": ...}}.'
            )
        thread = self._storage().thread(self._tenant(given), given["thread_id"])
        return thread, given.get("checkpoint_ns") or "", given.get("checkpoint_id") or None

    def _tuple(self, thread: Thread, row: checkpoints.Row) -> CheckpointTuple:
        checkpoint, writes = checkpoints.load(thread, row)
        loaded = _LoadedId(row.id)
        loaded.head = row.head
        parent = _config(thread, row.ns, row.parent_id) if row.parent_id else None
        metadata = cast(CheckpointMetadata, row.metadata)
        return CheckpointTuple(
            _config(thread, row.ns, loaded), checkpoint, metadata, parent, writes
        )


def _config(thread: Thread, ns: str, checkpoint_id: str) -> RunnableConfig:
    configurable = {"thread_id": thread.id, "checkpoint_ns": ns, "checkpoint_id": checkpoint_id}
    if thread.tenant:
        thread_id = _ThreadId(thread.id)
        thread_id.tenant = thread.tenant
        configurable.update(thread_id=thread_id, tenant_id=thread.tenant)
    return {"configurable": configurable}


def _is_run(config: RunnableConfig) -> bool:
    """Say whether a running graph is calling. Other callers may write anywhere in a history."""
    return "__pregel_runtime" in config["configurable"]


def _heads_to_follow(
    config: RunnableConfig, parent_id: str | None, own_id: str, metadata: CheckpointMetadata
) -> list[str | None] | None:
    """Return where the thread may stand for this write to lose no turn, or None for anywhere."""
    if isinstance(parent_id, _LoadedId):
        return [parent_id.head, own_id]
    if not _is_run(config):
        return None
    is_first = metadata.get("step", -1) < 0
    return [parent_id, own_id, *([None] if is_first else [])]


def _metadata(config: RunnableConfig, metadata: CheckpointMetadata) -> Mapping[str, Any]:
    # Repaired first, or LangGraph would drop a NUL that everywhere else becomes U+FFFD.
    def repaired(values: Any) -> Any:
        return {k: safe_text(v) if isinstance(v, str) else v for k, v in (values or {}).items()}

    sources: Any = {part: repaired(config.get(part)) for part in ("metadata", "configurable")}
    return get_serializable_checkpoint_metadata(sources, repaired(metadata))


def _ids(ids: Sequence[str], name: str) -> list[str]:
    if isinstance(ids, str):
        raise ConfigurationError(f"{name} is one string. Give a list of ids.")
    return [checked_id(item, name) for item in ids]
