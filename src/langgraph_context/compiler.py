"""The compiler on its own: no storage, no model call, and nothing kept between calls."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from langgraph_context.compress.limits import pinned_tokens
from langgraph_context.compress.planner import Planner
from langgraph_context.compress.settings import CompactionSettings
from langgraph_context.models.counting import CountingSettings, counter_for
from langgraph_context.models.profile import profile_of
from langgraph_context.pipeline.output import working_context
from langgraph_context.pipeline.sizing import Size, calibrated
from langgraph_context.settings import checked
from langgraph_context.working.budget import Tier, memory_room
from langgraph_context.working.frame import Frame, Task, as_system, tool_schemas, with_task
from langgraph_context.working.log import Log
from langgraph_context.working.plan import Plan
from langgraph_context.working.prefix import without_stale_thinking
from langgraph_context.working.recalled import Recalled, recalled_line, render_recalled
from langgraph_context.working.receipt import WorkingContext
from langgraph_context.working.render import CLOSER, OPENER

# What a recalled block costs besides its text: a message's framing, and each date's heading.
_BLOCK_TOKENS = 8
# With no plan kept between calls there is no cache to keep warm, so a deep cut would only lose.
_FILL: dict[str, Any] = {"warn_at": 1, "compact_at": 1, "overflow_at": 1, "target": 0.8}


class WorkingContextCompiler:
    """Fits a system prompt, a conversation, memories and a task into one valid prompt."""

    def __init__(
        self,
        tier: Tier | None = None,
        *,
        model: object = None,
        window: int | None = None,
        reply_tokens: int | None = None,
        compaction: CompactionSettings | None = None,
        counting: CountingSettings | None = None,
    ) -> None:
        self._size = Size(window=window, tier=tier, reply=reply_tokens, model=profile_of(model))
        self._compaction = checked(
            "compaction", _FILL if compaction is None else compaction, CompactionSettings
        )
        self._counting = checked("counting", counting, CountingSettings)

    def compile(
        self,
        system_prompt: object = None,
        session_messages: object = (),
        relevant_memories: Iterable[Any] | None = (),
        task: Task | None = None,
        *,
        tools: Iterable[Any] | None = None,
    ) -> WorkingContext:
        """Compile a prompt. Memories are entries, dicts with `content` or strings, best first."""
        model = self._size.model
        items, ends_on_task, _ = with_task(session_messages or (), task)
        given = relevant_memories or ()
        is_one = isinstance(given, str | dict) or not isinstance(given, Iterable)
        memories = [_as_recalled(memory) for memory in ([given] if is_one else given)]
        log = Log.of(items, counter_for(model, self._counting))
        if memories and log.newest("user") is None:
            # Memories ride on a user's message, and the prompt would have got this one anyway.
            is_reply = log.newest("assistant") is not None
            log = log.extended([CLOSER if is_reply else OPENER])
        plan = self._size.applied(Plan(), model)
        frame = Frame.around(
            log,
            limit=plan.turn.budget,
            system=as_system(system_prompt),
            tools=tool_schemas(tools),
            dialect=model.dialect,
            ends_on_task=ends_on_task,
        )
        plan = calibrated(log, plan, frame.fixed)
        frame = replace(frame, limit=plan.turn.limit)
        frame.check()

        request = log.newest("user")
        room = memory_room(
            window=plan.turn.window,
            tools=frame.tool_tokens,
            room=max(0, frame.room - pinned_tokens(log)),
            session=log.tokens_before(len(log)),
        )
        kept = _within(memories, room, log) if request is not None else []
        if len(kept) < len(memories):
            plan = plan.noting(f"{len(memories) - len(kept)} memories were left out.")

        # The memories' share is theirs by right, so the conversation is fitted around it.
        narrowed = replace(frame, limit=frame.limit - _size(kept, log))
        plan = Planner(log, narrowed, self._compaction).fit(plan)
        plan = plan.but(recalls={request: tuple(kept)} if kept else {})
        planner = Planner(log, frame, self._compaction)
        plan = without_stale_thinking(log, planner.within_limit(plan, planner.strategy), frame)
        return working_context(log, plan, frame, planner.view(plan))


def _as_recalled(memory: Any) -> Recalled:
    def field(name: str) -> Any:
        return memory.get(name) if isinstance(memory, dict) else getattr(memory, name, None)

    text = memory if isinstance(memory, str) else field("content") or field("text") or str(memory)
    stored_at = field("created_at")
    return Recalled(
        kind="memory",
        source_id=field("memory_id") and str(field("memory_id")),
        text=str(text),
        date=str(stored_at)[:10] if stored_at else None,
    )


def _size(items: Sequence[Recalled], log: Log) -> int:
    return log.counter.text(render_recalled(items, log)) + _BLOCK_TOKENS if items else 0


def _within(memories: Sequence[Recalled], room: int, log: Log) -> list[Recalled]:
    """Take each memory in turn that still fits."""
    kept: list[Recalled] = []
    used = 0
    for memory in memories:
        line = log.counter.text(recalled_line(memory, log)) + 1
        heading = _BLOCK_TOKENS * (bool(kept) and kept[-1].date != memory.date)
        cost = line + heading if kept else _size([memory], log)
        if used + cost <= room:
            kept.append(memory)
            used += cost
    return kept
