"""`remember`, `recall` and `forget`. Whose memory they reach comes from the config alone."""

from typing import Annotated

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, tool

from langgraph_context.errors import InputError, NotFoundError
from langgraph_context.memory.long_term import LongTermMemory
from langgraph_context.memory.own import OwnMemory
from langgraph_context.scope import Scope
from langgraph_context.working.recalled import CLOSING, OPENING, as_data

_RESULTS = 8


def memory_tools(memory: LongTermMemory, *, require_tenant: bool = False) -> list[BaseTool]:
    """Return the three tools. A model's mistake comes back to it as text, so that it can retry."""

    def mine(config: RunnableConfig) -> OwnMemory:
        return OwnMemory(memory.shelf, Scope.from_config(config, require_tenant=require_tenant))

    @tool
    def remember(
        fact: Annotated[str, "One short statement that stands alone."],
        config: RunnableConfig,
        replaces: Annotated[str | None, "The id of a memory that this makes untrue."] = None,
    ) -> str:
        """Keep a lasting fact for later conversations."""
        try:
            return f"Remembered as {mine(config).remember(fact, replaces or None)}."
        except (InputError, NotFoundError) as error:
            return f"Not remembered. {error}"

    @tool
    def recall(query: Annotated[str, "What to look for."], config: RunnableConfig) -> str:
        """Search long-term memory. Each result has its id and date."""
        lines = [
            f"[id {as_data(entry.memory_id)}, {entry.updated_at:%Y-%m-%d}] {as_data(entry.content)}"
            for entry in mine(config).recall(query, _RESULTS)
        ]
        return "\n".join([OPENING, *lines, CLOSING]) if lines else "No memory matches."

    @tool
    def forget(memory_id: Annotated[str, "An id that recall gave."], config: RunnableConfig) -> str:
        """Delete a memory for good."""
        try:
            mine(config).forget(memory_id)
        except (InputError, NotFoundError) as error:
            return f"Not forgotten. {error}"
        return "Forgotten."

    return [remember, recall, forget]
