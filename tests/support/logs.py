"""Hypothesis strategies for conversations, with every defect that real logs have."""

from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.support.chats import prose

_ODD_TEXTS = [
    "",
    "  \n",
    "<|endoftext|>",
    "今天的会议改到下午三点。" * 20,
    "x" * 3000,
    "order AB-12345",
]
_CALL_IDS = ["call_1", "call_1", "call_2", "", "a:b/c", "x" * 70]

texts = st.one_of(
    st.builds(prose, st.sampled_from([5, 40, 40, 150, 150, 400, 2500]), st.integers(0, 5)),
    st.sampled_from(_ODD_TEXTS),
)


@st.composite
def tool_rounds(draw):
    """Calls with their results, of which some are missing, doubled or out of order."""
    ids = draw(st.lists(st.sampled_from(_CALL_IDS), min_size=1, max_size=3))
    calls = [{"name": "look", "args": {"for": draw(texts)[:400]}, "id": id} for id in ids]
    thinking = {"type": "thinking", "thinking": "Let me see.", "signature": "sig"}
    content = draw(st.sampled_from(["", "Looking.", [thinking]]))
    answered = draw(st.one_of(st.just(ids), st.lists(st.sampled_from(_CALL_IDS), max_size=3)))
    results = [ToolMessage(draw(texts), tool_call_id=id) for id in answered]
    return [AIMessage(content, tool_calls=calls), *results]


_stretches = st.one_of(
    st.builds(lambda asked, said: [HumanMessage(asked), AIMessage(said)], texts, texts),
    st.builds(lambda text: [HumanMessage(text)], texts),
    st.builds(lambda text: [AIMessage(text)], texts),
    st.builds(lambda text: [SystemMessage(f"Note: {text[:80]}")], texts),
    tool_rounds(),
)

logs = st.lists(_stretches, max_size=14).map(lambda parts: [m for part in parts for m in part])
windows = st.sampled_from([700, 1200, 2000, 4000])
