import pytest
from hypothesis import given
from hypothesis import strategies as st

from langgraph_context.working.sentences import sentence_spans, sentences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It broke. Why? Fix it!", ["It broke.", "Why?", "Fix it!"]),
        ("Dr. Lee paid 3.50 on Jan. 5. Then left.", ["Dr. Lee paid 3.50 on Jan. 5.", "Then left."]),
        ("Use a cache, e.g. Redis. See a.py.", ["Use a cache, e.g. Redis.", "See a.py."]),
        ('She said "go." We went.', ['She said "go."', "We went."]),
        ("1. First item\r\n2. Second item", ["1. First item", "2. Second item"]),
        ("会议改期了。你来吗？好的", ["会议改期了。", "你来吗？", "好的"]),
        ("यह ठीक है। चलो।", ["यह ठीक है।", "चलो।"]),
        (" \n\t ", []),
    ],
)
def test_sentences_end_where_a_reader_would_end_them(text, expected):
    assert sentences(text) == expected


def test_an_endless_sentence_is_cut_at_a_pause():
    pieces = sentences("one more clause, " * 60)
    assert [len(piece) for piece in pieces] == [390, 390, 237]
    assert all(piece.endswith("clause,") for piece in pieces)


@given(st.text('aB1.?!。 \n"),', max_size=80) | st.text(max_size=900))
def test_spans_are_in_order_and_leave_out_only_space(text):
    spans = sentence_spans(text)
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    assert "".join("".join(text[a:b].split()) for a, b in spans) == "".join(text.split())
