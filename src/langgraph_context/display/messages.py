"""A message as people read it."""

from langchain_core.messages import BaseMessage

from langgraph_context.working.messages import block_text, blocks_of, calls_as_text


def message_text(message: BaseMessage) -> str:
    """Return its text, the type of each block that is not text, and its tool calls."""
    lines = []
    for block in blocks_of(message):
        text = block_text(block)
        lines.append(f"[{block.get('type')}]" if isinstance(block, dict) and text is None else text)
    lines += (f"{name}({arguments})" for name, arguments in calls_as_text(message))
    return "\n".join(line or "" for line in lines)
