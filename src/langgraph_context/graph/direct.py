"""The pipeline without a graph: on messages that the caller keeps, or on a stored thread."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from langgraph_context.errors import ConfigurationError
from langgraph_context.graph.runs import current_config, schemas_of
from langgraph_context.graph.state import agents_in, plan_in, size_in
from langgraph_context.graph.threads import StoredThread
from langgraph_context.models.profile import profile_of
from langgraph_context.pipeline.call import Agent
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.scope import Scope
from langgraph_context.working.breakpoints import count_markers
from langgraph_context.working.budget import Tier, tier_window
from langgraph_context.working.frame import Task, as_system, with_task
from langgraph_context.working.log import digest_of
from langgraph_context.working.receipt import WorkingContext


def compile_messages(
    pipeline: Pipeline,
    scope: Scope,
    messages: object,
    system_prompt: object,
    tools: Iterable[Any] | None,
    task: Task | None,
    model: object,
) -> WorkingContext:
    """The process remembers the plan, so that each prompt extends the last here too."""
    items, ends_on_task, query = with_task(messages, task)
    agent = _agent(pipeline, system_prompt, tools, model)
    config = current_config()
    call = pipeline.open(
        scope,
        agent,
        items,
        ends_on_task=ends_on_task,
        query=query,
        config=config,
        # Inside a run, these messages may be any of several that the thread holds.
        is_nested=config is not None,
    )
    return pipeline.prepare(call)


def compile_thread(
    pipeline: Pipeline,
    scope: Scope,
    system_prompt: object,
    tools: Iterable[Any] | None,
    task: Task | None,
    tier: Tier | None,
) -> WorkingContext:
    if scope.thread_id is None:
        raise ConfigurationError("thread_id is None. Give one, or pass messages to compile().")
    messages, parts = StoredThread(pipeline.tiers.sessions, scope, None).read()
    if scope.user_id is None and (owner := pipeline.tiers.owner(scope)):
        scope = replace(scope, user_id=owner.user_id)
    items, ends_on_task, query = with_task(messages, task)
    agent = _agent(pipeline, system_prompt, tools, None, tier)
    call = pipeline.open(scope, agent, items, ends_on_task=ends_on_task, query=query)
    call.cap = size_in(parts)
    # The thread's own plan has its summary, which need not be written again.
    stored = next((plan_in(parts, key) for key in agents_in(parts) if "@" not in key), None)
    if stored and (stored := stored.checked_against(call.log)).past.cut > call.plan.past.cut:
        call.plan = stored
    return pipeline.prepare(call)


def _agent(
    pipeline: Pipeline,
    system_prompt: object,
    tools: Iterable[Any] | None,
    model: object,
    tier: Tier | None = None,
) -> Agent:
    system, schemas = as_system(system_prompt), schemas_of(tools)
    profile = pipeline.size.model_for(profile_of(model))
    names = [schema.get("function", schema).get("name") for schema in schemas]
    return Agent(
        # Not by the system prompt, which may hold the time and so differ at each call.
        key=digest_of("compile", names, profile.name, tier)[:8],
        model=profile,
        system=system,
        tools=schemas,
        markers=count_markers(schemas),
        window=None if tier is None else tier_window(tier),
    )
