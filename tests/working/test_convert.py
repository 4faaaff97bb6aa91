import pytest
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    ChatMessage,
    HumanMessage,
    message_to_dict,
)

from langgraph_context.errors import InputError
from langgraph_context.working.convert import as_messages, pin
from langgraph_context.working.messages import is_pinned

CALL = {"type": "tool_call", "id": "c1", "name": "find", "args": {"city": "Oslo"}}


@pytest.mark.parametrize(
    "given",
    [
        "hi",
        ("user", "hi"),
        [["Human", "hi"]],
        {"role": " USER ", "content": "hi"},
        {"type": "human", "content": "hi"},
        ChatMessage("hi", role="user"),
        message_to_dict(HumanMessage("hi")),
        dumpd(HumanMessage("hi")),
        iter([HumanMessage("hi")]),
    ],
)
def test_every_spelling_of_a_user_message_is_read(given):
    assert as_messages(given) == [HumanMessage("hi")]


@pytest.mark.parametrize(
    "fields",
    [
        {
            "tool_calls": [
                {"id": "c1", "function": {"name": "find", "arguments": '{"city":"Oslo"}'}}
            ]
        },
        {"tool_calls": [CALL], "content": None},
        {"content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {"city": "Oslo"}}]},
    ],
)
def test_every_spelling_of_a_call_is_read(fields):
    assert as_messages({"role": "assistant", **fields})[0].tool_calls == [CALL]


def test_arguments_that_are_not_json_stay_visible():
    broken = AIMessage("", invalid_tool_calls=[{"id": "c1", "name": "find", "args": '{"ci'}])
    assert as_messages(broken)[0].tool_calls[0]["args"] == {"unparsed_arguments": '{"ci'}


def test_an_anthropic_turn_of_results_becomes_results_and_then_its_text():
    blocks = [
        {"type": "text", "text": "Thanks"},
        {"type": "tool_result", "tool_use_id": "c1", "content": "No such city", "is_error": True},
    ]
    result, text = as_messages({"role": "user", "content": blocks})
    assert (result.tool_call_id, result.content, result.status) == ("c1", "No such city", "error")
    assert text.content == [{"type": "text", "text": "Thanks"}]


def test_a_chunk_becomes_a_message():
    assert type(as_messages(AIMessageChunk("hi"))[0]) is AIMessage


def test_the_given_dict_is_left_alone():
    given = {"role": "user", "content": "hi", "created_at": "2026-01-01", "response_metadata": {}}
    assert as_messages(given)[0].response_metadata == {"created_at": "2026-01-01"}
    assert given["response_metadata"] == {}


def test_pin_marks_a_copy():
    message = HumanMessage("hi")
    assert is_pinned(pin(message))
    assert not is_pinned(message)


def nested(depth):
    value = "x"
    for _ in range(depth):
        value = {"a": value}
    return value


def cyclic():
    value = {}
    value |= {"left": value, "right": value}
    return value


def with_metadata(metadata):
    message = HumanMessage("hi")
    message.response_metadata = metadata
    return message


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: 7, "it is a int"),
        (lambda: {"content": "hi"}, 'it has no "role"'),
        (lambda: {"role": "user", "txt": "hi"}, 'it has no "content"'),
        (lambda: {"role": "narrator", "content": "hi"}, "its role is 'narrator'"),
        (lambda: {"role": "user", "content": [7]}, "unusable content"),
        (lambda: {"role": "assistant", "tool_calls": "find"}, "not a list of objects"),
        (lambda: HumanMessage("x" * 64_000_001), "more than 64,000,000 characters"),
        (lambda: with_metadata({"a": "x" * 32_000_001}), "metadata holds more than 32,000,000"),
        (lambda: with_metadata(nested(101)), "nest more than 100 deep"),
        (lambda: with_metadata(cyclic()), "the limit"),
        (lambda: {"role": "user", "content": [nested(5000)]}, "nests too deeply"),
    ],
)
def test_an_unusable_message_is_refused_with_its_position_and_the_cause(make, cause):
    with pytest.raises(InputError, match=f"^Message 1 .*{cause}"):
        as_messages(["fine", make()])
