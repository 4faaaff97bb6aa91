"""How large a prompt may be: from the settings, the model, and what its provider has said."""

import threading
from dataclasses import dataclass, replace

from cachetools import TTLCache

from langgraph_context.compress.limits import pinned_tokens
from langgraph_context.errors import ConfigurationError
from langgraph_context.models.failures import Overflow
from langgraph_context.models.profile import ModelProfile
from langgraph_context.models.usage import ran_server_tools, reported_input_tokens
from langgraph_context.scope import Scope
from langgraph_context.working.budget import TIERS, Budget, check_size, tier_window
from langgraph_context.working.calibration import Calibration
from langgraph_context.working.log import Log
from langgraph_context.working.plan import Plan

# After a refusal: the most that the next prompt may be of the refused one, with the provider's
# figures and without them.
_KNOWN_EXCESS = 0.9
_UNKNOWN_EXCESS = 0.7
_MARGIN = 0.97

#: No conversation can go on in fewer tokens than this.
LEAST_ROOM = 128
# A report outside these shares of the expected size may be of something other than our prompt.
_LEAST_EXPECTED, _MOST_EXPECTED = 0.9, 1.5
# Of the budget: a longer log may have been compacted before it was sent.
_MAY_BE_COMPACTED = 0.8

_LESSONS = 1024
# A server may be given a larger window, so a lesson is put to the test again after this long.
_LESSON_SECONDS = 3600


@dataclass(frozen=True, slots=True, kw_only=True)
class Size:
    """The sizes that the user set, and the model that they were set for."""

    window: int | None = None
    tier: str | None = None
    reply: int | None = None
    model: ModelProfile

    def __post_init__(self) -> None:
        check_size("window", self.window)
        check_size("reply_tokens", self.reply, least=0)
        if self.window and self.tier:
            raise ConfigurationError("Both window and tier are given. Give one of them.")
        if asked := self.asked:
            Budget.of(asked, reply=self.reply)

    @property
    def asked(self) -> int | None:
        return self.window or (tier_window(self.tier) if self.tier is not None else None)

    @property
    def is_known(self) -> bool:
        """Whether the window can be told without an agent's model."""
        return bool(self.asked or self.model.window)

    def model_for(self, own: ModelProfile) -> ModelProfile:
        """Describe the model that an agent calls, with what the settings add to its own word."""
        named = self.model
        if own.name and own.name != named.name:
            return own
        return replace(
            named if named.name else own,
            window=own.window or named.window,
            num_ctx=own.num_ctx or named.num_ctx,
            reply_tokens=own.reply_tokens or named.reply_tokens,
            dialect=own.dialect if own.name else named.dialect,
            base_url=own.base_url or named.base_url,
            chat_model=own.chat_model or named.chat_model,
        )

    def window_for(self, model: ModelProfile) -> int:
        # A window given together with its model corrects what the catalogue says of that model.
        if self.window and self.model.name and model.name == self.model.name:
            return self.window
        known = [size for size in (self.asked, model.window) if size]
        return min(known) if known else self.model.window or TIERS["reasoning"]

    def applied(
        self, plan: Plan, model: ModelProfile, *, window: int | None = None, cap: int | None = None
    ) -> Plan:
        """Set the budget. `window` is the guard's, and `cap` is the size that a user chose."""
        plan = for_model(plan, model)
        most = window or self.window_for(model)
        most = min(most, plan.turn.learned_window or most)
        window = min(most, cap or most)
        reply = self.reply if self.reply is not None else model.reply_tokens
        if reply is not None and reply >= window:
            plan = plan.noting(f"A reply of {reply:,} tokens cannot fit, so half is reserved.")
            reply = window // 2
        budget = Budget.of(window, reply=reply, max_output=model.max_output)
        return plan.but(
            window=window,
            reply=budget.reply,
            max_window=most if window < most else None,
            calibration=plan.turn.calibration.within(budget.prompt),
        )


class Lessons:
    """The windows that refusals have taught, by tenant and model."""

    def __init__(self) -> None:
        self._windows: TTLCache[object, int] = TTLCache(_LESSONS, _LESSON_SECONDS)
        self._lock = threading.Lock()

    def get(self, scope: Scope, model: ModelProfile) -> int | None:
        with self._lock:
            return self._windows.get(self._key(scope, model))

    def add(self, scope: Scope, model: ModelProfile, window: int) -> None:
        with self._lock:
            self._windows[self._key(scope, model)] = window

    def _key(self, scope: Scope, model: ModelProfile) -> object:
        return scope.tenant, model.litellm_name or id(model.chat_model), model.base_url


def for_model(plan: Plan, model: ModelProfile) -> Plan:
    """Forget what was learned of another model."""
    name = model.litellm_name or None
    if plan.turn.model == name and plan.turn.window:
        return plan
    return plan.but(
        model=name,
        calibration=Calibration(),
        learned_window=None,
        learned_limit=None,
        binds_thinking=model.dialect.binds_thinking,
    )


def calibrated(log: Log, plan: Plan, fixed: int) -> Plan:
    """Take in the usage that came with the replies since the last prompt."""
    turn = plan.turn
    replies = (at for at in range(turn.length, len(log)) if log[at].role == "assistant")
    reports = [(at, size) for at in replies if (size := reported_input_tokens(log[at].message))]
    reports = [(at, size) for at, size in reports if not ran_server_tools(log[at].message)]
    if not reports:
        return plan
    calibration = turn.calibration
    for at, reported in dict.fromkeys((reports[0], reports[-1])):
        # A reply answered either our prompt or, if it was recorded elsewhere, the whole log.
        hoisted = sum(log[system].tokens for system in log.system_positions if system < at)
        guesses = [fixed + log.tokens_before(at) - hoisted]
        if turn.sent:
            guesses.insert(0, turn.sent + log.tokens_before(at) - log.tokens_before(turn.length))
        errors = [abs(calibration.corrected(guess) - reported) for guess in guesses]
        counted = guesses[errors.index(min(errors))]
        observed = calibration.observed(counted, reported)
        share = reported / max(1, calibration.corrected(counted))
        if turn.window and share > _MOST_EXPECTED:
            # With no room there would be no next reply, and so no report to put this one right.
            limit = observed.within(turn.budget).counted_limit(turn.budget)
            if limit - fixed - pinned_tokens(log) < LEAST_ROOM:
                continue
        is_long = 0 < turn.budget * _MAY_BE_COMPACTED < calibration.corrected(counted)
        if turn.sent or not is_long or share >= _LEAST_EXPECTED:
            calibration = observed
    return plan.but(calibration=calibration.within(turn.budget) if turn.window else calibration)


def after_overflow(plan: Plan, overflow: Overflow) -> Plan:
    """Learn from a refusal, so that the next prompt is smaller even if this one seemed to fit."""
    turn = plan.turn
    window, sent = turn.learned_window, turn.sent
    share = _UNKNOWN_EXCESS
    if limit := overflow.limit:
        window = limit if limit < (turn.max_window or turn.window) else window
        room = limit - min(turn.reply, limit // 2)
        used = overflow.used or turn.calibration.corrected(sent)
        if used > room:
            share = min(_KNOWN_EXCESS, _MARGIN * room / used)
    plan = plan.but(learned_window=window, learned_limit=max(1, int(sent * share)))
    return plan.degrading("The provider refused a prompt as too long, so a smaller one was sent.")
