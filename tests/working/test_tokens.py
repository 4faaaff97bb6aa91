import base64
import io
import random
import wave

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from PIL import Image

from langgraph_context.models.counting import counter_for
from langgraph_context.models.profile import profile_of
from langgraph_context.working.tokens import TokenCounter, quarter_of_characters
from tests.support.checker import text_size

FRAMING = 4

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
calls = st.fixed_dictionaries(
    {
        "id": st.text(),
        "name": st.text(),
        "args": st.dictionaries(st.text(), json_values, max_size=2),
    }
)
messages = st.one_of(
    st.builds(HumanMessage, st.text(), name=st.none() | st.text()),
    st.builds(AIMessage, st.text(), tool_calls=st.lists(calls, max_size=2)),
    st.builds(ToolMessage, st.text(), tool_call_id=st.just("a")),
)


def words(text):
    return len(text.split())


def cost(block, model):
    return counter_for(profile_of(model)).message(HumanMessage([block])) - FRAMING


def picture(width, height, noisy=False):
    size = width * height * 3
    pixels = random.Random(0).randbytes(size) if noisy else bytes(size)
    file = io.BytesIO()
    Image.frombytes("RGB", (width, height), pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def image_url(data, **options):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}", **options}}


@given(st.lists(messages, min_size=1, max_size=4), st.text())
def test_a_cached_count_equals_a_fresh_one_even_after_an_edit(conversation, edit):
    warm = counter_for(profile_of(None))
    for message in conversation:
        warm.message(message)
    conversation[0].content = edit
    for message in conversation:
        assert warm.message(message) == TokenCounter(text_size, "fresh").message(message)


def test_a_text_is_tokenized_once():
    seen = []
    counter = TokenCounter(lambda text: seen.append(text) or 1, "spy")
    for _ in range(3):
        counter.message(HumanMessage("one two"))
    assert seen == ["one two"]


@given(st.text(), calls)
def test_a_tool_call_costs_its_name_its_arguments_and_some_framing(text, call):
    counter = counter_for(profile_of(None))
    added = counter.message(AIMessage(text, tool_calls=[call])) - counter.message(AIMessage(text))
    assert added > text_size(call["name"]) + len(call["args"])


@given(st.integers(0, 2000), st.integers(1, 400))
def test_a_multiplier_scales_the_count_and_rounds_up(tokens, percent):
    scaled = TokenCounter(words, "words", percent / 100).text("word " * tokens)
    assert 0 <= scaled * 100 - tokens * percent < 100


@given(st.text())
def test_the_last_resort_is_a_quarter_of_the_characters_rounded_up(text):
    counter = TokenCounter(quarter_of_characters, "characters/4")
    assert counter.is_fallback
    assert 0 <= counter.text(text) * 4 - len(text) < 4


def test_a_call_that_a_client_repeats_in_the_content_is_counted_once():
    call = {"id": "a", "name": "find", "args": {"city": "Oslo"}}
    block = {"type": "tool_use", "id": "a", "name": "find", "input": {"city": "Oslo"}}
    counter = TokenCounter(words, "words")
    assert counter.message(AIMessage([block], tool_calls=[call])) == 15
    assert counter.message(AIMessage("", tool_calls=[call])) == 15
    assert counter.message(AIMessage([block])) == 15


@pytest.mark.parametrize(
    "message",
    [
        AIMessage([{"type": "thinking", "thinking": "a b c", "signature": "s " * 500}]),
        AIMessage([{"type": "reasoning", "summary": [{"type": "summary_text", "text": "a b c"}]}]),
        AIMessage([{"type": "reasoning_content", "reasoning_content": {"text": "a b c"}}]),
        AIMessage("", additional_kwargs={"reasoning_content": "a b c"}),
    ],
)
def test_thinking_is_counted_and_its_signature_is_not(message):
    assert TokenCounter(words, "words").message(message) == FRAMING + 3


def test_encrypted_reasoning_is_not_free():
    message = AIMessage([{"type": "redacted_thinking", "data": "x" * 600}])
    assert TokenCounter(words, "words").message(message) == FRAMING + 100


@pytest.mark.parametrize(
    ("model", "tokens"), [("gpt-4o", 255), ("claude-sonnet-4-5", 144), ("gemini-2.5-pro", 258)]
)
def test_one_picture_costs_the_same_in_every_spelling(model, tokens):
    data = picture(320, 320, noisy=True)
    assert len(base64.b64decode(data)) > 300_000
    spellings = [
        {"type": "image", "base64": data, "mime_type": "image/png"},
        {"type": "image", "source_type": "base64", "data": data, "mime_type": "image/png"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}},
        image_url(data),
        {"type": "input_image", "image_url": f"data:image/png;base64,{data}"},
        {"image": {"format": "png", "source": {"bytes": base64.b64decode(data)}}},
    ]
    assert [cost(block, model) for block in spellings] == [tokens] * 6


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        ("gpt-4o", 765),
        ("gpt-4o-mini", 25_501),
        ("gpt-5", 630),
        ("gpt-5.2", 1229),
        ("claude-sonnet-4-5", 1369),
        ("gemini-2.5-pro", 1032),
        ("gemini-3-pro-preview", 1120),
    ],
)
def test_a_picture_is_priced_by_its_model(model, tokens):
    assert cost(image_url(picture(1024, 1024)), model) == tokens


def test_low_detail_costs_the_base_alone():
    assert cost(image_url(picture(1024, 1024), detail="low"), "gpt-4o") == 85


@pytest.mark.parametrize(
    "url", ["https://example.com/a.png", "data:image/png;base64,not a picture"]
)
def test_a_picture_that_cannot_be_measured_is_taken_as_a_screenshot(url):
    assert cost({"type": "image_url", "image_url": {"url": url}}, "gpt-4o") == 1105


def test_audio_costs_by_the_second():
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, 16_000, 0, "NONE", ""))
        sound.writeframes(bytes(2 * 16_000 * 5))
    audio = {"data": base64.b64encode(file.getvalue()).decode(), "format": "wav"}
    assert cost({"type": "input_audio", "input_audio": audio}, "gemini-2.5-pro") == 160


def test_a_pdf_costs_by_the_page_and_a_text_file_by_its_text():
    file, page = io.BytesIO(), Image.new("RGB", (10, 10))
    page.save(file, "PDF", save_all=True, append_images=[page, page])

    def attached(content, mime_type):
        return {
            "type": "file",
            "base64": base64.b64encode(content).decode(),
            "mime_type": mime_type,
        }

    assert cost(attached(file.getvalue(), "application/pdf"), "gemini-2.5-pro") == 774
    assert cost(attached(b"one two three", "text/plain"), "gemini-2.5-pro") == 3


def test_an_unknown_block_is_counted_as_its_json():
    assert cost({"type": "search_result", "snippet": "word " * 200}, None) == 205


def test_a_lone_surrogate_is_counted():
    assert counter_for(profile_of("deepseek-chat")).text("a \ud83d") > 1
