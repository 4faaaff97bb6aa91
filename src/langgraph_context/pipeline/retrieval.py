"""The retrieve step: what is recalled for a new user turn, and what becomes of the last turn's."""

import time
from typing import TYPE_CHECKING

from langgraph_context.pipeline.call import Call
from langgraph_context.pipeline.tiers import Tiers
from langgraph_context.working.log import Log
from langgraph_context.working.messages import text_of
from langgraph_context.working.plan import Plan
from langgraph_context.working.render import View

if TYPE_CHECKING:
    from langgraph_context.memory.recall import Hidden

# Of the room: what a tool loop may add before recalled text has to give way.
_HEADROOM = 0.15
# Of the budget: the most that earlier turns' recalled text may go on taking.
_KEPT_SHARE = 0.1
# Of the budget: the most that is recalled under memory pressure, lest it refill what was freed.
_PRESSED_SHARE = 0.1
# A token's price where the provider has it cached, and where it must be written to the cache.
_READ_PRICE = 0.1
_WRITE_PRICE = 1.25


def retrieve(call: Call, tiers: Tiers) -> None:
    """Recall once for each user turn. Through that turn's tool loop the text stays as it is."""
    log, turn = call.log, call.plan.turn
    request = log.newest("user")
    if turn.pressure == "emergency":
        call.plan = call.plan.with_recalls({}, log)
        return
    if not tiers.recalls or request is None:
        return
    if request == len(log) - 1:
        # Nothing has answered it yet, so what an earlier attempt recalled binds nobody.
        call.plan = call.plan.with_recalls({**turn.recalls, request: ()}, log)
    elif request < turn.length or request in turn.recalls:
        return
    call.plan = _without_spent_recalls(call, request)
    view = call.planner.view(call.plan)
    if not tiers.has_database and not _hides_any(call.plan, view):
        return

    frame = call.frame
    room = frame.limit - view.total - (int(frame.room * _HEADROOM) if call.agent.tools else 0)
    if turn.pressure != "normal":
        room = min(room, int(frame.limit * _PRESSED_SHARE))
    # A task is the caller's, and no part of the thread that is indexed.
    indexed = log.without_last() if call.ends_on_task else log
    started = time.perf_counter()
    recall = tiers.memory.recaller.recall(
        call.scope,
        indexed,
        query=call.query,
        hidden=_hidden(call.plan, view, log),
        room=max(0, room),
        key=index_key(call),
    )
    for timer in tiers.recall_timers:
        timer(call.scope, time.perf_counter() - started)
    recalls = {**call.plan.turn.recalls, request: recall.items}
    call.plan = call.plan.with_recalls(recalls, log).degrading(*recall.degraded)


def index_key(call: Call) -> str:
    return call.opening if call.is_nested else ""


def _without_spent_recalls(call: Call, request: int) -> Plan:
    """Keep the text recalled for the turn before, or drop it, whichever bills less.

    Kept, it is read from the cache by every call until the next compaction. Dropped, the turn on
    which it rode is written to the cache once more.
    """
    plan, log, planner = call.plan, call.log, call.planner
    if (last := plan.spent_recall(log)) is None:
        return plan
    recalls = plan.turn.recalls
    without = plan.with_recalls({**recalls, last: ()}, log)
    # Text from elsewhere may be deleted at any time, and must not linger.
    if any(item.position is None for item in recalls[last]):
        return without
    view = planner.view(plan)
    recalled = [piece.tokens for piece in view.pieces if piece.form == "recalled"]
    if not recalled or sum(recalled) > call.frame.limit * _KEPT_SHARE:
        return without
    rewritten = max(0, log.tokens_before(plan.turn.length) - log.tokens_before(last))
    calls = sum(entry.role == "assistant" for entry in log[last:request])
    growth = (log.tokens_before(request) - log.tokens_before(last)) / max(1, calls)
    calls_left = (planner.limits.trigger - planner.size(plan)) / max(1.0, growth)
    keeping = recalled[-1] * _READ_PRICE * max(1.0, calls_left)
    return plan if keeping < rewritten * (_WRITE_PRICE - _READ_PRICE) else without


def _hides_any(plan: Plan, view: View) -> bool:
    return bool(plan.past.cut) or any(p.form in ("masked", "shortened") for p in view.pieces)


def _hidden(plan: Plan, view: View, log: Log) -> "Hidden":
    from langgraph_context.memory.recall import Hidden

    shown = {piece.position: piece for piece in view.pieces if piece.position is not None}
    recalled_before = (item for items in plan.turn.recalls.values() for item in items)
    notes = [text_of(piece.message) for piece in view.pieces if piece.form == "past"]
    notes += [
        log[item.position].text[slice(*item.span or (None,))]
        for item in recalled_before
        if item.position is not None
    ]
    return Hidden(
        cut=plan.past.cut,
        kept=tuple(at for at in shown if at < plan.past.cut),
        shortened={at: text_of(p.message) for at, p in shown.items() if p.form != "whole"},
        note="\n".join(notes),
    )
