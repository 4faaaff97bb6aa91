"""Getting a model's summary: which model, which request, and where the work runs."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from langgraph_context.compress.asking import Deadline, ask, child_config
from langgraph_context.compress.jobs import SummaryJobs
from langgraph_context.compress.recap import Summary
from langgraph_context.compress.settings import CompactionSettings
from langgraph_context.compress.store import SummaryStore, conversation_of
from langgraph_context.compress.summarizer import Summarizer
from langgraph_context.concurrency import calling_loop
from langgraph_context.errors import ConfigurationError
from langgraph_context.gpu.guard import Guard
from langgraph_context.models.clients import chat_model
from langgraph_context.models.counting import CountingSettings, counter_for
from langgraph_context.models.profile import ModelProfile, profile_of
from langgraph_context.pipeline.call import Call
from langgraph_context.pipeline.output import working_context
from langgraph_context.pipeline.sizing import Lessons
from langgraph_context.scope import Scope
from langgraph_context.working.log import Log

#: As `summarizer`, this asks for no model at all.
EXTRACTIVE = "extractive"

# A long backlog is stored in stages of this many windows, so that a timeout loses only one.
_STAGE_WINDOWS = 4
# Reading from the cache costs a tenth, so a prefix this many times the news is still a saving.
_MOST_PREFIX = 5
_LEAST_REPLY = 256
_UNBOUNDED = 10**9

Storing = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Order:
    """A summary that is wanted. It holds ids and sizes, and so can travel on a queue."""

    scope: Scope
    cut: int
    digest: str
    #: The summary's aim and its most, and the agent's window, in tokens.
    limit: int
    ceiling: int
    window: int
    fast: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class _Setting:
    """What the run that wants a summary can add to its order."""

    agent: ModelProfile
    base: Summary = field(default_factory=Summary)
    #: The agent's prompt up to the cut, and its tools, which the provider has cached.
    cached_prompt: list[BaseMessage] | None = None
    tools: tuple[dict[str, Any], ...] = ()
    config: RunnableConfig | None = None
    loop: asyncio.AbstractEventLoop | None = None
    #: Is entered to store each result, and raises if that is no longer wanted.
    storing: Storing = nullcontext


class Summaries:
    def __init__(
        self,
        summarizer: object,
        settings: CompactionSettings,
        *,
        model: ModelProfile,
        counting: CountingSettings | None,
        store: SummaryStore,
        jobs: SummaryJobs,
        guard: Guard,
    ) -> None:
        self.store, self.jobs = store, jobs
        #: Sends an order elsewhere, and returns False if this process should do it after all.
        self.dispatch: Callable[[Order, Log], bool] | None = None
        self._settings = settings
        self._counting = counting
        self._guard = guard
        self._model = model
        self._is_extractive = summarizer == EXTRACTIVE
        self._main = None if self._is_extractive or summarizer is None else _writer(summarizer)
        self._fast = _writer(settings.fast_summarizer) if settings.fast_summarizer else None
        self._learned_windows = Lessons()

    def writer_for(self, agent: ModelProfile | None, *, fast: bool = False) -> ModelProfile | None:
        """Return the model that summarises for an agent, or None if summaries are extractive."""
        if fast and self._fast:
            return self._fast
        if self._main or self._is_extractive:
            return self._main
        return agent if agent and (agent.chat_model is not None or agent.name) else self._fast

    @property
    def standing_writer(self) -> ModelProfile | None:
        """The model that summarises outside a run, as on a worker."""
        return self.writer_for(self._model)

    def request(self, call: Call, order: Order, *, wait: bool = False) -> None:
        """Have a summary written, unless one is under way. `wait` is bounded by the timeout."""
        conversation = conversation_of(call.scope, call.log)
        # A worker has the manager's models, and not an agent's own client with its keys.
        is_portable = _is_same(self.writer_for(call.agent.model), self.standing_writer)
        dispatch = self.dispatch if is_portable and call.saved_as and not wait else None
        if wait:
            self.jobs.wait(call.scope, conversation)
        log, plan, frame, agent = call.log, call.plan, call.frame, call.agent
        setting = _Setting(
            agent=agent.model,
            base=Summary.of(plan.past) if plan.past.author else Summary(),
            cached_prompt=_cached_prompt(call, order.cut),
            tools=agent.tools,
            config=call.config,
            loop=calling_loop.get(),
        )
        if setting.cached_prompt and frame.fixed > _MOST_PREFIX * (
            log.tokens_before(order.cut) - log.tokens_before(plan.past.cut)
        ):
            setting = replace(setting, cached_prompt=None)

        def work(deadline: Deadline, failures: int) -> None:
            if dispatch and dispatch(order, log):
                return
            self._write(replace(order, fast=order.fast or failures > 0), log, setting, deadline)

        self.jobs.start(call.scope, conversation, order.digest, work)
        if wait:
            self.jobs.wait(call.scope, conversation)

    def write(self, order: Order, messages: object, storing: Storing = nullcontext) -> bool:
        """Write a summary now, as a worker does. False: the thread has changed since the order."""
        log = Log.of(messages, counter_for(self._model, self._counting))
        if not log.begins_with(order.cut, order.digest):
            return False
        setting = _Setting(agent=self._model, storing=storing)
        self._write(order, log, setting, Deadline(self._settings.timeout))
        return True

    def _write(self, order: Order, log: Log, setting: _Setting, deadline: Deadline) -> None:
        started, scope = time.monotonic(), order.scope
        if (writer := self.writer_for(setting.agent, fast=order.fast)) is None:
            raise ConfigurationError("No model can summarise. Give summarizer= or model=.")
        stored = self.store.deepest(scope, log, order.cut, _UNBOUNDED)
        base = stored if stored and stored.cut > setting.base.cut else setting.base
        if base.cut == order.cut and log.counter.text(base.text) <= order.ceiling:
            return
        is_own = _is_same(writer, setting.agent)
        cached = setting.cached_prompt if is_own and base is setting.base else None
        summarizer = self._summarizer(writer, order, log, setting, deadline, is_own=is_own)
        window = summarizer.window
        try:
            for stop in _stages(log, base.cut, order.cut, summarizer.window * _STAGE_WINDOWS):
                written = summarizer.summarize(
                    log[base.cut : stop],
                    base.text,
                    limit=min(order.limit, writer.reply_tokens or order.limit),
                    ceiling=order.ceiling,
                    cached_prompt=cached if stop == order.cut else None,
                )
                deadline.check()
                base = Summary(
                    cut=stop,
                    digest=log.digest(stop),
                    text=written.text,
                    author=name_of(writer),
                    retention=round(written.retention, 3),
                    seconds=round(time.monotonic() - started, 3),
                )
                with setting.storing():
                    self.store.add(scope, log, base)
                self.jobs.forgive(scope, order.digest)
                cached = None
        finally:
            if summarizer.window < window:
                self._learned_windows.add(scope, writer, summarizer.window)

    def _summarizer(
        self,
        writer: ModelProfile,
        order: Order,
        log: Log,
        setting: _Setting,
        deadline: Deadline,
        *,
        is_own: bool,
    ) -> Summarizer:
        # The agent's window, where it is the same model: another would make Ollama reload it.
        asked = order.window if is_own else self._settings.summarizer_window
        served = self._guard.assess(writer, window=asked, resizable=True).window
        window = served or self._settings.summarizer_window or writer.window or order.window
        client = writer.chat_model or chat_model(
            writer.litellm_name, request_timeout=deadline.seconds
        )
        client = self._guard.configure(writer, client, window)
        if served:
            client = _with_reply_limit(client, min(max(order.ceiling, _LEAST_REPLY), window // 4))

        def send(request: list[BaseMessage]) -> Any:
            model = client
            if len(request) > 1 and setting.tools:
                # The cached prefix begins with the tools.
                model = _with_tools(client, setting.tools)
            config = child_config(setting.config)
            reply = ask(model, request, config=config, deadline=deadline, loop=setting.loop)
            return AIMessage(reply) if isinstance(reply, str) else reply

        window = min(window, self._learned_windows.get(order.scope, writer) or window)
        return Summarizer(
            send, window=window, counter=log.counter, prompt=self._settings.summary_prompt
        )


def name_of(writer: ModelProfile | None) -> str:
    return EXTRACTIVE if writer is None else writer.litellm_name or type(writer.chat_model).__name__


def _writer(model: object) -> ModelProfile:
    """Keep a summariser as it was given, with its own bindings, retries and fallbacks."""
    profile = profile_of(model)
    return profile if isinstance(model, str) else replace(profile, chat_model=model)


def _is_same(one: ModelProfile | None, other: ModelProfile | None) -> bool:
    return bool(one and other and one.chat_model is other.chat_model and one.name == other.name)


def _with_reply_limit(client: Any, tokens: int) -> Any:
    """A small local model may never stop by itself, and would keep its server from the agent."""
    fields = getattr(client, "__dict__", {})
    unset = [name for name in ("max_tokens", "num_predict") if fields.get(name, 0) is None]
    return client.model_copy(update={unset[0]: tokens}) if unset else client


def _with_tools(client: Any, tools: tuple[dict[str, Any], ...]) -> Any:
    try:
        return client.bind_tools(list(tools))
    except (NotImplementedError, AttributeError):
        return client


def _stages(log: Log, start: int, stop: int, tokens: int) -> Iterator[int]:
    """Yield where each stage ends, never between a call and its results."""
    for position in range(start + 1, stop):
        is_full = log.tokens_before(position) - log.tokens_before(start) >= tokens
        if is_full and log[position].role != "tool":
            yield (start := position)
    yield stop


def _cached_prompt(call: Call, cut: int) -> list[BaseMessage] | None:
    """Return the agent's prompt up to `cut`, if that shows all that a summary must cover."""
    plan = call.plan
    if cut <= plan.past.cut or (plan.past.cut and not plan.past.author) or call.agent.fixed:
        return None
    view = call.planner.view(plan)
    before = [piece for piece in view.pieces if piece.round is not None and piece.round < cut]
    recalls = [item for at, items in plan.turn.recalls.items() if at < cut for item in items]
    if (
        not before
        or any(piece.form in ("masked", "shortened") for piece in before)
        # A memory that got into a summary would outlive its deletion.
        or any(item.position is None for item in recalls)
    ):
        return None
    ends = (n for n, message in enumerate(view.messages, 1) if message is before[-1].message)
    if (length := next(ends, None)) is None:
        return None
    view = replace(view, messages=view.messages[:length])
    return working_context(call.log, plan, call.frame, view, markers=call.agent.markers).messages
