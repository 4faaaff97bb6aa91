"""Closing a plan: what the next call must know of this one, to tell whether its prefix held."""

from langgraph_context.working.frame import Frame
from langgraph_context.working.log import Log, digest_of
from langgraph_context.working.plan import Plan
from langgraph_context.working.receipt import token_usage
from langgraph_context.working.render import View


def without_stale_thinking(log: Log, plan: Plan, frame: Frame) -> Plan:
    """Give up all thinking if the model binds it to a prefix, and the prefix has changed."""
    past, turn = plan.past, plan.turn
    if not turn.binds_thinking:
        return plan
    if turn.shape:
        changed = turn.shape != _shape(log, plan, frame, turn.length)
    else:
        # With no earlier prompt on record, the replies are taken to have seen the plain log.
        reply = log.newest("assistant") or 0
        changed = bool(past.cut or turn.masked) or any(at < reply for at in turn.shortened)
    return plan.without_thinking(0, len(log)) if changed else plan


def closed(log: Log, plan: Plan, frame: Frame, view: View) -> Plan:
    """Record in the plan that this view is the prompt that was sent."""
    return plan.but(
        length=len(log),
        digest=log.digest(),
        sent=view.total,
        answered=False,
        shape=_shape(log, plan, frame, len(log)),
        usage=token_usage(log, plan, frame, view),
        pinned=len(log.pinned_positions),
        fixed=(frame.system_tokens, frame.tool_tokens),
    )


def _shape(log: Log, plan: Plan, frame: Frame, length: int) -> str:
    """Digest what shaped the prompt of the first `length` messages, besides those messages."""
    past, turn = plan.past, plan.turn
    hidden = max(past.cut, turn.masked)
    return digest_of(
        frame.identity,
        (past.cut, past.summary, past.quotes, past.identifiers, past.task),
        (turn.masked, turn.past_limit),
        sorted((at, size) for at, size in turn.shortened.items() if at < length),
        [at for at in log.pinned_positions if at < hidden or at in turn.shortened],
    )[:12]
