"""Hands each compiled prompt to the receipt store, and has that store erased with the rest."""

from langgraph_context.pipeline.call import Call
from langgraph_context.pipeline.erasure import Erasure
from langgraph_context.pipeline.steps import Pipeline
from langgraph_context.receipts.calls import Compiled
from langgraph_context.receipts.store import ReceiptStore
from langgraph_context.working.receipt import WorkingContext


def record_receipts(store: ReceiptStore, pipeline: Pipeline, erasure: Erasure) -> None:
    def record(call: Call, work: WorkingContext) -> None:
        # Without a thread's id, nothing could find the rows again to erase them.
        if call.scope.thread_id is not None:
            store.backlog.add(_compiled(call, work))

    if store.settings.enabled:
        pipeline.observers.append(record)
    pipeline.tiers.sessions.erasers.append(store.erase)
    erasure.leftovers.append(store.erase)


def _compiled(call: Call, work: WorkingContext) -> Compiled:
    return Compiled(
        scope=call.scope,
        agent=call.agent.key,
        is_nested=call.is_nested,
        log=call.log,
        length=len(call.log) - call.ends_on_task,
        # Not `work.messages`, which the caller may change before they are stored.
        view=call.planner.view(call.plan),
        markers=call.agent.markers if call.frame.dialect.cache_breakpoints else None,
        tools=call.agent.tools,
        receipt=work.receipt,
    )
