"""What a thread's model calls were sent, and why."""

from dataclasses import dataclass, replace
from typing import Any, Self

from langgraph_context.errors import NotFoundError
from langgraph_context.receipts.calls import ModelCall, SentMessage
from langgraph_context.web.access import Reached, Thread
from langgraph_context.web.views import fields_of
from langgraph_context.web.wire import routes_for
from langgraph_context.working.receipt import Fate, Receipt

routes = routes_for("receipts", "/sessions/{thread_id}")


@dataclass(frozen=True, slots=True, kw_only=True)
class SpanView:
    """The log's messages from `start` up to `stop`, which met one fate for one reason."""

    start: int
    stop: int
    fate: Fate
    reason: str
    tokens: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ReceiptView(Receipt):
    """What a prompt holds, what it leaves out, and why."""

    spans: tuple[SpanView, ...]  # type: ignore[assignment]

    @classmethod
    def of(cls, receipt: Receipt) -> Self:
        spans = tuple(SpanView(**span._asdict()) for span in receipt.spans)
        return cls(**fields_of(receipt, without=("spans",)), spans=spans)


@dataclass(frozen=True, slots=True, kw_only=True)
class CallView:
    call: ModelCall
    receipt: ReceiptView
    prompt: tuple[SentMessage, ...]
    tools: tuple[dict[str, Any], ...]
    #: How many recalled texts have since been deleted.
    erased: int
    #: Whether its positions are those of the thread's present messages.
    matches_log: bool


@routes.get("/receipt")
def explain_context(thread: Reached) -> ReceiptView:
    """The fate of each message in the context as it now stands."""
    receipt = thread.context.receipt()
    # Text from outside the thread may be another user's, or deleted since. Stored calls track both.
    own = tuple(item for item in receipt.recalled if item.position is not None)
    return ReceiptView.of(replace(receipt, recalled=own))


@routes.get("/calls")
def list_calls(thread: Reached) -> list[ModelCall]:
    """The recent model calls, newest first. In a shared thread, a user gets only their own."""
    calls = thread.ctx.receipts.calls(thread.id, **thread.tenant)
    return [call for call in calls if _may_see(thread, call)]


@routes.get("/calls/{call_id}")
def get_call(thread: Reached, call_id: str) -> CallView:
    """Exactly what the model was sent, with the receipt."""
    stored = thread.ctx.receipts.get(thread.id, call_id, **thread.tenant)
    if not _may_see(thread, stored.call):
        raise NotFoundError("This call was another user's. List your own for their ids.")
    return CallView(
        **fields_of(stored, without=("receipt",)),
        receipt=ReceiptView.of(stored.receipt),
        matches_log=_matches_log(thread, stored.call),
    )


def _may_see(thread: Thread, call: ModelCall) -> bool:
    """A prompt holds its user's memories, and what they said in other threads."""
    return thread.access.user_id in (None, call.user_id)


def _matches_log(thread: Thread, call: ModelCall) -> bool:
    sessions = thread.ctx.sessions
    found = sessions.get_session_messages(thread.id, 1, before=call.length, **thread.tenant)
    is_same = call.last_id is not None and [getattr(m, "id", None) for m in found] == [call.last_id]
    return is_same and not call.is_nested and call.length <= thread.session().messages
