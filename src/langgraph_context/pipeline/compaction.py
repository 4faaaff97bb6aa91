"""The compress step: the planner's decisions, with their events, snapshot, log and summary."""

import time
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial

from langgraph_context.compress.importance import DefaultImportance
from langgraph_context.compress.meaning import RuleMeaning
from langgraph_context.compress.planner import Demand
from langgraph_context.compress.recap import Summary
from langgraph_context.compress.strategies import Summarize
from langgraph_context.errors import StorageError
from langgraph_context.events import Event, EventKind, Events
from langgraph_context.pipeline.call import Call
from langgraph_context.pipeline.summaries import Order, Summaries, name_of
from langgraph_context.pipeline.tiers import Tiers
from langgraph_context.working.plan import CompactionReport, Plan

# A model's summary of fewer tokens would say nothing that is worth its call.
_LEAST_SUMMARY = 50


class Compactor:
    def __init__(
        self, summaries: Summaries, tiers: Tiers, events: Events, *, background: bool
    ) -> None:
        self.summaries = summaries
        self._tiers = tiers
        self._events = events
        self._background = background
        self._meaning = RuleMeaning()

    def compress(
        self, call: Call, demand: Demand | None = None, *, fast: bool = False, wait: bool = False
    ) -> None:
        """Bring the plan within the thresholds. Only with `wait` is a summariser waited for."""
        started = time.monotonic()
        wait = wait or not self._background
        demand = demand or _demand_of_pressure(call.plan)
        call.frame.check()
        call.plan = call.planner.admit(call.plan.but(pressed=False))
        self._announce(call)

        before = call.plan
        fitted = self.planned(call, demand)
        if (report := fitted.past.report) and report is not before.past.report:
            self._emit(call, "compaction_started", "Compacting the conversation.", report)
            if report.reason == "threshold":
                self._tiers.snapshot(call, "threshold")
            # Asked for under the old plan, whose prompt the provider has cached.
            self._request(call, fitted, fast=fast, wait=wait)
            call.plan = fitted.degrading(*call.plan.turn.degraded)
            self._take_summary(call)
            self._finish(call, time.monotonic() - started)
        else:
            call.plan = fitted
            self._catch_up(call, fast=fast, wait=wait)
        self._explain_stand_in(call)
        if self._background and not demand:
            self._prepare(call)
        call.plan = call.plan.but(alert=self._alert(call))

    def on_demand(self, call: Call, demand: Demand, *, fast: bool, force: bool) -> CompactionReport:
        """Compact between calls, and wait for the summary."""
        planner, before = call.planner, call.plan.past.report
        unchanged = _unchanged(call, demand)
        if not force and planner.size(call.plan) <= planner.limits.target:
            return unchanged
        call.plan = call.plan.but(notes=(), degraded=())
        if call.log and call.log[-1].role != "tool":
            call.plan = call.plan.with_recalls({}, call.log)
        if fast and not call.settings.fast_summarizer:
            call.plan = self.planned(call, demand)
            if call.plan.past.report is not before:
                self._finish(call, 0.0)
        else:
            self.compress(call, demand, fast=fast, wait=True)
        report = call.plan.past.report
        return report if report and report is not before else unchanged

    def estimate(self, call: Call, demand: Demand) -> CompactionReport:
        """Say what `on_demand` would do. An extract of the same size stands for the summary."""
        past = self.planned(call, demand).past
        if past.report is None or past.report is call.plan.past.report:
            return _unchanged(call, demand)
        if past.awaits and self._can_summarise(call, past.awaits[0]):
            writer = self.summaries.writer_for(call.agent.callable_model)
            return replace(past.report, model=name_of(writer))
        return past.report

    def planned(self, call: Call, demand: Demand | None = None) -> Plan:
        """Return the plan after a compaction. This calls no summariser and stores nothing."""
        embed = partial(self._tiers.embed_quickly, call.scope.tenant)
        importance = DefaultImportance(embed, self._meaning)
        planner = call.planner.using(partial(self._find, call), importance)
        return planner.fit(call.plan, demand).degrading(*call.plan.turn.degraded)

    def _catch_up(self, call: Call, *, fast: bool, wait: bool) -> None:
        """Replace a stand-in whose real summary has come since, or ask for that again."""
        if not self._awaits(call, call.plan) or call.planner.is_thinking():
            return
        if not self._take_summary(call):
            self._request(call, call.plan, fast=fast, wait=wait)
            if not (wait and self._take_summary(call)):
                return
        call.plan = call.plan.noting("The summariser's text has replaced the stand-in.")
        self._finish(call, 0.0, revised=True)

    def _prepare(self, call: Call) -> None:
        plan, limits = call.plan, call.planner.limits
        if not self._can_summarise(call, limits.summary):
            return
        cut = call.planner.next_cut(plan)
        call.plan = plan.but(next_cut=cut)
        if cut and not self._is_ready(call, cut, limits.summary_ceiling):
            self._order(call, cut, (limits.summary, limits.summary_ceiling), fast=False, wait=False)

    def _request(self, call: Call, plan: Plan, *, fast: bool, wait: bool) -> None:
        if (sizes := plan.past.awaits) and self._awaits(call, plan):
            self._order(call, plan.past.cut, sizes, fast=fast, wait=wait)

    def _order(
        self, call: Call, cut: int, sizes: tuple[int, int], *, fast: bool, wait: bool
    ) -> None:
        order = Order(
            scope=call.scope,
            cut=cut,
            digest=call.log.digest(cut),
            limit=sizes[0],
            ceiling=sizes[1],
            window=call.plan.turn.max_window or call.plan.turn.window,
            fast=fast,
        )
        self.summaries.request(call, order, wait=wait)

    def _take_summary(self, call: Call) -> bool:
        past = call.plan.past
        if not past.awaits or not self._awaits(call, call.plan):
            return False
        summary = self._find(call, past.cut, past.awaits[1])
        if summary is None or summary.cut != past.cut:
            return False
        call.plan = call.planner.with_summary(call.plan, summary)
        return True

    def _explain_stand_in(self, call: Call) -> None:
        if self._awaits(call, call.plan):
            cause = self.summaries.jobs.failure(call.scope, call.plan.past.digest)
            state = f"The summariser failed: {cause}" if cause else "The summary is not ready yet."
            call.plan = call.plan.degrading(f"{state} An extractive summary stands in.")

    def _finish(self, call: Call, seconds: float, *, revised: bool = False) -> None:
        """`revised`: the compaction was announced before, with a stand-in for its summary."""
        past = call.plan.past
        if (report := past.report) is None:
            return
        report = replace(
            report,
            seconds=round(max(seconds, report.seconds), 3),
            created_at=report.created_at or datetime.now(UTC).isoformat(timespec="seconds"),
        )
        call.plan = replace(call.plan, past=replace(past, report=report))
        try:
            self.summaries.store.record(call.scope, call.plan.past)
        except StorageError as error:
            call.plan = call.plan.degrading(f"The compaction was not logged. {error}")
        sizes = f"{report.tokens_before:,} to {report.tokens_after:,} tokens"
        self._emit(call, "compaction_finished", f"Compacted from {sizes}.", report, revised=revised)

    def _awaits(self, call: Call, plan: Plan) -> bool:
        return plan.past.awaits is not None and self._can_summarise(call, plan.past.awaits[0])

    def _can_summarise(self, call: Call, tokens: int) -> bool:
        # In an emergency a model call is the very thing that there is no memory for.
        if tokens < _LEAST_SUMMARY or call.plan.turn.pressure == "emergency":
            return False
        return self.summaries.writer_for(call.agent.callable_model) is not None

    def _is_ready(self, call: Call, cut: int, ceiling: int) -> bool:
        summary = self._find(call, cut, ceiling)
        return summary is not None and summary.cut == cut

    def _find(self, call: Call, cut: int, ceiling: int) -> Summary | None:
        if self.summaries.writer_for(call.agent.callable_model, fast=True) is None:
            return None
        try:
            return self.summaries.store.deepest(call.scope, call.log, cut, ceiling)
        except StorageError as error:
            call.plan = call.plan.degrading(f"Stored summaries could not be read. {error}")
            return None

    def _share(self, call: Call) -> float:
        turn, size = call.plan.turn, call.planner.view(call.plan).unrecalled
        return max(turn.calibration.corrected(size) / turn.budget, size / call.frame.limit)

    def _alert(self, call: Call) -> int:
        share = self._share(call)
        return (share >= call.settings.warn_at) + (share >= call.settings.overflow_at)

    def _announce(self, call: Call) -> None:
        kinds: tuple[EventKind, ...] = ("warning", "pre_overflow")
        for kind in kinds[call.plan.turn.alert : self._alert(call)]:
            share = self._share(call)
            data = {"share": round(share, 3), "budget": call.plan.turn.budget}
            message = f"The prompt would take {share:.0%} of its budget."
            self._events.emit(Event(kind=kind, message=message, scope=call.scope, data=data))

    def _emit(
        self, call: Call, kind: EventKind, message: str, report: CompactionReport, **more: object
    ) -> None:
        data = asdict(report) | {"ratio": round(report.ratio, 3), **more}
        self._events.emit(Event(kind=kind, message=message, scope=call.scope, data=data))


def _unchanged(call: Call, demand: Demand) -> CompactionReport:
    size, cut = call.planner.view(call.plan).unrecalled, call.plan.past.cut
    return CompactionReport(
        strategy=(demand.strategy or call.planner.strategy).name,
        reason=demand.reason,
        start=cut,
        stop=cut,
        tokens_before=size,
        tokens_after=size,
    )


def _demand_of_pressure(plan: Plan) -> Demand | None:
    if plan.turn.pressure == "emergency":
        return Demand(reason="emergency", strategy=Summarize())
    return Demand(reason="memory pressure") if plan.turn.pressed else None
