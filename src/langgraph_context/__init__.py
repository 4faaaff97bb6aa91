"""Context management for LangGraph agents: prompts that fit, on a log that loses nothing."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langgraph_context.compiler import WorkingContextCompiler
    from langgraph_context.compress.settings import CompactionSettings
    from langgraph_context.compress.strategies import Strategy
    from langgraph_context.errors import BudgetError, ContextError, MemoryPressureError
    from langgraph_context.events import Event
    from langgraph_context.gpu.settings import GuardSettings
    from langgraph_context.graph.state import ContextPlan, ContextState
    from langgraph_context.graph.status import Status
    from langgraph_context.manager import ContextManager
    from langgraph_context.memory.entry import MemoryEntry
    from langgraph_context.memory.long_term import LongTermMemory
    from langgraph_context.memory.settings import MemorySettings
    from langgraph_context.models.counting import CountingSettings
    from langgraph_context.receipts.settings import ReceiptSettings
    from langgraph_context.sessions.settings import SnapshotSettings
    from langgraph_context.sessions.store import SessionStore
    from langgraph_context.working.convert import pin
    from langgraph_context.working.receipt import Receipt, WorkingContext

__all__ = [
    "BudgetError",
    "CompactionSettings",
    "ContextError",
    "ContextManager",
    "ContextPlan",
    "ContextState",
    "CountingSettings",
    "Event",
    "GuardSettings",
    "LongTermMemory",
    "MemoryEntry",
    "MemoryPressureError",
    "MemorySettings",
    "Receipt",
    "ReceiptSettings",
    "SessionStore",
    "SnapshotSettings",
    "Status",
    "Strategy",
    "WorkingContext",
    "WorkingContextCompiler",
    "pin",
]

# Each is imported at first use, so that the command line answers --help without LangChain.
_MODULES = {
    "compiler": ("WorkingContextCompiler",),
    "compress.settings": ("CompactionSettings",),
    "compress.strategies": ("Strategy",),
    "errors": ("BudgetError", "ContextError", "MemoryPressureError"),
    "events": ("Event",),
    "gpu.settings": ("GuardSettings",),
    "graph.state": ("ContextPlan", "ContextState"),
    "graph.status": ("Status",),
    "manager": ("ContextManager",),
    "memory.entry": ("MemoryEntry",),
    "memory.long_term": ("LongTermMemory",),
    "memory.settings": ("MemorySettings",),
    "models.counting": ("CountingSettings",),
    "receipts.settings": ("ReceiptSettings",),
    "sessions.settings": ("SnapshotSettings",),
    "sessions.store": ("SessionStore",),
    "working.convert": ("pin",),
    "working.receipt": ("Receipt", "WorkingContext"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
