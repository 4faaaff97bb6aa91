"""The judge of every other prompt test must itself be able to say no."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.support.checker import prompt_size, violations

SYSTEM, USER, REPLY = SystemMessage("Be brief."), HumanMessage("Hi"), AIMessage("Hello")


def call(call_id="a"):
    return AIMessage("", tool_calls=[{"id": call_id, "name": "find", "args": {}}])


def result(call_id="a", text="found"):
    return ToolMessage(text, tool_call_id=call_id)


def test_a_sound_prompt_passes_and_is_counted_by_the_published_overhead():
    assert violations([SYSTEM, USER, call(), result(), REPLY, USER]) == []
    assert prompt_size([USER, REPLY]) == 13


@pytest.mark.parametrize(
    ("prompt", "rules", "violation"),
    [
        ([USER, SYSTEM], {}, "a system message where none may be"),
        ([SYSTEM, USER], {"no_system_role": True}, "a system message where none may be"),
        ([REPLY, USER], {}, "does not open with a user message"),
        ([USER, REPLY], {}, "ends on an assistant message"),
        ([USER, USER], {}, "directly follows a human message"),
        ([USER, call(), result(), USER], {"strict_alternation": True}, "directly follows a tool"),
        ([USER, call(), result(text=" ")], {}, "has blank text"),
        ([USER, AIMessage([{"type": "thinking", "thinking": "Hm"}]), USER], {}, "says nothing"),
        ([USER, call(), USER], {}, "has no result"),
        ([USER, result()], {}, "a result without its call"),
        ([USER, call("a.b"), result("a.b")], {}, "malformed call id"),
        ([USER, call(), result()], {"nine_character_ids": True}, "malformed call id"),
        ([USER, call(), result(), call(), result()], {}, "reuses the call id"),
    ],
)
def test_each_rule_is_enforced(prompt, rules, violation):
    (found,) = violations(prompt, **rules)
    assert violation in found
