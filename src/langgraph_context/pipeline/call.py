"""An agent, and one model call of it on its way through the steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from langgraph_context.compress.planner import Planner
from langgraph_context.compress.settings import CompactionSettings
from langgraph_context.models.profile import ModelProfile
from langgraph_context.scope import Scope
from langgraph_context.working.frame import Frame
from langgraph_context.working.log import Log
from langgraph_context.working.plan import Plan


@dataclass(frozen=True, slots=True, kw_only=True)
class Agent:
    """Whatever a prompt depends on besides the conversation."""

    #: Names its plan among those of the thread's other agents.
    key: str
    model: ModelProfile
    system: BaseMessage | None = None
    tools: tuple[dict[str, Any], ...] = ()
    #: Cache breakpoints that its requests have outside their messages.
    markers: int = 0
    #: Whether we make the call, and so can pass a new window on to the model's server.
    resizable: bool = False
    #: A window of its own, in place of the manager's.
    window: int | None = None
    #: Whether a model that is known only by name may be called for a summary.
    may_call: bool = True
    #: Outside a run, the sizes of a system prompt and tools that are not at hand.
    fixed: tuple[int, int] | None = None

    @property
    def callable_model(self) -> ModelProfile | None:
        return self.model if self.may_call else None


@dataclass(frozen=True, slots=True)
class SavedAs:
    """A thread's messages and plans as its state holds them, which is what a snapshot keeps."""

    messages: Sequence[BaseMessage]
    plans: Mapping[str, Any]


@dataclass(slots=True, kw_only=True)
class Call:
    """Each step replaces `plan`, and changes nothing else."""

    scope: Scope
    agent: Agent
    log: Log
    plan: Plan
    settings: CompactionSettings
    #: The window that the thread's user chose.
    cap: int | None = None
    #: Names the log by how it opens, which tells it from the thread's others.
    opening: str = ""
    #: Whether the log is a sub-agent's or a subgraph's, rather than the thread's own.
    is_nested: bool = False
    saved_as: SavedAs | None = None
    config: RunnableConfig | None = None
    ends_on_task: bool = False
    #: What to recall by, if not the newest user message.
    query: str | None = None
    _planner: Planner | None = field(default=None, init=False)

    @property
    def planner(self) -> Planner:
        """The planner for the budget now in force. It remembers the latest views."""
        if self._planner is None or self._planner.frame.limit != self.plan.turn.limit:
            self._planner = Planner(self.log, self._frame(), self.settings)
        return self._planner

    @property
    def frame(self) -> Frame:
        return self.planner.frame

    def _frame(self) -> Frame:
        agent = self.agent
        frame = Frame.around(
            self.log,
            limit=self.plan.turn.limit,
            system=agent.system,
            tools=agent.tools,
            dialect=agent.model.dialect,
            ends_on_task=self.ends_on_task,
        )
        if agent.fixed is None:
            return frame
        system_tokens, tool_tokens = agent.fixed
        system_tokens = max(system_tokens, frame.system_tokens)
        return replace(frame, system_tokens=system_tokens, tool_tokens=tool_tokens)
