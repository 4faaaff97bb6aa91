"""Handing a view out: as messages of the caller's own, with their receipt."""

from langgraph_context.working.breakpoints import with_breakpoints
from langgraph_context.working.frame import Frame
from langgraph_context.working.log import Log
from langgraph_context.working.messages import copy_message
from langgraph_context.working.plan import Plan
from langgraph_context.working.receipt import WorkingContext, write_receipt
from langgraph_context.working.render import View


def working_context(
    log: Log, plan: Plan, frame: Frame, view: View, *, markers: int = 0
) -> WorkingContext:
    """`markers` counts the cache breakpoints that the request has outside its messages."""
    messages = [copy_message(message) for message in view.messages]
    if frame.dialect.cache_breakpoints:
        messages = with_breakpoints(messages, taken=markers)
    return WorkingContext(messages=messages, receipt=write_receipt(log, plan, frame, view))
