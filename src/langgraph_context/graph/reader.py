"""The tool with which an agent reads back, page by page, what its prompt only refers to."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import InjectedState

from langgraph_context.concurrency import async_twin
from langgraph_context.graph.runs import parts_of
from langgraph_context.graph.state import agents_in, plan_in
from langgraph_context.models.counting import counter_for
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.working.convert import as_messages
from langgraph_context.working.log import fingerprint_of
from langgraph_context.working.messages import calls_as_text
from langgraph_context.working.plan import Plan
from langgraph_context.working.shorten import READER_TOOL, largest_fitting, whole_text

# Of the conversation's room. Two pages and the call for each then stay under any threshold.
_PAGE_SHARE = 0.25
# Of that room, for all the pages that are asked for at once.
_ROUND_SHARE = 0.5
_LEAST_PAGE = 16
_MOST_PAGE = 16_000


def reader_tool(pipeline: Pipeline) -> BaseTool:
    def read(reference: str, state: Annotated[Any, InjectedState], offset: int = 0) -> str:
        reference = reference.strip().lower()
        found = (m for m in _newest_first(state) if fingerprint_of(m).startswith(reference))
        if not reference or (message := next(found, None)) is None:
            return "No message has that reference. Copy it exactly from the placeholder."
        text = _original(message)
        if not 0 <= offset < max(1, len(text)):
            return (
                f"The text has {len(text):,} characters. Give an offset from 0 to {len(text) - 1}."
            )
        count = counter_for(pipeline.size.model, pipeline.counting).text
        page = largest_fitting(
            lambda size: text[offset : offset + max(1, size)],
            len(text) - offset,
            _page_tokens(pipeline, state),
            count,
        )
        end = offset + len(page)
        where = f"Characters {offset} to {end} of {len(text)}."
        if end == len(text):
            return f"{page}\n[{where} That is the end.]"
        return (
            f'{page}\n[{where} Call {READER_TOOL}(reference="{reference}", offset={end}) for more.]'
        )

    return StructuredTool.from_function(
        func=read,
        coroutine=async_twin(read),
        name=READER_TOOL,
        description="Read a shortened or hidden message in full, a page at a time.",
    )


def _newest_first(state: Any) -> Iterator[BaseMessage]:
    """Yield the messages under every key, since the conversation may be under any."""
    values = state.values() if isinstance(state, Mapping) else vars(state).values()
    for value in values:
        if isinstance(value, list) and value and isinstance(value[-1], BaseMessage):
            yield from reversed(as_messages(value))


def _original(message: BaseMessage) -> str:
    arguments = (text for _, text in calls_as_text(message))
    return "\n".join(filter(None, [whole_text(message), *arguments]))


def _page_tokens(pipeline: Pipeline, state: Any) -> int:
    parts = parts_of(state)
    plan = next((plan_in(parts, agent) for agent in agents_in(parts)), None)
    turn = (plan or pipeline.size.applied(Plan(), pipeline.size.model)).turn
    calls = next((m.tool_calls for m in _newest_first(state) if isinstance(m, AIMessage)), [])
    reads = sum(call["name"] == READER_TOOL for call in calls)
    share = min(_PAGE_SHARE, _ROUND_SHARE / max(1, reads))
    return min(max(_LEAST_PAGE, int((turn.limit - sum(turn.fixed)) * share)), _MOST_PAGE)
