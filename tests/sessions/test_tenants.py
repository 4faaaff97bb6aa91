import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from langgraph_context.errors import NotFoundError, TenantError
from langgraph_context.sessions.store import SessionStore
from tests.support.echoes import chat, config, say, texts

LOOKALIKES = [None, "acme", "Acme", "acme ", "ac%", "ac_e", "*", "'; --"]


@pytest.fixture(params=["database", "ordinary_database"], ids=["superuser", "ordinary role"])
def store(request):
    """A superuser passes row-level security, so there the queries alone keep tenants apart."""
    return SessionStore(request.getfixturevalue(request.param))


def test_tenants_with_one_thread_id_share_nothing(store, saver):
    graph = chat(saver)
    for tenant in LOOKALIKES:
        say(graph, f"I am {tenant}.", "t", tenant)
    snapshot = store.take_snapshot("t", tenant_id="acme")

    for tenant in LOOKALIKES:
        own = [f"I am {tenant}.", f"re: I am {tenant}."]
        assert texts(store.get_session_messages("t", tenant_id=tenant)) == own
        assert [session.title for session in store.list_sessions(tenant_id=tenant)] == own[:1]
        assert len(list(saver.for_tenant(tenant).list(None))) == 3
    with pytest.raises(NotFoundError):
        store.restore_snapshot("t", snapshot.id, tenant_id="Acme")


def test_calls_with_no_config_touch_only_the_bound_tenant(store, saver):
    graph = chat(saver)
    for tenant in (None, "acme", "globex"):
        say(graph, "hi", "t", tenant, run_id="run")

    saver.for_tenant("acme").copy_thread("t", "copy")
    saver.delete_thread("t")
    saver.delete_for_runs(["run"])
    saver.for_tenant("acme").prune(["t"], strategy="delete")

    left = [store.list_sessions(tenant_id=tenant) for tenant in (None, "acme", "globex")]
    assert [[session.thread_id for session in found] for found in left] == [[], ["copy"], ["t"]]
    assert len(list(saver.list(config("t", "globex")))) == 3


async def test_a_subgraphs_state_is_read_for_the_right_tenant(store):
    saver = SessionStore(store.database, require_tenant=True).checkpointer
    builder = StateGraph(MessagesState).add_node("inner", chat(None)).add_edge(START, "inner")
    graph = builder.compile(checkpointer=saver)
    for tenant in ("acme", "globex"):
        graph.invoke({"messages": [tenant, "ask"]}, config("t", tenant))

    acme = graph.get_state(config("t", "acme"), subgraphs=True).tasks[0].state
    globex = (await graph.aget_state(config("t", "globex"), subgraphs=True)).tasks[0].state
    by_config = graph.get_state(graph.get_state(config("t", "acme")).tasks[0].state)

    assert texts(acme.values["messages"]) == texts(by_config.values["messages"]) == ["acme", "ask"]
    assert texts(globex.values["messages"]) == ["globex", "ask"]
    assert graph.invoke(Command(resume="x"), config("t", "acme"))["messages"][-1].content == "re: x"


def test_a_missing_tenant_is_an_error_when_one_is_required(database):
    store = SessionStore(database, require_tenant=True)
    calls = [
        lambda: say(chat(store.checkpointer), "hi"),
        lambda: list(store.checkpointer.list(None)),
        lambda: store.checkpointer.delete_thread("t"),
        lambda: store.get_session_messages("t"),
        store.list_sessions,
        store.clear_sessions,
    ]
    for call in calls:
        with pytest.raises(TenantError, match="require_tenant"):
            call()


def test_a_bound_checkpointer_refuses_another_tenant(database):
    bound = SessionStore(database).checkpointer.for_tenant("acme")

    with pytest.raises(TenantError, match="bound to another tenant"):
        say(chat(bound), "hi", "t", "globex")
