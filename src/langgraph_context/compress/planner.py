"""The planner: a pure function from a log and a plan to a plan whose prompt fits."""

from collections import Counter, deque
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from langgraph_context.compress.importance import (
    Candidate,
    Importance,
    default_importance,
    scores_of,
)
from langgraph_context.compress.limits import Limits
from langgraph_context.compress.recap import FindSummary, Summary, no_summary, past_at
from langgraph_context.compress.settings import CompactionSettings
from langgraph_context.compress.squeeze import squeezed, without_excess_recall
from langgraph_context.compress.strategies import CutOptions, Strategy, strategy_of
from langgraph_context.working.frame import Frame
from langgraph_context.working.log import Log
from langgraph_context.working.messages import has_thinking
from langgraph_context.working.plan import CompactionReport, Plan
from langgraph_context.working.render import View, render
from langgraph_context.working.rounds import Cut, legal_cuts
from langgraph_context.working.shorten import READER_TOOL

# Shares of the room: above the first a message is oversized, and it is cut to the second.
_OVERSIZED = {"tool": (0.6, 0.25), "user": (0.6, 0.5), "request": (0.85, 0.5)}
# A compaction that leaves more than this of the conversation is not worth a cold cache.
_WORTHWHILE = 0.9
# A budget this much larger is planned anew, so that it gets back what the smaller one cut.
_GROWN = 1.25
# What the note's wrapper takes.
_NOTE_TOKENS = 40
# A plan, and the alternative that is being weighed against it.
_KEPT_VIEWS = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Demand:
    """A compaction that is asked for, rather than brought on by size."""

    reason: str
    strategy: Strategy | None = None
    #: The prompt's size afterwards, as a share of its size now.
    ratio: float | None = None


class Planner:
    """Plans prompts for one log in one frame. It calls no model."""

    def __init__(self, log: Log, frame: Frame, settings: CompactionSettings) -> None:
        self.log, self.frame, self.settings = log, frame, settings
        self.strategy = strategy_of(settings.strategy)
        self._find: FindSummary = no_summary
        self._importance = default_importance
        self._failures: list[str] = []
        # The copies that `using` makes share it.
        self._rendered: deque[tuple[Plan, View]] = deque(maxlen=_KEPT_VIEWS)

    def using(self, find: FindSummary, importance: Importance) -> Self:
        """Return a planner that takes models' summaries from `find`, and scores by `importance`."""
        planner = copy(self)
        planner._find, planner._importance = find, importance
        return planner

    @cached_property
    def limits(self) -> Limits:
        return Limits.of(self.log, self.frame, self.settings)

    def view(self, plan: Plan) -> View:
        for known, view in self._rendered:
            if known.renders_as(plan):
                return view
        view = render(self.log, plan, self.frame)
        self._rendered.append((plan, view))
        return view

    def size(self, plan: Plan) -> int:
        """Weigh the conversation: all but the system prompt, tools, pins and recalled text."""
        return self.view(plan).unrecalled - self.limits.floor

    def fit(self, plan: Plan, demand: Demand | None = None) -> Plan:
        """Give relief in order of cost, and only as much as is needed.

        Raises:
            BudgetError: What can never be cut is larger than the budget.
        """
        self.frame.check()
        plan = self.admit(plan)
        before = self.view(plan).unrecalled
        relieved, strategy = plan, (demand and demand.strategy) or self.strategy
        if demand:
            relieved = self._cut(plan, strategy, self.limits_for(demand, plan))
        elif self.is_due(plan):
            relieved = self._masked(plan) or self._cut(plan, strategy, self.limits)
        frees_little = self.size(relieved) > (before - self.limits.floor) * _WORTHWHILE
        if frees_little and before <= self.frame.limit:
            relieved = plan
        relieved = self.within_limit(relieved, strategy)
        if relieved.past is not plan.past or relieved.turn.masked != plan.turn.masked:
            relieved = self._reported(plan, relieved, strategy, demand, before)
        return relieved.degrading(*self._failures)

    def admit(self, plan: Plan) -> Plan:
        """Shorten what has just arrived oversized. Nothing that was sent before is touched."""
        past, turn = plan.past, plan.turn
        if past.budget and turn.budget >= past.budget * _GROWN and turn.pressure != "emergency":
            plan = plan.reopened(self.log).noting(
                "The budget grew, so the prompt was planned anew."
            )
        fresh = range(max(plan.turn.length, plan.past.cut), len(self.log))
        sizes = {at: size for at in fresh if (size := self._size_for(at, plan))}
        if not sizes:
            return plan
        return plan.but(shortened={**sizes, **plan.turn.shortened})

    def is_due(self, plan: Plan) -> bool:
        """Say whether to compact now. A turn that is thinking is given until the last moment."""
        size = self.size(plan)
        return size > self.limits.trigger and (size > self.limits.urgent or not self.is_thinking())

    def limits_for(self, demand: Demand, plan: Plan) -> Limits:
        if demand.reason == "emergency":
            return self.limits
        size, floor = self.size(plan), self.limits.floor
        if demand.ratio is None:
            return self.limits.aiming_at(min(self.limits.target, size // 2))
        return self.limits.aiming_at(int((size + floor) * demand.ratio) - floor)

    def next_cut(self, plan: Plan) -> int | None:
        """Foresee where the next compaction will cut, so that its summary can be prepared."""
        size = self.size(plan)
        if size < self.limits.warn or not self.strategy.summarizes:
            return None
        if plan.turn.next_cut:
            return plan.turn.next_cut
        to_come = max(0, self.limits.trigger - size)
        if self._masked(plan, to_come):
            return None
        cut = self._choose(plan, self.strategy, self.limits, to_come)
        return cut if cut > plan.past.cut else None

    def with_summary(self, plan: Plan, summary: Summary) -> Plan:
        """Put a model's summary in the place of the stand-in."""
        before = self.view(plan).unrecalled
        past = replace(plan.past, summary=summary.text, author=summary.author, awaits=None)
        plan = self.within_limit(replace(plan, past=past), self.strategy)
        if (report := past.report) and plan.past.cut == summary.cut:
            report = replace(
                report,
                model=summary.author,
                retention=summary.retention,
                seconds=summary.seconds,
                tokens_after=report.tokens_after + self.view(plan).unrecalled - before,
            )
            plan = replace(plan, past=replace(plan.past, report=report))
        return plan.but(compacted=True)

    def within_limit(self, plan: Plan, strategy: Strategy) -> Plan:
        """Make the prompt fit, whatever that takes."""
        log, frame = self.log, self.frame
        plan = without_excess_recall(log, plan, frame.limit, self.view)
        if self.view(plan).total <= frame.limit:
            return plan
        if len(cuts := self._cuts(plan)) > 1:
            plan = self._cut_at(cuts[-1].position, plan, strategy, self.limits)
        if self.view(plan).total > frame.limit:
            plan = squeezed(log, plan, frame, self.view(plan))
        return plan.but(compacted=True)

    def _size_for(self, position: int, plan: Plan) -> int | None:
        entry = self.log[position]
        if entry.role not in ("user", "tool") or entry.pinned or position in plan.turn.shortened:
            return None
        if entry.message.name == READER_TOOL:  # Its pages are sized to fit.
            return None
        if (most := self.settings.max_message_tokens) and entry.tokens > most:
            return most
        is_request = entry.role == "user" and position == len(self.log) - 1
        oversized, kept = _OVERSIZED["request" if is_request else entry.role]
        if entry.tokens > self.limits.room * oversized and self.size(plan) > self.limits.trigger:
            return max(1, int(self.limits.room * kept))
        return None

    def is_thinking(self) -> bool:
        """Say whether a tool loop is open whose replies hold thinking."""
        request = self.log.newest("user") or 0
        return any(has_thinking(entry.message) for entry in self.log[request:])

    def _masked(self, plan: Plan, to_come: int = 0) -> Plan | None:
        """Hide all but the newest tool results, if that alone gives enough relief."""
        if not self.settings.mask_tool_results:
            return None
        pieces = self.view(plan).pieces
        results = sum(piece.tokens for piece in pieces if piece.message.type == "tool")
        allowed = self.limits.relieved - to_come
        if self.size(plan) - results > allowed:
            return None
        tail = max(self.settings.keep_recent_tokens or self.limits.least_tail, to_come) - to_come
        cuts = self._cuts(plan)
        position = next((c.position for c in reversed(cuts) if c.tokens_kept >= tail), 0)
        masked = plan.but(masked=max(position, plan.turn.masked))
        return masked if self.size(masked) <= allowed else None

    def _cut(self, plan: Plan, strategy: Strategy, limits: Limits) -> Plan:
        foreseen = next((c for c in self._cuts(plan) if c.position == plan.turn.next_cut), None)
        most = self._options(plan, strategy, limits, 0).most if foreseen else 0
        if (
            foreseen
            and foreseen.tokens_kept <= most
            and strategy is self.strategy
            and limits is self.limits
        ):
            position = foreseen.position
        else:
            position = self._choose(plan, strategy, limits, 0)
        return self._cut_at(position, plan, strategy, limits) if position > plan.past.cut else plan

    def _cuts(self, plan: Plan) -> list[Cut]:
        view = self.view(plan)
        sizes: Counter[int | None] = Counter()
        for piece in view.pieces:
            if piece.position is None or not self.log[piece.position].pinned:
                sizes[piece.round] += piece.tokens
        cuts = legal_cuts(self.log, view.rounds, [sizes[each.position] for each in view.rounds])
        return [cut for cut in cuts if cut.tokens_kept or self.log[cut.position].pinned]

    def _options(self, plan: Plan, strategy: Strategy, limits: Limits, to_come: int) -> CutOptions:
        past = self.view(plan).tokens_of("past")
        if strategy.summarizes:
            past = max(past, limits.summary + _NOTE_TOKENS)
        wanted = max(limits.target - past, limits.least_tail)
        most = max(limits.relieved - past, 2 * limits.least_tail)
        if limits is not self.limits:  # A size that was asked for is a most, not a least.
            wanted = most * 9 // 10
        elif recent := self.settings.keep_recent_tokens:
            most = max(most, int(limits.trigger * _WORTHWHILE) - past)
            wanted = min(recent, most)
        return CutOptions(cuts=self._cuts(plan), wanted=wanted - to_come, most=most - to_come)

    def _choose(self, plan: Plan, strategy: Strategy, limits: Limits, to_come: int) -> int:
        options = self._options(plan, strategy, limits, to_come)
        if len(options.cuts) < 2:
            return plan.past.cut
        try:
            cut = strategy.choose_cut(options)
            if cut not in options.cuts:
                raise LookupError
        except Exception as error:
            self._failures.append(
                f"The strategy {strategy.name!r} gave none of the cuts on offer "
                f"({type(error).__name__}), so the default chose."
            )
            cut = Strategy().choose_cut(options)
        return plan.past.cut if cut == options.cuts[0] else cut.position

    def _cut_at(self, position: int, plan: Plan, strategy: Strategy, limits: Limits) -> Plan:
        past = past_at(
            position,
            self.log,
            plan.past,
            limits,
            summarize=strategy.summarizes,
            find=self._find,
            importance=self._scores,
        )
        turn, request = plan.turn, self.log.newest("user")
        return replace(plan, past=past).but(
            shortened={
                at: n for at, n in turn.shortened.items() if at >= position or at == request
            },
            recalls={at: items for at, items in turn.recalls.items() if at == request},
            thinking_gone=tuple(
                span for span in turn.thinking_gone if span[1] > position or turn.binds_thinking
            ),
            past_limit=None,
            next_cut=None,
        )

    def _scores(self, candidates: Sequence[Candidate]) -> Sequence[float]:
        if (own := self.settings.importance) is not None:
            try:
                return scores_of(candidates, own)
            except Exception as error:
                self._failures.append(
                    f"The importance function failed ({type(error).__name__}), so the default "
                    "scored."
                )
        return self._importance(candidates)

    def _reported(
        self, old: Plan, new: Plan, strategy: Strategy, demand: Demand | None, before: int
    ) -> Plan:
        is_cut = new.past.cut != old.past.cut
        report = CompactionReport(
            strategy=strategy.name if is_cut else "mask",
            reason=demand.reason if demand else "threshold",
            start=old.past.cut if is_cut else max(old.past.cut, old.turn.masked),
            stop=new.past.cut if is_cut else new.turn.masked,
            tokens_before=before,
            tokens_after=self.view(new).unrecalled,
            model=(new.past.author or "extractive") if is_cut and strategy.summarizes else None,
        )
        if is_cut and new.past.author and (used := self._find(new.past.cut, self.frame.limit)):
            report = replace(report, retention=used.retention, seconds=used.seconds)
        # An emergency's cut is undone as soon as the emergency ends.
        budget = 1 if report.reason == "emergency" else new.turn.budget
        return replace(new, past=replace(new.past, report=report, budget=budget)).but(
            compacted=True, next_cut=None
        )
