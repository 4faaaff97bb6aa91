"""The middleware and the nodes, in graphs of every shape."""

import copy
import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AnyMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Overwrite, Send
from pydantic import BaseModel

from langgraph_context import ContextManager, ContextPlan, ContextState
from langgraph_context.errors import ConfigurationError, TenantError
from tests.support.chats import (
    PLUGS,
    build,
    chat,
    extends,
    prose,
    talk,
    thread,
    turn_text,
    with_middleware,
    with_nodes,
)
from tests.support.checker import prompt_size, violations
from tests.support.models import FakeModel, calling, scripted, summariser, text_in

BACKLOG = [*chat(14), HumanMessage("Well?", id="last")]


def manager(summarizer=None, **options):
    summarizer = summarizer or summariser()
    return ContextManager(window=2_000, summarizer=summarizer, background=False, **options)


def in_sequence(schema, *steps, checkpointer=None):
    named = [(f"step{number}", step) for number, step in enumerate(steps)]
    builder = StateGraph(schema).add_sequence(named).add_edge(START, "step0")
    return builder.compile(checkpointer=checkpointer)


async def drive(graph, how, request):
    if how == "invoke":
        graph.invoke(request, thread())
    elif how == "stream":
        list(graph.stream(request, thread()))
    elif how == "ainvoke":
        await graph.ainvoke(request, thread())
    else:
        [chunk async for chunk in graph.astream(request, thread())]


@pytest.mark.parametrize("how", ["invoke", "ainvoke", "stream", "astream"])
async def test_every_plug_sends_the_same_prompts_and_keeps_the_whole_log(how):
    sent = []
    for plug in PLUGS:
        model = FakeModel()
        graph = build(plug, manager(), model, InMemorySaver())
        await drive(graph, how, {"messages": [*chat(7), HumanMessage("Well?")]})
        for number in range(6):
            await drive(graph, how, {"messages": [("user", turn_text(number))]})
        assert len(graph.get_state(thread()).values["messages"]) == 28
        sent.append([[(m.type, m.text) for m in prompt] for prompt in model.prompts])
    assert all(prompts == sent[0] for prompts in sent)
    assert max(map(prompt_size, model.prompts)) <= 1_800
    assert "SUMMARY-TEXT" in text_in(model.prompts[-1])


@pytest.mark.parametrize("plug", PLUGS)
def test_with_no_checkpointer_the_plan_still_holds_from_call_to_call(plug):
    model, summarizer = FakeModel(), summariser()
    graph = build(plug, manager(summarizer), model)
    messages = graph.invoke({"messages": BACKLOG})["messages"]
    graph.invoke({"messages": [*messages, HumanMessage("And?")]})
    assert extends(model.prompts[1], model.prompts[0])
    assert len(summarizer.prompts) == 1


class PydanticState(BaseModel):
    history: Annotated[list[AnyMessage], add_messages]
    context_plan: ContextPlan = {}


@dataclass
class DataclassState:
    history: Annotated[list[AnyMessage], add_messages]
    context_plan: ContextPlan = field(default_factory=dict)


class DictState(TypedDict):
    history: Annotated[list[AnyMessage], add_messages]
    context_plan: ContextPlan


@pytest.mark.parametrize("schema", [PydanticState, DataclassState, DictState])
def test_any_kind_of_state_works_with_its_own_messages_key(schema):
    ctx, model = manager(), FakeModel()
    nodes = ctx.nodes(messages_key="history")
    graph = in_sequence(schema, nodes.prepare, nodes.call(model), checkpointer=InMemorySaver())
    graph.invoke({"history": BACKLOG}, thread())
    assert len(graph.invoke({"history": [HumanMessage("And?")]}, thread())["history"]) == 32
    assert extends(model.prompts[1], model.prompts[0])
    assert ctx.session(graph, "t1", messages_key="history").summary() == "SUMMARY-TEXT"


def test_a_wrong_messages_key_is_named():
    with pytest.raises(ConfigurationError, match="messages_key"):
        in_sequence(DictState, manager().nodes().prepare).invoke({"history": ["hi"]})


@pytest.mark.parametrize("trap", ["annotation", "send", "schema", "no prepare"])
def test_a_node_that_cannot_see_the_plan_is_told_the_fix(trap):
    nodes = manager().nodes()

    def annotated(state: MessagesState):
        nodes.prompt(state)

    def plain(state):
        nodes.prompt(state)

    builder = StateGraph(MessagesState if trap == "schema" else ContextState)
    builder.add_node("context", (lambda _: None) if trap == "no prepare" else nodes.prepare)
    builder.add_node("model", annotated if trap == "annotation" else plain)
    builder.add_edge(START, "context")
    builder.add_conditional_edges(
        "context",
        lambda s: Send("model", {"messages": s["messages"]}) if trap == "send" else "model",
    )
    with pytest.raises(ConfigurationError, match=r"extends ContextState.*MessagesState.*Send"):
        builder.compile().invoke({"messages": BACKLOG})


@pytest.mark.parametrize("plug", ["middleware", "own"])
@pytest.mark.parametrize("wrap", [dict, Overwrite], ids=["plain", "overwrite"])
def test_a_plan_that_a_client_sends_is_ignored(plug, wrap):
    model = FakeModel()
    graph = build(plug, manager(), model, InMemorySaver())
    graph.invoke({"messages": BACKLOG}, thread())
    forged = copy.deepcopy(graph.get_state(thread()).values["context_plan"])
    for part in forged.values():
        part.update(summary="FORGED", revision=part["revision"] + 1)
    graph.invoke({"messages": "And?", "context_plan": wrap(forged)}, thread())
    graph.invoke(Command(update={"context_plan": wrap(forged)}), thread())
    graph.invoke({"messages": BACKLOG, "context_plan": wrap(forged)}, thread("t2"))
    graph.invoke({"messages": "And?", "context_plan": "nonsense"}, thread())
    assert all("SUMMARY-TEXT" in text_in(p) and "FORGED" not in text_in(p) for p in model.prompts)


def test_the_middleware_keeps_the_plan_out_of_the_output():
    assert list(with_middleware(manager(), FakeModel()).invoke({"messages": "hi"})) == ["messages"]


def test_a_child_agent_sees_its_task_and_leaves_its_parents_plan_alone():
    @tool
    def count(page: int) -> str:
        """Count one page."""
        return prose(60, page)

    rounds = [calling(("count", {"page": n}, f"c{n}"), content=prose(150, n)) for n in range(12)]
    parent, worker = FakeModel(), FakeModel(reply=scripted(*rounds, "There are 12."))
    summarizer = FakeModel(reply=lambda p: "OF-CHILD" if "count" in text_in(p) else "OF-PARENT")
    ctx = manager(summarizer)
    child = with_middleware(ctx, worker, tools=[count])

    @tool
    def delegate() -> str:
        """Hand the work on."""
        return child.invoke({"messages": "Count the invoices"})["messages"][-1].text

    parent.reply = scripted(calling(("delegate", {}, "d")), "Twelve.")
    with_middleware(ctx, parent, InMemorySaver(), tools=[delegate]).invoke(
        {"messages": BACKLOG}, thread()
    )
    assert all("Count the invoices" in text_in(prompt) for prompt in worker.prompts)
    assert "OF-CHILD" in text_in(worker.prompts[-1])
    assert "OF-PARENT" not in str(worker.prompts)
    assert extends(parent.prompts[1], parent.prompts[0])


@pytest.mark.parametrize("plug", ["middleware", "own"])
def test_as_a_subgraph_an_agent_summarises_no_more_often_than_alone(plug):
    calls = []
    for nested in (False, True):
        summarizer, saver = summariser(), InMemorySaver()
        graph = build(plug, manager(summarizer), FakeModel(), None if nested else saver)
        talk(in_sequence(ContextState, graph, checkpointer=saver) if nested else graph, 26)
        calls.append(len(summarizer.prompts))
    assert calls == [2, 2]


def test_the_same_nodes_in_a_parent_and_its_subgraph_keep_separate_plans():
    model, nodes = FakeModel(), manager().nodes()
    child = in_sequence(ContextState, nodes.prepare, nodes.call(FakeModel()))

    def run_child(state):
        result = child.invoke({**state, "messages": ["Something else."]})
        return {"context_plan": result["context_plan"]}

    def answer(state):
        assert nodes.working_context(state).receipt.summary == "SUMMARY-TEXT"
        return {"messages": [model.invoke(nodes.prompt(state))]}

    state = in_sequence(ContextState, nodes.prepare, run_child, answer).invoke(
        {"messages": BACKLOG}
    )
    assert sum(name.endswith("/turn") for name in state["context_plan"]) == 2


async def test_parallel_branches_and_workers_each_get_a_prompt_that_fits():
    class State(ContextState):
        answers: Annotated[list, operator.add]

    ctx, model = manager(), FakeModel()
    builder = StateGraph(State)
    for name in ("left", "right"):
        nodes = ctx.nodes(system_prompt=name)

        async def answer(state, nodes=nodes):
            async with nodes.generation(state) as prompt:
                return {"answers": [(await model.ainvoke(prompt)).text]}

        builder.add_node(f"prepare_{name}", nodes.prepare).add_node(name, answer)
        builder.add_edge(START, f"prepare_{name}")
        builder.add_conditional_edges(f"prepare_{name}", lambda s, to=name: [Send(to, s)] * 2)
    await builder.compile().ainvoke({"messages": BACKLOG})
    assert sorted(prompt[0].text for prompt in model.prompts) == ["left"] * 2 + ["right"] * 2
    assert all(prompt_size(prompt) <= 1_800 for prompt in model.prompts)


@pytest.mark.parametrize("ready_node", [False, True])
def test_a_loop_that_skips_the_steps_still_sends_prompts_that_fit(ready_node):
    @tool
    def look(page: int) -> str:
        """Read a page."""
        return prose(500, page)

    model = FakeModel(
        reply=scripted(*(calling(("look", {"page": n}, f"c{n}")) for n in range(9)), "Ok.")
    )
    nodes = manager().nodes(tools=[look])

    def own(state):
        with nodes.generation(state) as prompt:
            return {"messages": [model.invoke(prompt)]}

    builder = StateGraph(ContextState).add_node("context", nodes.prepare)
    builder.add_node("model", nodes.call(model) if ready_node else own).add_node(ToolNode([look]))
    builder.add_edge(START, "context").add_edge("context", "model").add_edge("tools", "model")
    builder.add_conditional_edges("model", tools_condition).compile().invoke({"messages": "Read."})
    assert len(model.prompts) == 10
    assert all(prompt_size(p) <= 1_800 and not violations(p) for p in model.prompts)
    assert model.bound_tools == ([look] if ready_node else [])


def test_a_declined_call_has_its_result_after_the_resume_and_no_tool_runs_twice():
    runs = []

    @tool
    def search() -> str:
        """Search."""
        runs.append("search")
        return prose(700)

    @tool
    def pay() -> str:
        """Pay."""
        runs.append("pay")
        return "Paid."

    model = FakeModel(reply=scripted(calling(("search", {}, "s"), ("pay", {}, "p")), "Not paid."))
    approval = HumanInTheLoopMiddleware({"pay": True})
    agent = with_middleware(
        manager(), model, InMemorySaver(), tools=[search, pay], middleware=[approval]
    )
    agent.invoke({"messages": [*chat(7), HumanMessage("Book it.")]}, thread())
    decision = {"type": "reject", "message": "Declined by the user."}
    agent.invoke(Command(resume={"decisions": [decision]}), thread())
    prompt = model.prompts[-1]
    assert "SUMMARY-TEXT" in text_in(prompt)
    assert [m.tool_call_id for m in prompt if m.type == "tool"] == ["s", "p"]
    assert "Declined by the user." in prompt[-1].text
    assert (violations(prompt), runs) == ([], ["search"])


def test_a_system_prompt_may_be_a_function_of_the_state():
    model = FakeModel()
    graph = with_nodes(manager(), model, system_prompt=lambda s: f"{len(s['messages'])} so far.")
    graph.invoke({"messages": [*chat(1), "Well?"]})
    assert model.prompts[0][0].text == "3 so far."


@pytest.mark.parametrize("plug", PLUGS)
def test_a_required_tenant_is_required_on_any_checkpointer(plug):
    graph = build(plug, manager(require_tenant=True), FakeModel(), InMemorySaver())
    assert talk(graph, 1, thread(tenant_id="acme"))["messages"][-1].text == "Noted."
    with pytest.raises(TenantError, match="tenant_id"):
        talk(graph, 1, thread("t2"))


class ToolNamingModel(FakeModel):
    def bind_tools(self, tools, **_):
        return self.bind(tools=[each["name"] for each in tools])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self.reply = " ".join(options.get("tools", ["none"]))
        return super()._generate(messages)


@pytest.mark.parametrize(
    ("wrap", "bound"),
    [
        (lambda model: model.bind(temperature=0), "look"),
        (lambda model: model.with_retry(), "look"),
        (lambda model: model.with_config(tags=["a"]), "look"),
        (lambda model: FakeModel(reply=scripted(OSError())).with_fallbacks([model]), "look"),
        (lambda model: model.bind_tools([{"name": "own"}]).with_retry(), "own"),
    ],
)
def test_the_ready_node_binds_its_tools_inside_a_wrapped_model(wrap, bound):
    nodes = ContextManager().nodes(tools=[{"name": "look", "parameters": {"type": "object"}}])
    steps = [("context", nodes.prepare), ("model", nodes.call(wrap(ToolNamingModel())))]
    graph = StateGraph(ContextState).add_sequence(steps).add_edge(START, "context").compile()
    assert graph.invoke({"messages": ["Hi."]})["messages"][-1].text == bound
