"""Looking at a thread between model calls, when only its plan says what its agent is like."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_context.compress.strategies import strategy_of
from langgraph_context.graph.state import Parts, agents_in, plan_in, size_in
from langgraph_context.graph.status import Status
from langgraph_context.graph.threads import GraphThread, RunningThread, State, StoredThread, Thread
from langgraph_context.models.counting import counter_for
from langgraph_context.models.profile import profile_of
from langgraph_context.pipeline.call import Agent, Call
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.pipeline.summaries import name_of
from langgraph_context.working.messages import is_command, is_pinned
from langgraph_context.working.plan import Plan
from langgraph_context.working.receipt import SECTIONS

_THRESHOLDS = ("warn_at", "compact_at", "overflow_at", "target")
# From this many messages on, reading them all would be most of a status's time.
_LONG_THREAD = 500


class _Figures(NamedTuple):
    agent: Agent
    plan: Plan
    usage: dict[str, int]
    messages: int
    pinned: int


class Viewer:
    def __init__(self, pipeline: Pipeline, thread: Thread, agent: Agent | None) -> None:
        self._pipeline = pipeline
        self._thread = thread
        self._given = agent

    def open(self, state: State) -> Call:
        """Open a call on the thread's plan, in the window that its next call would have."""
        return self._open(state, *self._agent_and_plan(state))

    def open_each(self, state: State) -> list[Call]:
        """Open that call, and one for each subgraph agent that shares the conversation."""
        first = self.open(state)
        others = (pair for pair in self._unstored(state) if pair[0].key != first.agent.key)
        return [first, *(self._open(state, agent, plan) for agent, plan in others)]

    def _open(self, state: State, agent: Agent, plan: Plan | None) -> Call:
        call = self._pipeline.open(self._thread.scope, agent, state.messages, plan)
        call.plan = self._sized(call.plan, agent, state.parts)
        return call

    def index(self) -> None:
        """Make a restored conversation recallable again. If this cannot, its next turn does."""
        thread, tiers = self._thread, self._pipeline.tiers
        is_own_log = isinstance(thread, GraphThread) and thread.key == "messages"
        # Indexed with no user, what a user said would give facts to the whole tenant.
        if is_own_log and (owner := tiers.owner(thread.scope)):
            tiers.memory.recaller.observe(owner, self.open(thread.read()).log)

    def status(self) -> Status:
        pipeline, scope = self._pipeline, self._thread.scope
        session = pipeline.tiers.session(scope)
        figures = self._from_the_plan(session.messages if session else 0) or self._from_the_log()
        agent, plan, usage, messages, pinned = figures
        turn, settings = plan.turn, pipeline.settings
        writer = pipeline.compactor.summaries.writer_for(agent.callable_model)
        is_stored = pipeline.tiers.has_database and scope.thread_id is not None
        # A run that is answering a command is unfinished only because it is this one.
        is_running = isinstance(self._thread, RunningThread)
        return Status(
            thread_id=scope.thread_id,
            model=turn.model,
            window=turn.window,
            max_window=turn.max_window or turn.window,
            reply_tokens=turn.reply,
            token_usage=usage,
            messages=messages,
            compacted_messages=plan.past.cut,
            pinned=pinned,
            summary=plan.past.summary,
            last_compaction=plan.past.report,
            compression={
                "strategy": strategy_of(settings.strategy).name,
                "summarizer": (writer is None and plan.past.author) or name_of(writer),
                **{name: getattr(settings, name) for name in _THRESHOLDS},
            },
            snapshots=pipeline.tiers.sessions.snapshots.count(scope) if is_stored else None,
            gpu=pipeline.gpu.status(agent.model) if agent.may_call else None,
            degraded=turn.degraded,
            notices=pipeline.tiers.notices(session, is_running=is_running) if session else (),
        )

    def _from_the_plan(self, total: int) -> _Figures | None:
        """On a long stored thread, read only the messages that have come since the last prompt."""
        thread = self._thread.stored if isinstance(self._thread, GraphThread) else self._thread
        if total < _LONG_THREAD or not isinstance(thread, StoredThread) or thread.key != "messages":
            return None
        parts = thread.parts()
        agent, plan = self._agent_and_plan(State([], parts))
        if plan is None or not 0 < plan.turn.length <= total:
            return None
        newer = thread.between(plan.turn.length, total)
        usage, pinned = self._usage(agent, plan, newer), sum(map(is_pinned, newer))
        plan = self._sized(plan, agent, parts)
        return _Figures(agent, plan, usage, total, plan.turn.pinned + pinned)

    def _from_the_log(self) -> _Figures:
        thread = self._thread
        state = thread.glance() if isinstance(thread, GraphThread) else thread.read()
        agent, plan = self._agent_and_plan(state)
        counts = len(state.messages), sum(map(is_pinned, state.messages))
        if plan and 0 < plan.turn.length <= len(state.messages):
            usage = self._usage(agent, plan, state.messages[plan.turn.length :])
            return _Figures(agent, self._sized(plan, agent, state.parts), usage, *counts)
        call = self.open(state)
        frame, log = call.frame, call.log
        usage = dict.fromkeys(SECTIONS, 0)
        usage |= {"system": frame.system_tokens if frame.system else 0, "tools": frame.tool_tokens}
        usage["session"] = sum(entry.tokens for entry in log if entry.role != "system")
        return _Figures(agent, call.plan, {"total": sum(usage.values()), **usage}, *counts)

    def _usage(self, agent: Agent, plan: Plan, newer: Sequence[BaseMessage]) -> dict[str, int]:
        """Add the newest messages to the last prompt's figures, so a long log is never counted."""
        counter = counter_for(agent.model, self._pipeline.counting)
        counted = sum(counter.message(message) for message in newer if not is_command(message))
        added, usage = int(counted * plan.turn.calibration.ratio), dict(plan.turn.usage)
        return usage | {"session": usage["session"] + added, "total": usage["total"] + added}

    def _sized(self, plan: Plan, agent: Agent, parts: Parts) -> Plan:
        most = plan.turn.max_window or plan.turn.window or None
        cap = size_in(parts)
        if min(filter(None, (most, cap)), default=None) == plan.turn.window:
            return plan
        return self._pipeline.size.applied(plan, agent.model, window=most, cap=cap)

    def _unstored(self, state: State) -> list[tuple[Agent, Plan]]:
        """A `create_agent` that is a node hands no plan to its parent. This process has it."""
        stored = agents_in(state.parts)
        known = self._pipeline.conversations.plans_on(self._thread.scope, state.messages)
        return [pair for pair in known if "@" in pair[0].key and pair[0].key not in stored]

    def _agent_and_plan(self, state: State) -> tuple[Agent, Plan | None]:
        given, suffix, parts = self._given, f":{self._thread.key}", state.parts
        keys = [key for key in agents_in(parts) if key.partition("@")[0].endswith(suffix)]
        # The outermost graph's agent that was called last is the one that the user talks to.
        key = (
            given.key if given else min(keys, key=lambda key: "@" in key, default=f"agent{suffix}")
        )
        if (plan := plan_in(parts, key)) is None:
            for pair in self._unstored(state):
                if given is None or pair[0].key == key:
                    return pair
        if known := self._pipeline.conversations.agent_of(self._thread.scope, key):
            return known, plan
        if given and given.fixed is None:
            return given, plan
        agent = Agent(key=key, model=self._pipeline.size.model, fixed=(0, 0))
        if plan and plan.turn.model != (agent.model.litellm_name or None):
            # Enough to count by. Its client, with its address and key, is the application's.
            agent = replace(agent, model=profile_of(plan.turn.model), may_call=False)
        return replace(agent, fixed=plan.turn.fixed) if plan else agent, plan
