"""Random conversations and plans."""

from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

words = st.text(max_size=12) | st.sampled_from(["a\x00b", "今天", "long " * 100, "$type"])
data = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(allow_nan=False) | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
records = st.dictionaries(words, data, max_size=2)
extras = st.dictionaries(words, data | st.binary(max_size=4) | st.datetimes(), max_size=2)

messages = st.one_of(
    st.builds(HumanMessage, words, response_metadata=extras),
    st.builds(SystemMessage, words),
    st.builds(ToolMessage, words, tool_call_id=words, artifact=extras),
    st.builds(
        lambda text, args: AIMessage(
            [{"type": "text", "text": text}], tool_calls=[{"name": "f", "args": args, "id": "c"}]
        ),
        words,
        records,
    ),
)
conversations = st.lists(messages, min_size=1, max_size=4)
