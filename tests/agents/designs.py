"""Agents as other people write them, each with the library added and nothing else changed."""

from uuid import uuid4

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelFallbackMiddleware
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from pydantic import BaseModel

from langgraph_context import ContextState
from tests.support.chats import prose
from tests.support.checker import prompt_size, violations
from tests.support.models import FakeModel, calling


class Provider:
    """Hands out models that call one tool and then answer, and keeps every request."""

    def __init__(self, window=None):
        self.requests = []
        self._profile = {"max_input_tokens": window} if window else None

    def model(self, name, call=None, then=None):
        """`call` and `then` are a tool's name and arguments. With no `then`, it ends in words."""

        def reply(prompt):
            self.requests.append(
                (name, prompt, list(map(convert_to_openai_tool, made.bound_tools)))
            )
            step = call if prompt[-1].type == "human" else then
            if callable(step):
                step = step(prompt)
            return calling((*step, uuid4().hex)) if step else "Done."

        made = FakeModel(reply=reply, profile=self._profile)
        return made

    def prompts(self, name="main"):
        return [prompt for sender, prompt, _ in self.requests if sender == name]

    def faults(self, budget):
        """List what a provider with this much room would refuse."""
        sizes = (prompt_size(prompt, tools) for _, prompt, tools in self.requests)
        return [
            *(fault for _, prompt, _ in self.requests for fault in violations(prompt)),
            *(f"{size} tokens" for size in sizes if size > budget),
        ]


@tool
def look_up(topic: str) -> str:
    """Look a topic up."""
    return prose(150)


class Answer(BaseModel):
    """The final answer."""

    text: str


LOOK_UP = ("look_up", {"topic": "rivers"})


def assistant(ctx, provider):
    """Approval of each tool call, a structured answer, and a first model that is down."""

    def down(_):
        raise ConnectionError("503")

    return create_agent(
        FakeModel(reply=down),
        [look_up],
        system_prompt="Be brief.",
        response_format=ToolStrategy(Answer),
        middleware=[
            HumanInTheLoopMiddleware({"look_up": True}),
            ModelFallbackMiddleware(provider.model("main", LOOK_UP, ("Answer", {"text": "Done."}))),
            ctx.middleware(),
        ],
        checkpointer=ctx.checkpointer,
    )


def react(ctx, provider):
    model = provider.model("main", LOOK_UP).bind_tools([look_up])
    nodes = ctx.nodes("Be brief.", [look_up])

    def call_model(state: ContextState):
        return {"messages": [model.invoke(nodes.prompt(state))]}

    builder = StateGraph(ContextState)
    builder.add_sequence([("context", nodes.prepare), ("model", call_model)])
    builder.add_node("tools", ToolNode([look_up]))
    builder.add_edge(START, "context").add_edge("tools", "context")
    builder.add_conditional_edges("model", tools_condition)
    return builder.compile(checkpointer=ctx.checkpointer)


def researcher(ctx, provider, call=LOOK_UP):
    model = provider.model(
        "researcher", call, lambda p: LOOK_UP if p[-1].name == "hand_over" else None
    )
    return create_agent(model, [look_up], name="researcher", middleware=[ctx.middleware()])


def supervisor_with_tools(ctx, provider):
    """Each sub-agent is a tool, and sees only its task."""
    child = researcher(ctx, provider)

    @tool
    def research(task: str) -> str:
        """Have the researcher do a task."""
        return child.invoke({"messages": task})["messages"][-1].text + prose(150)

    return create_agent(
        provider.model("main", ("research", {"task": "Study rivers."})),
        [research],
        middleware=[ctx.middleware()],
        checkpointer=ctx.checkpointer,
    )


def supervisor_with_handoffs(ctx, provider):
    """The agents are subgraphs that share the conversation, and a tool hands it over."""

    @tool
    def hand_over(runtime: ToolRuntime) -> Command:
        """Hand the conversation to the researcher."""
        result = ToolMessage("Handed over.", name="hand_over", tool_call_id=runtime.tool_call_id)
        update = {"messages": [*runtime.state["messages"], result]}
        return Command(graph=Command.PARENT, goto="researcher", update=update)

    model = provider.model("main", ("hand_over", {}))
    supervisor = create_agent(model, [hand_over], name="supervisor", middleware=[ctx.middleware()])
    builder = StateGraph(MessagesState).add_node(supervisor).add_node(researcher(ctx, provider))
    return builder.add_edge(START, "supervisor").compile(checkpointer=ctx.checkpointer)


def deep(ctx, provider, replaces=None, **options):
    """One model serves the agent and its general-purpose sub-agent, which has no `task` tool."""
    task = ("task", {"description": "Study rivers.", "subagent_type": "general-purpose"})
    model = provider.model("main", lambda p: LOOK_UP if p[-1].text == "Study rivers." else task)
    middleware = [ctx.middleware(replaces=replaces)]
    return create_deep_agent(
        model, [look_up], middleware=middleware, checkpointer=ctx.checkpointer, **options
    )
