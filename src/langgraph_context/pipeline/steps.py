"""The pipeline: load the session, guard, compress, retrieve, compile."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_context.compress.settings import CompactionSettings
from langgraph_context.errors import BudgetError, ContextError
from langgraph_context.events import Event, Events
from langgraph_context.gpu.guard import Guard
from langgraph_context.logs import Logger
from langgraph_context.models.clients import provider_count
from langgraph_context.models.counting import CountingSettings, counter_for
from langgraph_context.models.usage import reported_input_tokens
from langgraph_context.pipeline.call import Agent, Call
from langgraph_context.pipeline.compaction import Compactor
from langgraph_context.pipeline.conversations import Conversations
from langgraph_context.pipeline.output import working_context
from langgraph_context.pipeline.retrieval import retrieve
from langgraph_context.pipeline.sizing import LEAST_ROOM, Lessons, Size, calibrated
from langgraph_context.pipeline.tiers import Tiers
from langgraph_context.scope import Scope
from langgraph_context.sessions.code import contains_code
from langgraph_context.working.convert import as_items
from langgraph_context.working.messages import text_of
from langgraph_context.working.plan import Plan
from langgraph_context.working.prefix import closed, without_stale_thinking
from langgraph_context.working.receipt import WorkingContext

log = Logger(__name__)

#: Is shown each prompt that is compiled for a model.
Observer = Callable[[Call, WorkingContext], None]

_MAX_RECOUNTS = 3


class Pipeline:
    """Each step is blocking, and replaces `call.plan`."""

    def __init__(
        self,
        *,
        size: Size,
        settings: CompactionSettings,
        counting: CountingSettings | None,
        compactor: Compactor,
        tiers: Tiers,
        guard: Guard,
        events: Events,
    ) -> None:
        self.size, self.settings, self.counting = size, settings, counting
        self.compactor, self.tiers, self.gpu, self.events = compactor, tiers, guard, events
        self.conversations = Conversations()
        self.observers: list[Observer] = []
        #: The windows that providers have stated in refusals, so that other threads are spared one.
        self.stated_windows = Lessons()

    def open(
        self, scope: Scope, agent: Agent, messages: object, plan: Plan | None = None, **known: Any
    ) -> Call:
        """Begin a call, with no I/O. This process may remember a later plan than the one given."""
        counter = counter_for(agent.model, self.counting)
        conversation, opening = self.conversations.read(scope, as_items(messages), counter)
        plans = filter(None, [plan, self.conversations.last_plan(scope, opening, agent.key)])
        plan = max(plans, key=lambda each: each.reach(conversation), default=Plan())
        plan = plan.checked_against(conversation)
        call = Call(
            scope=scope,
            agent=agent,
            log=conversation,
            plan=plan,
            settings=self.settings,
            opening=opening,
            **known,
        )
        if not plan.turn.window:
            call.plan = self.size.applied(plan, agent.model, cap=call.cap)
        return call

    def prepare(self, call: Call) -> WorkingContext:
        self.load_session(call)
        return self.replan(call)

    def replan(self, call: Call) -> WorkingContext:
        self.guard(call)
        self.compress(call)
        self.retrieve(call)
        return self.compile(call)

    def load_session(self, call: Call) -> None:
        """Start a new receipt, and learn from the replies since the last prompt."""
        call.plan = call.plan.but(notes=(), degraded=(), compacted=False)
        turn = call.plan.turn
        if turn.model != (call.agent.model.litellm_name or None):
            return  # Those replies were another model's.
        if turn.sent and not turn.answered:
            reply = next((e for e in call.log[turn.length :] if e.role == "assistant"), None)
            if reply:
                self.take_note(call, reply.message, unsaved=())
        call.plan = calibrated(call.log, call.plan, call.frame.fixed)
        if (turn.learned_limit or turn.learned_window) and call.planner.limits.room < LEAST_ROOM:
            # An old refusal must not end the thread, as the provider may take more by now.
            call.plan = call.plan.but(learned_limit=None, learned_window=None)

    def guard(self, call: Call) -> None:
        """Decide how large the window may be."""
        agent = call.agent
        asked = agent.window or self.size.asked
        verdict = self.gpu.assess(agent.model, call.scope, window=asked, resizable=agent.resizable)
        # An emergency takes the least view, which is shortened only as far as memory requires.
        window = verdict.fitted_window if verdict.level == "emergency" else verdict.window
        if window is None and agent.window:
            window = min(agent.window, agent.model.window or agent.window)
        plan = self.size.applied(call.plan, agent.model, window=window, cap=call.cap)
        if (
            stated := self.stated_windows.get(call.scope, agent.model)
        ) and stated < plan.turn.window:
            plan = plan.but(learned_window=stated)
            plan = self.size.applied(plan, agent.model, window=window, cap=call.cap)
        plan = plan.but(
            pressure=verdict.level,
            pressed=verdict.entered and verdict.level != "normal",
            full_window=verdict.full_window if (verdict.full_window or 0) > (window or 0) else None,
        )
        call.plan = plan.noting(*verdict.notes).degrading(*verdict.degraded)
        if verdict.notice:
            call.plan = call.plan.degrading(verdict.notice)
        if verdict.entered and verdict.level == "emergency":
            self.tiers.snapshot(call, "emergency")

    def compress(self, call: Call) -> None:
        plan = call.plan
        try:
            self.compactor.compress(call)
        except BudgetError:
            if not plan.turn.full_window:
                raise
            # Pressure may shrink a view, but only a lack of memory may stop a turn.
            window = plan.turn.full_window
            plan = self.size.applied(plan, call.agent.model, window=window, cap=call.cap)
            call.plan = plan.but(full_window=None, pressed=True)
            self.compactor.compress(call)

    def retrieve(self, call: Call) -> None:
        retrieve(call, self.tiers)

    def compile(self, call: Call) -> WorkingContext:
        """Render the prompt, check it against any exact count, and write its receipt."""
        try:
            work = self._counted_exactly(call, self.render(call))
        except BudgetError:
            raise
        except ContextError as error:
            call.plan = call.plan.degrading(str(error))
            work = self.render(call)

        plan = call.plan.before(len(call.log) - 1, call.log) if call.ends_on_task else call.plan
        self.conversations.remember(call.scope, call.opening, call.agent, plan)
        if causes := work.receipt.degraded:
            message, data = " ".join(causes), {"causes": list(causes)}
            self.events.emit(Event(kind="degraded", message=message, scope=call.scope, data=data))
        for observer in self.observers:
            try:
                observer(call, work)
            except Exception as error:
                log.warning("observer_failed", error=type(error).__name__)
        return work

    def render(self, call: Call) -> WorkingContext:
        """Make the prompt, with no I/O. If the plan is out of date, it is fitted again first."""
        conversation, planner = call.log, call.planner
        plan = call.plan
        if planner.view(plan).total > planner.frame.limit:
            plan = planner.fit(plan)
        plan = without_stale_thinking(conversation, plan, planner.frame)
        view = planner.view(plan)
        call.plan = closed(conversation, plan, planner.frame, view)
        return working_context(
            conversation, call.plan, planner.frame, view, markers=call.agent.markers
        )

    def take_note(self, call: Call, reply: BaseMessage, *, unsaved: Sequence[BaseMessage]) -> None:
        """Act on a reply: see whether the server cut the prompt, and keep any code safe."""
        call.plan = call.plan.but(answered=True)
        sent, reported = call.plan.turn.sent, reported_input_tokens(reply)
        if reported and self.gpu.observe(
            call.agent.model, call.scope, sent=sent, reported=reported
        ):
            call.plan = call.plan.degrading(
                f"The server read only {reported:,} of about {sent:,} tokens. Its window is "
                "smaller than it said, and later prompts will keep to that."
            )
        if call.saved_as and self.tiers.has_database and contains_code(text_of(reply)):
            self.tiers.snapshot(call, "code", unsaved)

    def _counted_exactly(self, call: Call, work: WorkingContext) -> WorkingContext:
        """Correct our count by the server's or the provider's, and shrink if that is too high."""
        agent = call.agent
        count = provider_count if self.counting and self.counting.ask_provider else self.gpu.count
        for _ in range(_MAX_RECOUNTS):
            if (exact := count(agent.model, work.messages, agent.tools)) is None:
                break
            turn = call.plan.turn
            self.gpu.note_count(agent.model, sent=turn.sent, counted=exact)
            call.plan = call.plan.but(calibration=turn.calibration.observed(turn.sent, exact))
            if exact > turn.budget and call.plan.turn.limit >= turn.sent:
                call.plan = call.plan.but(learned_limit=turn.sent * turn.budget // exact - 1)
            if call.plan.turn != turn:
                work = self.render(call)
            if exact <= turn.budget:
                break
        return work
