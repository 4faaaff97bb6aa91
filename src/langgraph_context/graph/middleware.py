"""The pipeline as middleware for `create_agent`."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware.types import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
    PrivateStateAttr,
    hook_config,
)
from langchain_core.messages import BaseMessage, SystemMessage
from langgraph.types import Command

from langgraph_context.concurrency import run_blocking
from langgraph_context.graph.commands import answer_in_run
from langgraph_context.graph.runs import Run, schemas_of, update_for
from langgraph_context.graph.state import PlanChannel
from langgraph_context.models.profile import ModelProfile, profile_of
from langgraph_context.pipeline.call import Agent
from langgraph_context.pipeline.generation import Generation
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.working.breakpoints import count_markers

Request = ModelRequest[Any]
Response = ModelResponse[Any]


class _State(AgentState[Any]):
    context_plan: NotRequired[Annotated[dict[str, Any], PlanChannel, PrivateStateAttr]]


class ContextMiddleware(AgentMiddleware[Any, Any, Any]):
    """Replaces each request's messages by a compiled prompt. List it last, to see them all."""

    state_schema = _State

    def __init__(
        self, pipeline: Pipeline, *, require_tenant: bool, name: str | None, replaces: str | None
    ) -> None:
        self._pipeline = pipeline
        self._require_tenant = require_tenant
        self._agent_name = name
        self._replaces = replaces

    @property
    def name(self) -> str:
        return self._replaces or super().name

    def wrap_model_call(
        self, request: Request, handler: Callable[[Request], Response]
    ) -> ExtendedModelResponse[Any]:
        generation = self._begin(request)
        response = generation.run(lambda prompt: handler(_sending(request, prompt, generation)))
        return _end(request, response, generation)

    async def awrap_model_call(
        self, request: Request, handler: Callable[[Request], Awaitable[Response]]
    ) -> ExtendedModelResponse[Any]:
        generation = await run_blocking(self._begin, request)
        response = await generation.arun(
            lambda prompt: handler(_sending(request, prompt, generation))
        )
        return await run_blocking(_end, request, response, generation)

    def _begin(self, request: Request) -> Generation:
        run = Run.current(require_tenant=self._require_tenant)
        extras = (getattr(tool, "extras", None) or tool for tool in request.tools)
        agent = Agent(
            key=self._key(run),
            model=self._pipeline.size.model_for(_profile_of(request)),
            system=request.system_message,
            tools=schemas_of(request.tools) + _output_schemas(request.response_format),
            markers=count_markers([*extras, request.model_settings]),
            resizable=True,
        )
        call = run.open(self._pipeline, agent, request.state, request.messages, "messages")
        return Generation(self._pipeline, call, self._pipeline.prepare(call))

    def _key(self, run: Run) -> str:
        given = (run.config or {}).get("metadata", {}).get("lc_agent_name")
        return run.key(self._agent_name or given or "agent")


class CommandMiddleware(ContextMiddleware):
    """Also answers typed commands. That takes a step of its own, so it is a class of its own."""

    @hook_config(can_jump_to=["end"])
    def before_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        run = Run.current(require_tenant=self._require_tenant)
        agent = Agent(key=self._key(run), model=self._pipeline.size.model, fixed=(0, 0))
        update = answer_in_run(self._pipeline, run, state, agent=agent)
        return None if update is None else update | {"jump_to": "end"}

    @hook_config(can_jump_to=["end"])
    async def abefore_agent(self, state: Any, runtime: Any) -> dict[str, Any] | None:
        return await run_blocking(self.before_agent, state, runtime)


def _profile_of(request: Request) -> ModelProfile:
    settings = request.model_settings
    return profile_of(request.model.bind(**settings) if settings else request.model)


def _output_schemas(response_format: Any) -> tuple[dict[str, Any], ...]:
    """A structured response's schema reaches the model too, as a tool or beside the tools."""
    if response_format is None:
        return ()
    specs = getattr(response_format, "schema_specs", None)
    if specs is None and hasattr(response_format, "schema_spec"):
        specs = [response_format.schema_spec]
    if specs is None:
        from langchain.agents.structured_output import ToolStrategy

        specs = ToolStrategy(getattr(response_format, "schema", response_format)).schema_specs
    return schemas_of(
        {"name": spec.name, "description": spec.description, "parameters": spec.json_schema}
        for spec in specs
    )


def _sending(request: Request, prompt: list[BaseMessage], generation: Generation) -> Request:
    system = prompt[0] if isinstance(prompt[0], SystemMessage) else None
    messages: list[Any] = prompt[1:] if system else prompt
    model = generation.configured(request.model)
    return request.override(model=model, system_message=system, messages=messages)


def _end(
    request: Request, response: Response, generation: Generation
) -> ExtendedModelResponse[Any]:
    generation.finish(response.result)
    update = update_for(request.state, generation.call)
    return ExtendedModelResponse(model_response=response, command=Command(update=update))
