"""The pipeline as nodes for any `StateGraph`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langgraph.errors import ParentCommand
from langgraph.types import Command

from langgraph_context.concurrency import async_twin, run_blocking
from langgraph_context.errors import ConfigurationError
from langgraph_context.graph.commands import answer_in_run, is_answered
from langgraph_context.graph.runs import (
    Run,
    current_config,
    field_of,
    parts_of,
    schemas_of,
    update_for,
)
from langgraph_context.graph.state import PLAN_KEY, plan_in
from langgraph_context.models.clients import chat_model
from langgraph_context.models.profile import profile_of
from langgraph_context.pipeline.call import Agent, Call
from langgraph_context.pipeline.generation import Generation
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.working.breakpoints import count_markers
from langgraph_context.working.frame import as_system, as_tools
from langgraph_context.working.log import digest_of
from langgraph_context.working.receipt import WorkingContext

Update = dict[str, Any]

_NO_PLAN = (
    f"This node's state has no {PLAN_KEY!r}, so there is no plan to render. Check that the graph's "
    f"state extends ContextState (or has the field `{PLAN_KEY}: ContextPlan`); that this node's "
    "state parameter is annotated with that state, not with MessagesState; that a Send passes "
    f"{PLAN_KEY!r} on; and that nodes.prepare runs before this node."
)


class Node(Runnable[Any, Update]):
    """A step that a graph runs, sync or async, and that a node of your own can call."""

    def __init__(self, name: str, step: Callable[[Any, RunnableConfig | None], Update]) -> None:
        self.name = name
        self._step = step

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Update:
        return self._step(input, config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Update:
        return await run_blocking(self._step, input, config)

    def __call__(self, state: Any, config: RunnableConfig | None = None) -> Update:
        return self.invoke(state, config)


class Nodes:
    """One agent's nodes. Add `prepare`, or its five steps in order, before the model's node."""

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        system_prompt: object,
        tools: Iterable[Any] | None,
        model: object,
        messages_key: str,
        name: str | None,
        require_tenant: bool,
        commands: bool,
    ) -> None:
        self._pipeline = pipeline
        self._tools = as_tools(tools)
        self._messages_key = messages_key
        self._require_tenant = require_tenant
        self._commands = commands
        self._write_system = system_prompt if callable(system_prompt) else None
        system = None if self._write_system else as_system(system_prompt)
        self._agent = Agent(
            key="",
            model=pipeline.size.model_for(profile_of(model)),
            system=system,
            tools=schemas_of(self._tools),
        )
        prompt = system.content if system else getattr(system_prompt, "__qualname__", None)
        self._name = name or digest_of(prompt, self._agent.tools, self._agent.model.name)[:8]

        self.load_session = self._node("load_session", pipeline.load_session, first=True)
        self.guard = self._node("guard", pipeline.guard)
        self.compress = self._node("compress", pipeline.compress)
        self.retrieve_memory = self._node("retrieve_memory", pipeline.retrieve)
        self.compile = self._node("compile", pipeline.compile)
        self.prepare = self._node("prepare", pipeline.prepare, first=True)

    def prompt(self, state: Any) -> list[BaseMessage]:
        """Return the messages to send. This renders the plan, and does no I/O."""
        return self.working_context(state).messages

    def working_context(self, state: Any) -> WorkingContext:
        """Return the prompt with its receipt."""
        return self._rendered(state).work

    def generation(self, state: Any) -> "Reserved":
        """Give the prompt to a `with` or `async with` block that holds the guard's reservation."""
        return Reserved(self._pipeline, self._rendered(state))

    def can_generate(self, state: Any) -> bool:
        """Say whether memory allows this call now, so that an edge can route to another model."""
        if is_answered(self._messages(state)):
            return True
        generation = self._rendered(state)
        return self._pipeline.gpu.can_generate(generation.tokens, generation.call.agent.model)

    acan_generate = async_twin(can_generate)

    def call(self, model: Any) -> Runnable[Any, Update]:
        """Return a node that calls a model, and calls again with less if it reports an overflow.

        A LiteLLM name or a chat model without tools gets this agent's tools bound.
        """
        model = chat_model(model)
        bound = getattr(model, "kwargs", {}).get("tools")
        agent = replace(
            self._agent,
            model=self._pipeline.size.model_for(profile_of(model)),
            tools=self._agent.tools or schemas_of(bound),
            markers=count_markers([*(bound or ()), getattr(model, "kwargs", None)]),
            resizable=True,
        )
        if not self._agent.resizable:
            self._agent = agent  # The steps plan for the first model, and a fallback plans anew.
        return _ModelNode(self, agent, _with_tools(model, self._tools))

    def _node(self, name: str, step: Callable[[Call], object], *, first: bool = False) -> Node:
        def run_step(state: Any, config: RunnableConfig | None) -> Update:
            run = Run.current(require_tenant=self._require_tenant, config=config)
            if first and self._commands:
                key, agent = self._messages_key, self._agent_for(run, state, self._agent)
                update = answer_in_run(self._pipeline, run, state, key=key, agent=agent)
                if update is not None:
                    return update
            if is_answered(self._messages(state)):
                return {}
            call = self._open(run, state, self._agent)
            step(call)
            return update_for(state, call)

        return Node(name, run_step)

    def _rendered(self, state: Any) -> Generation:
        pipeline, call = self._pipeline, self._planned(state)
        before = call.plan
        work = pipeline.render(call)
        if call.plan.past is not before.past or call.plan.turn.shortened != before.turn.shortened:
            # The plan was out of date. This node cannot store the new one, so the process does.
            pipeline.conversations.remember(call.scope, call.opening, call.agent, call.plan)
        return Generation(pipeline, call, work)

    def _planned(self, state: Any, agent: Agent | None = None) -> Call:
        """Open the call that the steps have prepared."""
        config = current_config()
        run = Run.current(require_tenant=self._require_tenant and config is not None)
        if config and is_answered(self._messages(state)):
            # Ends the node as if it had returned, so that a command never reaches the model.
            raise ParentCommand(Command(graph=config["configurable"]["checkpoint_ns"]))
        if not (parts := parts_of(state)):
            raise ConfigurationError(_NO_PLAN)
        call = self._open(run, state, agent or self._agent)
        outer = plan_in(parts, call.agent.key.partition("@")[0])
        if not call.plan.is_for(call.log) and outer and outer.is_for(call.log):
            call.plan = outer  # The steps ran in the graph around this one.
        return call

    def _open(self, run: Run, state: Any, agent: Agent) -> Call:
        agent = self._agent_for(run, state, agent)
        return run.open(self._pipeline, agent, state, self._messages(state), self._messages_key)

    def _agent_for(self, run: Run, state: Any, agent: Agent) -> Agent:
        system = as_system(self._write_system(state)) if self._write_system else agent.system
        return replace(agent, key=run.key(self._name, self._messages_key), system=system)

    def _messages(self, state: Any) -> Any:
        if (messages := field_of(state, self._messages_key)) is None:
            raise ConfigurationError(
                f"This node's state has no {self._messages_key!r}. If the conversation is under "
                "another key, say which: ctx.nodes(messages_key=...)."
            )
        return messages


class Reserved:
    """A prompt, and the memory that is reserved for it while the block runs."""

    def __init__(self, pipeline: Pipeline, generation: Generation) -> None:
        call = generation.call
        self._guard = pipeline.gpu
        self._request = (call.agent.model, call.scope, generation.tokens)
        self._prompt = generation.work.messages

    def __enter__(self) -> list[BaseMessage]:
        self._reservation = self._guard.reserve(*self._request)
        return self._prompt

    def __exit__(self, *_: object) -> None:
        self._reservation.release()

    async def __aenter__(self) -> list[BaseMessage]:
        self._reservation = await self._guard.areserve(*self._request)
        return self._prompt

    async def __aexit__(self, *_: object) -> None:
        self._reservation.release()


class _ModelNode(Runnable[Any, Update]):
    name = "model"

    def __init__(self, nodes: Nodes, agent: Agent, model: Runnable[Any, Any]) -> None:
        self._nodes, self._agent, self._model = nodes, agent, model

    def invoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Update:
        if (generation := self._begin(input)) is None:
            return {}
        reply = generation.run(lambda prompt: generation.configured(self._model).invoke(prompt))
        return self._end(input, generation, reply)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **_: Any) -> Update:
        if (generation := await run_blocking(self._begin, input)) is None:
            return {}
        reply = await generation.arun(
            lambda prompt: generation.configured(self._model).ainvoke(prompt)
        )
        return await run_blocking(self._end, input, generation, reply)

    def _begin(self, state: Any) -> Generation | None:
        nodes, pipeline = self._nodes, self._nodes._pipeline
        if is_answered(nodes._messages(state)):
            return None
        call = nodes._planned(state, self._agent)
        # A loop from the tools straight back to this node passes no step, so they are run here.
        is_prepared = call.plan.is_for(call.log) and self._agent is nodes._agent
        work = pipeline.render(call) if is_prepared else pipeline.prepare(call)
        return Generation(pipeline, call, work)

    def _end(self, state: Any, generation: Generation, reply: BaseMessage) -> Update:
        if not isinstance(reply, BaseMessage):
            raise ConfigurationError(
                f"The model returned a {type(reply).__name__}, and nodes.call() stores messages. "
                "For structured output, write a node of your own around nodes.prompt(state)."
            )
        generation.finish([reply])
        return {self._nodes._messages_key: [reply], **update_for(state, generation.call)}


def _with_tools(model: Any, tools: list[Any]) -> Any:
    """Bind the tools to each chat model that has none, inside any settings, retry or fallback."""
    if not tools:
        return model
    if isinstance(model, RunnableWithFallbacks):
        first, *others = (_with_tools(each, tools) for each in model.runnables)
        return model.model_copy(update={"runnable": first, "fallbacks": others})
    if isinstance(model, RunnableBindingBase) and "tools" not in model.kwargs:
        return model.model_copy(update={"bound": _with_tools(model.bound, tools)})
    can_bind = isinstance(model, BaseChatModel) and (
        type(model).bind_tools is not BaseChatModel.bind_tools
    )
    return model.bind_tools(tools) if can_bind else model
