"""Counting as a user meets it, through `ctx.compile`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_context import ContextManager
from langgraph_context.models import counting, vocabularies
from langgraph_context.models.counting import CountingSettings
from tests.support.checker import prompt_size, text_size, violations


def compile(messages, tools=None, **settings):
    with ContextManager(summarizer="extractive", background=False, **settings) as ctx:
        return ctx.compile(messages, tools=tools)


def tool(number, words):
    function = {"name": f"tool_{number}", "description": " ".join(["word"] * words)}
    return {"type": "function", "function": function | {"parameters": {"type": "object"}}}


def chat(turns):
    said = [(role, f"Turn {n}. " + "word " * 50) for n in range(turns) for role in ("user", "ai")]
    return [*said, ("user", "hello")]


def test_chinese_is_counted_high_and_fitted_by_a_real_tokenizer():
    text = "今天的会议改到下午三点。" * 300
    real = text_size(text, "o200k_base")
    assert real <= compile(text).token_usage["total"] <= real * 1.5
    fitted = compile(text, window=1500, reply_tokens=500).messages
    assert prompt_size(fitted, encoding="o200k_base") <= prompt_size(fitted) <= 1000


def test_tools_are_counted_and_take_room_from_the_history():
    tools = [tool(number, 167) for number in range(25)]
    added = compile("hello", tools).token_usage["total"] - compile("hello").token_usage["total"]
    assert added == pytest.approx(5000, rel=0.02)

    without, beside = (compile(chat(40), given, window=8000) for given in (None, tools))
    assert without.token_usage["session"] > 4500
    assert beside.token_usage["session"] <= 7200 - 5000
    assert prompt_size(beside.messages, tools) <= 7200


@given(st.lists(st.integers(1, 100), max_size=8))
def test_the_total_covers_every_tool_schema(sizes):
    tools = [tool(number, words) for number, words in enumerate(sizes)]
    work = compile("hello", tools)
    assert work.token_usage["total"] == prompt_size(work.messages, tools)
    assert work.token_usage["tools"] >= sum(sizes)


@pytest.mark.parametrize("model", [None, "gpt-4o", "deepseek-chat"])
def test_a_special_token_is_plain_text(model):
    text = "Stop at <|endoftext|> and <｜end▁of▁sentence｜>"
    log = [
        HumanMessage(text),
        AIMessage("", tool_calls=[{"id": "a", "name": "read", "args": {}}]),
        ToolMessage(text, tool_call_id="a"),
    ]
    work = compile(log, model=model)
    assert [message.content for message in work.messages] == [text, "", text]
    assert work.token_usage["total"] > 55


def test_a_megabyte_with_no_spaces_is_fitted():
    work = compile("ab" * 500_000, window=4000)
    assert violations(work.messages) == []
    assert prompt_size(work.messages) <= 3600


def test_a_multiplier_scales_the_prompt():
    scaled = compile("word " * 995, counting=CountingSettings(multiplier=1.5))
    assert scaled.token_usage["total"] == 1505


def test_reported_usage_corrects_the_next_prompt():
    usage = {"input_tokens": 1200, "output_tokens": 2, "total_tokens": 1202}
    log = ["word " * 992, AIMessage("Yes", usage_metadata=usage), "word " * 990]
    work = compile(log, model="claude-sonnet-4-5")
    assert work.token_usage["total"] == 2400
    assert work.receipt.counted_by == "cl100k_base, corrected by the provider's figures"


def test_with_no_tokenizer_the_receipt_says_that_characters_were_counted(monkeypatch):
    monkeypatch.setattr(vocabularies, "bundled", lambda name: None)
    monkeypatch.setattr(counting, "_counters", {})
    work = compile("x" * 400)
    assert (work.token_usage["total"], work.receipt.counted_by) == (107, "characters/4")
    assert "may be far off" in str(work.receipt)
