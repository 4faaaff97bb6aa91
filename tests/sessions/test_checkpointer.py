import asyncio
import operator
import os
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import numpy as np
import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send

from langgraph_context.errors import ConflictError, CorruptionError, InputError
from langgraph_context.sessions.cache import Cache
from langgraph_context.sessions.checkpointer import Checkpointer
from langgraph_context.sessions.store import SessionStore
from tests.support.echoes import answer, chat, config, delta_state, occurrences, rows, say, texts


async def test_one_checkpointer_serves_sync_and_async_callers_in_a_running_loop(saver):
    graph = chat(saver)
    await saver.setup()

    say(graph, "one")
    state = await graph.ainvoke({"messages": "two"}, config())

    assert isinstance(saver, AsyncPostgresSaver)
    assert texts(state["messages"]) == ["one", "re: one", "two", "re: two"]
    assert len([step async for step in graph.aget_state_history(config())]) == 6


def test_the_async_api_works_on_a_loop_that_cannot_watch_sockets(saver):
    class LikeProactor(asyncio.SelectorEventLoop):
        def add_reader(self, *_):
            raise NotImplementedError

        add_writer = add_reader

    with asyncio.Runner(loop_factory=LikeProactor) as runner:
        state = runner.run(chat(saver).ainvoke({"messages": "hi"}, config()))

    assert texts(state["messages"]) == ["hi", "re: hi"]


def test_a_message_is_stored_once_through_subgraphs_sends_edits_and_snapshots(store, saver):
    builder = StateGraph(MessagesState).add_node("inner", chat(None))
    builder.add_conditional_edges(START, lambda state: Send("inner", state))
    graph = builder.compile(checkpointer=saver)
    for text in ("first", "second", "third"):
        graph.invoke({"messages": [HumanMessage(text, id=text)]}, config())
        store.take_snapshot("t")
    graph.update_state(config(), {"messages": [HumanMessage("edited", id="first")]})

    assert occurrences(store.database, "re: second") == 1
    assert rows(store.database, "session_messages") == 7


def test_messages_kept_as_dicts_are_stored_once_too(store, saver):
    class State(TypedDict):
        messages: Annotated[list, operator.add]

    graph = chat(saver, lambda _: {"messages": [{"role": "assistant", "content": "ok"}]}, State)
    for text in ("one", "two", "three"):
        state = graph.invoke({"messages": [{"role": "user", "content": f"turn {text}"}]}, config())

    assert state["messages"][2] == {"role": "user", "content": "turn two"}
    assert occurrences(store.database, "turn two") == 1


def test_a_large_part_of_a_dict_is_stored_once_however_often_the_rest_changes(store):
    for call in range(5):
        plan = {"past": {"summary": "They met in Lyon. " * 40}, "turn": {"call": call}}
        store.update_values("t", {"context_plan": plan})

    assert store.get_values("t") == {"context_plan": plan}
    assert occurrences(store.database, "They met in Lyon") == 1


@pytest.mark.parametrize("artifact", [None, np.arange(3)], ids=["plain", "with an array"])
def test_an_edit_in_place_is_saved_only_if_the_graph_writes_it(saver, other_process, artifact):
    def edit(state):
        first = state["messages"][0]
        first.additional_kwargs["seen"].append(state["messages"][-1].content)
        return {"messages": [first]}

    graph = chat(saver, edit)
    first = ToolMessage("x", tool_call_id="c", additional_kwargs={"seen": []}, artifact=artifact)
    graph.invoke({"messages": [first, "one"]}, config(), durability="sync")
    graph.get_state(config()).values["messages"][0].additional_kwargs["seen"].append("never")
    graph.invoke({"messages": ["two"]}, config(), durability="sync")

    for reader in (graph, chat(other_process.checkpointer)):
        history = list(reader.get_state_history(config()))
        seen = [step.values["messages"][0].additional_kwargs["seen"] for step in history[:4]]
        assert seen == [["one", "two"], ["one"], ["one"], ["one"]]


def test_an_attribute_added_to_a_loaded_message_is_saved(saver, other_process):
    graph = chat(saver)
    say(graph, "one")
    message = graph.get_state(config()).values["messages"][0]
    message.rating = 5
    graph.update_state(config(), {"messages": [message]})

    assert other_process.get_session_messages("t")[0].rating == 5


def test_a_fork_leaves_its_origin_readable(saver):
    graph = chat(saver)
    say(graph, "one")
    fork_point = graph.get_state(config()).config
    say(graph, "two")
    abandoned = graph.get_state(config()).config

    graph.invoke({"messages": "other"}, fork_point)

    assert say(graph, "on")[2:] == ["other", "re: other", "on", "re: on"]
    assert texts(graph.get_state(abandoned).values["messages"])[2:] == ["two", "re: two"]


def test_a_finished_branch_is_not_run_again_after_its_sibling_failed(saver, other_process):
    calls = []

    def steady(_):
        calls.append("steady")
        return {"messages": [AIMessage("done early")]}

    def flaky(_):
        calls.append("flaky")
        if calls.count("flaky") == 1:
            while not occurrences(other_process.database, "done early"):
                time.sleep(0.01)
            raise RuntimeError
        return {"messages": [AIMessage("flaky")]}

    builder = StateGraph(MessagesState).add_node(steady).add_node(flaky)
    builder.add_edge(START, "steady").add_edge(START, "flaky")
    with pytest.raises(RuntimeError):
        say(builder.compile(checkpointer=saver), "go")

    state = builder.compile(checkpointer=other_process.checkpointer).invoke(None, config())

    assert texts(state["messages"]) == ["go", "flaky", "done early"]
    assert calls.count("steady") == 1


class Scrambler:
    """Gives other bytes each time, as a real cipher does."""

    def encrypt(self, plaintext):
        key = os.urandom(1)[0] | 128
        return "xor", bytes([key, *(byte ^ key for byte in plaintext)])

    def decrypt(self, name, ciphertext):
        return bytes(byte ^ ciphertext[0] for byte in ciphertext[1:])


def test_an_encrypting_serializer_hides_every_text_and_still_stores_it_once(database):
    class State(MessagesState):
        note: str

    def new_store():
        return SessionStore(database, serde=EncryptedSerializer(Scrambler()))

    for turn in range(3):
        graph = chat(new_store().checkpointer, state=State)
        graph.invoke(
            {"messages": [HumanMessage("secret", id=str(turn))], "note": "secret"}, config()
        )
    new_store().take_snapshot("t", label="secret")

    assert new_store().get_session("t").title == "secret"
    assert occurrences(database, "secret") == 0
    assert rows(database, "session_messages") == 6


def test_nul_survives_in_messages_and_values_and_is_replaced_in_metadata(saver, other_process):
    class State(MessagesState):
        note: str

    messages = [HumanMessage("a\x00b"), ToolMessage("a\x00b", tool_call_id="c")]
    metadata = {"metadata": {"tag": "a\x00b\ud800"}}
    chat(saver, state=State).invoke({"messages": messages, "note": "a\x00b"}, config() | metadata)

    state = chat(other_process.checkpointer, state=State).get_state(config())
    assert texts(state.values["messages"]) == ["a\x00b", "a\x00b", "re: a\x00b"]
    assert state.values["note"] == other_process.get_session("t").title == "a\x00b"
    assert state.metadata["tag"] == "a\ufffdb\ufffd"


def test_a_thread_id_that_cannot_be_stored_exactly_is_refused(saver):
    with pytest.raises(InputError, match="thread_id"):
        say(chat(saver), "hi", "a\x00b")


@pytest.mark.parametrize("state", [MessagesState, delta_state()], ids=["list", "delta"])
@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("earlier", [[], ["zero", "re: zero"]], ids=["new", "old"])
def test_a_run_that_is_overtaken_is_refused(saver, other_process, state, durability, earlier):
    def slow(values):
        with ThreadPoolExecutor() as pool:
            pool.submit(say, rival, "quick").result()
        return answer({"messages": [HumanMessage("slow")]})

    rival = chat(other_process.checkpointer, lambda values: answer(values), state)
    if earlier:
        say(rival, "zero")

    with pytest.raises(ConflictError, match="send the turn again"):
        chat(saver, slow, state).invoke({"messages": "slow"}, config(), durability=durability)

    saved = ["slow"] if durability == "sync" else []
    assert texts(rival.get_state(config()).values["messages"]) == [
        *earlier,
        *saved,
        "quick",
        "re: quick",
    ]


async def test_of_many_runs_on_one_thread_each_is_saved_or_refused(saver, store):
    graph = chat(saver)
    runs = (graph.ainvoke({"messages": str(n)}, config()) for n in range(12))

    results = await asyncio.gather(*runs, return_exceptions=True)

    saved = texts(store.get_session_messages("t", None))
    acknowledged = [n for n, result in enumerate(results) if not isinstance(result, ConflictError)]
    assert acknowledged
    assert [saved.count(f"re: {n}") for n in acknowledged] == [1] * len(acknowledged)


def test_a_run_does_not_bring_back_a_thread_that_was_erased_meanwhile(saver, other_process):
    def erase(state):
        other_process.clear_session("t")
        return answer(state)

    say(chat(saver), "private")
    with pytest.raises(ConflictError, match="deleted"):
        chat(saver, erase).invoke({"messages": "next"}, config(), durability="sync")

    assert other_process.list_sessions() == []
    assert occurrences(other_process.database, "private") == 0


def test_a_checkpoint_from_a_machine_whose_clock_is_ahead_hides_no_later_turn(saver):
    saver.put(
        config(),
        {**empty_checkpoint(), "id": "f" * 8 + "-0000" * 3 + "-" + "0" * 12},
        {"step": 0},
        {},
    )
    graph = chat(saver)
    say(graph, "one")

    assert say(graph, "two") == ["one", "re: one", "two", "re: two"]


def test_what_another_process_deleted_is_stored_again(saver, store, other_process):
    graph = chat(saver)
    messages = graph.invoke({"messages": "one"}, config())["messages"]
    other_process.clear_session("t")

    graph.invoke({"messages": messages}, config())

    assert texts(other_process.get_session_messages("t")) == ["one", "re: one", "re: re: one"]


def test_a_cache_too_small_for_the_threads_changes_nothing_that_is_stored(database):
    graph = chat(Checkpointer(database, cache=Cache(max_bytes=10_000)))
    for turn in range(4):
        for thread in "abc":
            graph.invoke({"messages": [HumanMessage("hi", id=str(turn))]}, config(thread))

    assert [rows(database, "session_messages", thread) for thread in "abc"] == [8, 8, 8]
    assert len(say(graph, "last", "a")) == 10


def test_a_damaged_message_is_reported_and_not_passed_on(saver, other_process):
    say(chat(saver), "one")
    with other_process.database.transaction("") as conn:
        conn.execute("UPDATE session_messages SET blob = overlay(blob PLACING 'x' FROM 60)")

    with pytest.raises(CorruptionError, match="Restore a snapshot"):
        say(chat(other_process.checkpointer), "two")


def test_a_history_longer_than_a_page_is_listed_whole_and_in_order(saver):
    graph = chat(saver)
    for turn in range(40):
        say(graph, str(turn))

    assert [item.metadata["step"] for item in saver.list(config())] == list(range(118, -2, -1))
    assert len(list(saver.list(config(), limit=110))) == 110
    assert list(saver.list(config(), limit=0)) == []


def test_a_removal_and_an_interrupt_outlast_the_process(saver, other_process):
    graph = chat(saver)
    graph.invoke({"messages": [HumanMessage("one", id="1")]}, config())
    graph.invoke({"messages": [RemoveMessage("1"), "ask"]}, config())

    state = chat(other_process.checkpointer).invoke(Command(resume="this"), config())

    assert texts(state["messages"]) == ["re: one", "ask", "re: this"]
