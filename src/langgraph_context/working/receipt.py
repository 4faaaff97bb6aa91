"""A compiled prompt, and the receipt that explains it."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_context.displayable import Displayable
from langgraph_context.errors import NotFoundError
from langgraph_context.working.frame import Frame
from langgraph_context.working.log import Log
from langgraph_context.working.plan import CompactionReport, Plan
from langgraph_context.working.recalled import Recalled
from langgraph_context.working.render import View

Fate = Literal["kept", "shortened", "masked", "summarised", "dropped", "omitted"]

SECTIONS = ("system", "tools", "session", "memory", "task")


class Span(NamedTuple):
    """The log's messages from `start` up to `stop`, which met one fate for one reason."""

    start: int
    stop: int
    fate: Fate
    reason: str
    #: What they take in the prompt. A summary's tokens are in `Receipt.summary_tokens`.
    tokens: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Receipt(Displayable):
    """What a prompt holds, what it leaves out, and why."""

    model: str | None
    window: int
    reply_tokens: int
    #: Tokens in all (`total`) and by section: `system`, `tools`, `session`, `memory` and `task`.
    token_usage: Mapping[str, int]
    #: How the tokens were counted.
    counted_by: str
    #: The fate of every message in the log, in order.
    spans: tuple[Span, ...]
    #: What stands in for the messages that have left, and its share of `session`.
    summary: str
    summary_tokens: int
    #: The user's earlier words that are quoted beside the summary.
    quotes: tuple[str, ...]
    recalled: tuple[Recalled, ...]
    #: The latest compaction, and whether it happened for this prompt.
    compaction: CompactionReport | None
    compacted: bool
    notes: tuple[str, ...]
    #: Each part that failed or was late, and what served in its place.
    degraded: tuple[str, ...]

    @property
    def budget(self) -> int:
        """The most that the prompt could take."""
        return self.window - self.reply_tokens

    def why(self, position: int) -> Span:
        """Return what became of the message at this position in the log."""
        if not self.spans or not 0 <= position < self.spans[-1].stop:
            raise NotFoundError(f"The log has no message {position}. The first is 0.")
        return self.spans[bisect_right(self.spans, position, key=lambda span: span.start) - 1]

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {"spans": [span._asdict() for span in self.spans]}

    def __str__(self) -> str:
        usage = self.token_usage
        lines = [
            f"{usage['total']:,} of {self.budget:,} tokens ({usage['total'] / self.budget:.0%}); "
            f"window {self.window:,}, reply {self.reply_tokens:,}; counted by {self.counted_by}",
            "  " + ", ".join(f"{section} {usage[section]:,}" for section in SECTIONS),
        ]
        for start, stop, fate, reason, _ in self.spans:
            which = f"message {start}" if stop == start + 1 else f"messages {start}-{stop - 1}"
            lines.append(f"  {which} {fate}: {reason}")
        if self.recalled:
            facts = sum(item.kind == "memory" for item in self.recalled)
            lines.append(f"  recalled: {facts} memories, {len(self.recalled) - facts} passages")
        lines += (f"  note: {note}" for note in self.notes)
        lines += (f"  degraded: {cause}" for cause in self.degraded)
        return "\n".join(lines)


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkingContext(Displayable):
    """One prompt, ready for a model. The messages are the caller's to keep or change."""

    messages: list[BaseMessage]
    receipt: Receipt

    @property
    def token_usage(self) -> dict[str, int]:
        """Tokens in all (`total`) and by section."""
        return dict(self.receipt.token_usage)


def token_usage(log: Log, plan: Plan, frame: Frame, view: View) -> dict[str, int]:
    """Return the sections as the provider should count them. What it adds unseen is `system`."""
    calibration = plan.turn.calibration
    ends_on_task = frame.ends_on_task and view.pieces[-1].position == len(log) - 1
    task, memory = view.pieces[-1].tokens if ends_on_task else 0, view.tokens_of("recalled")
    counted = {
        "tools": frame.tool_tokens,
        "session": max(0, view.total - frame.fixed - memory - task),
        "memory": memory,
        "task": task,
    }
    # Merging saves a message's overhead, which is then taken off what rode on the other.
    counted["memory"] -= max(0, sum(counted.values()) + frame.system_tokens - view.total)
    usage = {section: int(tokens * calibration.ratio) for section, tokens in counted.items()}
    total = calibration.corrected(view.total)
    return {"total": total, "system": total - sum(usage.values()), **usage}


def write_receipt(log: Log, plan: Plan, frame: Frame, view: View) -> Receipt:
    past, turn, counter = plan.past, plan.turn, log.counter
    counted_by = counter.name
    if turn.calibration.base_counted:
        counted_by += ", corrected by the provider's figures"
    notes = [*turn.notes, *(f"{what}: {times}" for what, times in view.repairs.items())]
    if counter.is_fallback:
        notes.append("No tokenizer could be loaded, so counts are characters/4 and may be far off.")
    recalled = [item for items in turn.recalls.values() for item in items]
    return Receipt(
        model=turn.model,
        window=turn.window,
        reply_tokens=turn.reply,
        token_usage=token_usage(log, plan, frame, view),
        counted_by=counted_by,
        spans=tuple(_joined(_spans(log, plan, frame, view))),
        summary=past.summary,
        summary_tokens=view.tokens_of("past"),
        quotes=tuple(log[at].text[start:end] for at, start, end in past.quotes),
        recalled=tuple(_with_text(item, log) for item in recalled),
        compaction=past.report,
        compacted=turn.compacted,
        notes=tuple(notes),
        degraded=turn.degraded,
    )


def _with_text(item: Recalled, log: Log) -> Recalled:
    if item.position is None:
        return item
    return replace(item, text=log[item.position].text[slice(*item.span or (None,))])


def _spans(log: Log, plan: Plan, frame: Frame, view: View) -> Iterator[Span]:
    past = plan.past
    shown = {piece.position: piece for piece in view.pieces if piece.position is not None}
    gone: Fate = "summarised" if past.summary else "dropped"
    start = 0
    # Only the exceptions before the cut are visited, so a long past costs nothing.
    for at in sorted({*shown, *frame.hoisted, *range(past.cut, len(log))}):
        if start < at:
            yield Span(start, at, gone, "older than the cut")
        start = at + 1
        entry, piece = log[at], shown.get(at)
        if at in frame.hoisted:
            yield Span(at, start, "kept", "part of the system message")
        elif piece is None:
            yield Span(at, start, "omitted", _WHY_OMITTED.get(entry.role, "empty"))
        elif piece.form == "shortened":
            reason = f"its {entry.tokens:,} tokens would crowd out the rest"
            yield Span(at, start, "shortened", reason, piece.tokens)
        elif piece.form == "masked":
            yield Span(at, start, "masked", "an old tool result", piece.tokens)
        else:
            yield Span(at, start, "kept", _why_kept(at, log, plan), piece.tokens)


_WHY_OMITTED = {
    "command": "a command or its answer",
    "system": "a system message that is repeated or outdated",
    "tool": "a result that answers no call",
}


def _why_kept(position: int, log: Log, plan: Plan) -> str:
    if log[position].pinned:
        return "pinned"
    if position == plan.past.task:
        return "the request that started the tool loop"
    return "recent" if position >= plan.past.cut else "belongs with a pinned message"


def _joined(spans: Iterator[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and (last := joined[-1])[2:4] == span[2:4]:
            joined[-1] = last._replace(stop=span.stop, tokens=last.tokens + span.tokens)
        else:
            joined.append(span)
    return joined
