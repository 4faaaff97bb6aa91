import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict

from langgraph_context.errors import InputError
from langgraph_context.replay.recordings import read_recordings
from langgraph_context.working.messages import created_at, text_of

ARGUMENTS = {"city": "Oslo"}
FUNCTION = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"name": "weather", "description": "Get the weather.", "parameters": PARAMETERS}

OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": "Checking.",
        "tool_calls": [{"id": "c1", "type": "function", "function": FUNCTION}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "Snow"},
    {"role": "assistant", "content": "It snows."},
]
CHECKING = {"type": "text", "text": "Checking."}
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": ARGUMENTS}
ANTHROPIC = [
    OPENAI[1],
    {"role": "assistant", "content": [CHECKING, TOOL_USE]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Snow"}]},
    OPENAI[4],
]
GEMINI = [
    {"role": "user", "parts": [{"text": "Weather?"}]},
    {
        "role": "model",
        "parts": [{"text": "Checking."}, {"functionCall": {"name": "weather", "args": ARGUMENTS}}],
    },
    {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": "Snow"}}]},
    {"role": "model", "parts": [{"text": "It snows."}]},
]
RESPONSES = [
    OPENAI[1],
    {"type": "reasoning", "summary": []},
    {"type": "message", "role": "assistant", "content": [CHECKING | {"type": "output_text"}]},
    {"type": "function_call", "call_id": "c1", **FUNCTION},
    {"type": "function_call_output", "call_id": "c1", "output": "Snow"},
    OPENAI[4],
]
IN_PIECES = [{"id": "m1", "role": "assistant", "content": [part]} for part in (CHECKING, TOOL_USE)]
SESSION_LOG = [
    {"type": "summary", "summary": "The weather"},
    *({"type": m["role"], "message": m} for m in [*OPENAI[:2], *IN_PIECES, *ANTHROPIC[2:]]),
]


def lines(values):
    return "\n".join(map(json.dumps, values))


SHAPES = {
    "an array": OPENAI,
    "lines": lines(OPENAI),
    "an object": {"messages": OPENAI},
    "roles in another case": [m | {"role": m["role"].upper()} for m in OPENAI],
    "keys in another case": [{k.title(): v for k, v in m.items()} for m in OPENAI],
    "an Anthropic request": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": ANTHROPIC,
    },
    "a Gemini request": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": GEMINI,
    },
    "a Responses request": {"instructions": "Be brief.", "input": RESPONSES},
    "a batch line": {"custom_id": "r1", "body": {"messages": OPENAI}},
    "a graph's state": {
        "values": {"messages": [m.model_dump() for m in convert_to_messages(OPENAI)]}
    },
    "messages_to_dict": messages_to_dict(convert_to_messages(OPENAI)),
    "dumpd": dumpd(convert_to_messages(OPENAI)),
    "a page of results": {"total": 1, "data": [{"messages": OPENAI}]},
    "a session log": lines(SESSION_LOG),
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "chat.json"
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return read_recordings(path)

    return read


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_conversation(read, shape):
    (recording,) = read(SHAPES[shape])
    assert [(message.type, text_of(message)) for message in recording.messages] == [
        ("system", "Be brief."),
        ("human", "Weather?"),
        ("ai", "Checking."),
        ("tool", "Snow"),
        ("ai", "It snows."),
    ]
    assert [call["args"] for call in recording.messages[2].tool_calls] == [ARGUMENTS]


@pytest.mark.parametrize(
    "content",
    [
        {"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]},
        [["user", "Hi"], ["assistant", "Hello"]],
        [{"sender": "Human", "text": "Hi"}, {"sender": "AI", "text": "Hello"}],
        [["user", "Hi"], {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}],
    ],
)
def test_plain_chats_are_read_under_other_names(read, content):
    messages = read(content)[0].messages
    assert [(m.type, m.content) for m in messages] == [("human", "Hi"), ("ai", "Hello")]


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": TOOL},
        TOOL,
        {"name": "weather", "description": "Get the weather.", "input_schema": PARAMETERS},
        {"functionDeclarations": [TOOL]},
    ],
)
def test_tools_are_read_in_each_providers_spelling(read, tool):
    (recording,) = read({"messages": OPENAI, "tools": [tool]})
    assert recording.tools == ({"type": "function", "function": TOOL},)


def test_each_conversation_has_its_own_name_and_model(read):
    found = read(lines([{"id": 7, "model": "gpt-4o", "messages": OPENAI}, OPENAI[1:3]]))
    assert [(r.name, r.model, r.calls) for r in found] == [("7", "gpt-4o", 2), ("chat-2", None, 1)]


@pytest.mark.parametrize(
    "time",
    [{"time": "2026-02-02T14:10:00"}, {"timestamp": 1770041400000}, {"createdAt": 1770041400}],
)
def test_a_messages_time_is_kept(read, time):
    (message,) = read([OPENAI[1] | time])[0].messages
    assert created_at(message).isoformat() == "2026-02-02T14:10:00+00:00"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("[]", "holds no messages"),
        ({"messages": []}, "holds no messages"),
        (
            lines([OPENAI[1], {"role": "narrator", "content": "x"}]),
            "line 2: message 2 .*'narrator'",
        ),
        ({"messages": [OPENAI[1], {"content": "x"}]}, 'line 7: message 2 .*no "role"'),
        (lines([OPENAI[1], {"role": "user", "body": "x"}]), 'line 2: message 2 .*no "content"'),
        (lines([OPENAI[1], 42]), "line 2: item 2 is not a message"),
        (lines([{"messages": OPENAI}, OPENAI[1]]), 'line 2: this has no "messages" list'),
        ({"id": "a", "messages": "hi"}, 'line 3: "messages" is not a list'),
        ({"tools": [7], "messages": OPENAI}, "line 3: this tool is not a JSON schema"),
    ],
)
def test_a_bad_file_gets_its_line_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def slots(value):
    """Yield every container in a value, with each of its keys."""
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    for key in keys:
        yield value, key
        yield from slots(value[key])


def damaged(seed):
    """Return a valid shape in which a few values were replaced, by junk or by each other."""
    chance = random.Random(seed)
    shape = chance.choice([shape for shape in SHAPES.values() if not isinstance(shape, str)])
    value = json.loads(json.dumps([shape, {"messages": SESSION_LOG, "tools": [TOOL]}]))
    for _ in range(chance.randint(1, 3)):
        (holder, key), (other, other_key) = chance.choices(list(slots(value)), k=2)
        junk = [None, True, -1, 1e308, "", "\x00\ud800", [], {}, [None], {"type": []}, [[]]]
        holder[key] = json.loads(json.dumps(chance.choice([*junk, *[other[other_key]] * 4])))
    return json.dumps(value)


def outcome(read, content):
    try:
        return "read" if all(recording.messages for recording in read(content)) else "empty"
    except InputError as error:
        return "refused" if "chat.json" in str(error) else "refused without the file's name"


def test_a_damaged_transcript_is_read_or_refused_and_never_crashes_the_reader(read):
    assert {outcome(read, damaged(seed)) for seed in range(400)} == {"read", "refused"}


@given(st.text('[]{}":, \n\\role1-', max_size=30), st.integers(0, 400))
def test_damaged_json_is_read_or_refused(read, junk, position):
    text = lines(OPENAI)
    assert outcome(read, text[:position] + junk + text[position + 3 :]) in ("read", "refused")
