"""What can be done to one thread's context, by a program or by a typed command."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import BaseMessage

from langgraph_context.ageing.levels import is_stand_in
from langgraph_context.compress.planner import Demand, Planner
from langgraph_context.compress.store import Compaction
from langgraph_context.compress.strategies import Strategy, strategy_of
from langgraph_context.concurrency import async_twin
from langgraph_context.errors import BudgetError, ConfigurationError, NotFoundError
from langgraph_context.graph.state import (
    Parts,
    agents_in,
    plan_in,
    plan_update,
    replacing_update,
    size_update,
)
from langgraph_context.graph.status import Status
from langgraph_context.graph.threads import Change, State, Thread
from langgraph_context.graph.viewer import Viewer
from langgraph_context.pipeline.call import Agent, Call
from langgraph_context.pipeline.sizing import LEAST_ROOM
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.sessions.session import Snapshot
from langgraph_context.sessions.settings import Reason
from langgraph_context.working.budget import check_size
from langgraph_context.working.log import Log
from langgraph_context.working.messages import PINNED, is_pinned, marked
from langgraph_context.working.plan import CompactionReport
from langgraph_context.working.receipt import Receipt


class ContextSession:
    """One thread. Each method reads it afresh, so a handle can be kept."""

    def __init__(self, pipeline: Pipeline, thread: Thread, agent: Agent | None = None) -> None:
        self._pipeline = pipeline
        self._thread = thread
        self._viewer = Viewer(pipeline, thread, agent)

    def status(self) -> Status:
        return self._viewer.status()

    def messages(self) -> list[BaseMessage]:
        """Return the whole log."""
        return self._thread.read().messages

    def receipt(self) -> Receipt:
        """Explain the context as it now stands, message by message."""
        call = self._viewer.open(self._thread.read())
        if call.log.newest("user", "assistant") == call.log.newest("assistant"):
            call.plan = call.plan.but(recalls={})  # That turn is over.
        receipt = self._pipeline.render(call).receipt
        # The notes on repairs are about a prompt that nobody will send.
        return replace(receipt, notes=call.plan.turn.notes)

    def summary(self) -> str:
        """Return what stands in for the messages that have left the prompt."""
        return self._viewer.open(self._thread.read()).plan.past.summary

    def compactions(self) -> list[Compaction]:
        """Return the log of compactions, oldest first."""
        return self._pipeline.compactor.summaries.store.compactions(self._thread.scope)

    def estimate(
        self, *, target_ratio: float | None = None, strategy: str | Strategy | None = None
    ) -> CompactionReport:
        """Say what `compact` would do, with no side effect and no model call."""
        call = self._viewer.open(self._thread.read())
        return self._pipeline.compactor.estimate(call, _demand(target_ratio, strategy))

    def compact(
        self,
        *,
        target_ratio: float | None = None,
        strategy: str | Strategy | None = None,
        fast: bool = False,
        force: bool = True,
    ) -> CompactionReport:
        """Compact now, and wait for the summary. A report whose ratio is 1 means nothing changed.

        Args:
            target_ratio: The most to leave of the prompt, as a share of its size now. Room is
                held for a summary, so a short one leaves less.
            fast: Use the fast summariser, or else an extract with no model.
            force: False leaves a conversation alone that is no larger than compactions leave it.
        """
        state, demand = self._thread.read(), _demand(target_ratio, strategy)
        reports = []
        for call in self._viewer.open_each(state):
            report = self._pipeline.compactor.on_demand(call, demand, fast=fast, force=force)
            reports.append(report)
            if report.stop > report.start:
                self._pipeline.render(call)
                self._keep_plan(state, call)
        return reports[0]

    def pin(self, message_id: str) -> None:
        """Keep a message in every prompt, word for word."""
        state = self._thread.read()
        pinned = marked(_find(state, message_id), PINNED)
        call = self._viewer.open(state)
        log = call.log.updated([pinned if m.id == pinned.id else m for m in state.messages])
        _check_room(call, log, "With this message pinned", "Unpin another, or raise the window.")
        self._edit_pin(state, pinned)

    def unpin(self, message_id: str) -> None:
        state = self._thread.read()
        self._edit_pin(state, marked(_find(state, message_id), PINNED, False))

    def resize(self, tokens: int | None) -> int:
        """Set this thread's window, or with None let it follow the settings. Return the window."""
        check_size("The size", tokens)
        state = self._thread.read()
        call = self._viewer.open(state)
        most = call.plan.turn.max_window or call.plan.turn.window
        if tokens is not None:
            # Before a thread's first call its model may be unknown. The guard step caps it anyway.
            if tokens > most and (call.plan.turn.sent or self._pipeline.size.is_known):
                raise ConfigurationError(f"The most that the size can be is {most:,} tokens.")
            call.plan = self._pipeline.size.applied(
                call.plan, call.agent.model, window=most, cap=tokens
            )
            _check_room(call, call.log, f"At {tokens:,} tokens", "Choose a larger size.")
        self._thread.write(Change(parts=size_update(state.parts, tokens)))
        return tokens or most

    def snapshot(self, label: str | None = None) -> Snapshot:
        """Save the messages and the plan. A snapshot taken by hand never expires."""
        self._pipeline.tiers.require_database()
        return cast(Snapshot, self._take(self._thread.read(), "manual", label))

    def snapshots(self) -> list[Snapshot]:
        """Return the snapshots, newest first."""
        return self._pipeline.tiers.sessions.snapshots.list(self._thread.scope)

    def verify_snapshots(self) -> dict[str, bool]:
        """Say of each snapshot's id whether it matches its checksum."""
        return self._pipeline.tiers.sessions.snapshots.verify(self._thread.scope)

    def delete_snapshot(self, snapshot_id: object) -> bool:
        return self._pipeline.tiers.sessions.snapshots.delete(self._thread.scope, snapshot_id)

    def restore(self, snapshot_id: object) -> Snapshot:
        """Go back to a snapshot, after taking one of the present. An id's prefix will do."""
        saved = self._pipeline.tiers.sessions.snapshots.load(self._thread.scope, snapshot_id)
        self._replace(self._thread.read(), "restore", saved.messages, saved.plan)
        self._viewer.index()
        return saved.snapshot

    def clear(self) -> Snapshot | None:
        """Start afresh, with only the system prompt. Restoring the returned snapshot undoes it."""
        state = self._thread.read()
        is_system = [message.type == "system" for message in state.messages]
        leading = is_system.index(False) if False in is_system else len(is_system)
        # An aged thread's notice stands for the archived messages, and would bring them back.
        kept = [message for message in state.messages[:leading] if not is_stand_in(message)]
        return self._replace(state, "clear", kept, None)

    astatus = async_twin(status)
    amessages = async_twin(messages)
    areceipt = async_twin(receipt)
    asummary = async_twin(summary)
    acompactions = async_twin(compactions)
    aestimate = async_twin(estimate)
    acompact = async_twin(compact)
    apin = async_twin(pin)
    aunpin = async_twin(unpin)
    aresize = async_twin(resize)
    asnapshot = async_twin(snapshot)
    asnapshots = async_twin(snapshots)
    averify_snapshots = async_twin(verify_snapshots)
    adelete_snapshot = async_twin(delete_snapshot)
    arestore = async_twin(restore)
    aclear = async_twin(clear)

    def _edit_pin(self, state: State, edited: BaseMessage) -> None:
        """Store the message, and in each plan the number of pins, which a status reads there."""
        pins = [is_pinned(edited if m.id == edited.id else m) for m in state.messages]
        parts: Parts = {}
        for key in reversed(agents_in(state.parts)):
            if (plan := plan_in(state.parts, key)) and key.endswith(f":{self._thread.key}"):
                plan = plan.but(pinned=sum(pins[: plan.turn.length]))
                parts |= plan_update(state.parts | parts, key, plan)
        self._thread.write(Change(edits=[edited], parts=parts))

    def _keep_plan(self, state: State, call: Call) -> None:
        """Put a plan where its agent will look: in the state, or else in this process."""
        key = call.agent.key
        if "@" in key and key not in agents_in(state.parts):
            self._pipeline.conversations.remember(call.scope, call.opening, call.agent, call.plan)
        else:
            self._thread.write(Change(parts=plan_update(state.parts, key, call.plan)))

    def _replace(
        self, state: State, reason: Reason, messages: Sequence[BaseMessage], plans: Any
    ) -> Snapshot | None:
        tiers, scope = self._pipeline.tiers, self._thread.scope
        is_kept = tiers.has_database and scope.thread_id is not None
        snapshot = self._take(state, reason) if is_kept and state.messages else None
        self._thread.write(Change(messages=messages, parts=replacing_update(state.parts, plans)))
        if scope.thread_id is not None:
            self._pipeline.conversations.forget(scope)
        # A restore keeps who said what, and which turns were read for facts. Other threads check
        # what they recall against our checkpointer, and can check no other.
        if is_kept and (reason == "clear" or tiers.session(scope) is None):
            tiers.memory.erase_thread(scope.tenant, cast(str, scope.thread_id))
        return snapshot

    def _take(self, state: State, reason: Reason, label: str | None = None) -> Snapshot | None:
        call = self._viewer.open(state)
        return self._pipeline.tiers.sessions.snapshots.take(
            self._thread.scope,
            state.messages,
            plan=state.parts,
            reason=reason,
            label=label,
            token_count=call.log.tokens_before(len(call.log)),
            summary=call.plan.past.summary,
        )


def _demand(ratio: float | None, strategy: str | Strategy | None) -> Demand:
    if ratio is not None and not (isinstance(ratio, int | float) and 0 < ratio < 1):
        raise ConfigurationError(f"target_ratio is {ratio!r}. Give a number between 0 and 1.")
    return Demand(
        reason="manual", ratio=ratio, strategy=strategy_of(strategy) if strategy else None
    )


def _find(state: State, message_id: str) -> BaseMessage:
    for message in state.messages:
        if message.id is not None and message.id == message_id:
            return message
    raise NotFoundError(f"This thread has no message with the id {message_id!r}.")


def _check_room(call: Call, log: Log, condition: str, remedy: str) -> None:
    """Refuse a change after which no prompt could be made."""
    limits = Planner(log, replace(call, log=log).frame, call.settings).limits
    if limits.room < LEAST_ROOM:
        raise BudgetError(
            f"{condition}, the system prompt, tools and pins would take {limits.floor:,} of the "
            f"{call.plan.turn.limit:,} tokens that a prompt may have. {remedy}"
        )
