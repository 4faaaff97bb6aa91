import pytest
from langchain_core.messages import AIMessage

from tests.memory.talk import agent_of, config, contents, fact


@pytest.fixture
def use(ctx):
    """Have a model call a tool in a run, and return the tool's answer."""
    agent, model = agent_of(ctx, tools=ctx.tools())

    def use(name, run, **args):
        model.replies = [AIMessage("", tool_calls=[{"name": name, "args": args, "id": "1"}])]
        return agent.invoke({"messages": "ok"}, run)["messages"][-2].text

    return use


def test_a_model_remembers_recalls_and_forgets(ctx, use):
    use("remember", config("t1"), fact="Ada likes oolong")
    (entry,) = ctx.memory.list_by_tenant("acme")
    assert (entry.user_id, entry.metadata) == ("ada", {"source": {"thread_id": "t1"}})
    assert f"[id {entry.memory_id}, " in use("recall", config("t2"), query="oolong")
    assert use("forget", config("t2"), memory_id=entry.memory_id) == "Forgotten."
    assert use("recall", config("t3"), query="oolong") == "No memory matches."
    assert "oolong" not in str(ctx.export("acme")["passages"])


def test_a_model_cannot_choose_the_tenant_or_the_user(ctx, use):
    arguments = {tool.name: list(tool.args) for tool in ctx.tools()[1:]}
    assert arguments == {
        "remember": ["fact", "replaces"],
        "recall": ["query"],
        "forget": ["memory_id"],
    }
    ctx.memory.store(fact("Bob's secret", user_id="bob"))
    other = {"user_id": "bob", "config": config("t1", "bob")}
    assert use("recall", config("t1"), query="secret", **other) == "No memory matches."


def test_a_model_changes_only_its_own_users_memories(ctx, use):
    entries = [fact("Bob's", user_id="bob"), fact("Everyone's"), fact("Ada's", user_id="ada")]
    *others, own = ctx.memory.store_many(entries)
    for memory_id in others:
        assert use("forget", config("t1"), memory_id=memory_id).startswith("Not forgotten.")
        assert use("remember", config("t1"), fact="x", replaces=memory_id).startswith("Not")
    use("remember", config("t1"), fact="New", replaces=own)
    assert sorted(contents(ctx.memory.list_by_tenant("acme"))) == ["Bob's", "Everyone's", "New"]


def test_a_blank_fact_is_answered_and_does_not_fail_the_turn(use):
    assert use("remember", config("t1"), fact=" ").startswith("Not remembered. A memory's content")
