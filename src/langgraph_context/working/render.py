"""The view: a pure function from a log, a plan and a frame to a valid prompt."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from langgraph_context.working import repair, shorten
from langgraph_context.working.frame import Frame
from langgraph_context.working.log import Entry, Log
from langgraph_context.working.messages import has_thinking
from langgraph_context.working.past import past_note
from langgraph_context.working.plan import Plan
from langgraph_context.working.recalled import render_recalled
from langgraph_context.working.rounds import Round, rounds_between, rounds_holding

#: Whole, shortened and masked pieces come from the log. The others are ours.
Form = Literal["whole", "shortened", "masked", "past", "recalled", "filler"]

# A placeholder would save too little on a smaller result.
_MIN_MASKED_TOKENS = 80
OPENER = "(The conversation begins.)"
CLOSER = "(Continue.)"
_INTERRUPTED = "(Interrupted.)"


class Piece(NamedTuple):
    """A message before it is merged with its neighbours."""

    message: BaseMessage
    tokens: int
    form: Form
    #: Its position in the log, if it comes from there.
    position: int | None = None
    #: The position of the round with which it stays or goes.
    round: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class View:
    """A prompt and its parts. The messages share objects with the log: copy before handing out."""

    messages: list[BaseMessage]
    pieces: list[Piece]
    #: The rounds from the cut on.
    rounds: list[Round]
    repairs: Counter[str]
    #: The whole prompt, tool schemas included, by our own count.
    total: int

    def tokens_of(self, form: Form) -> int:
        return sum(piece.tokens for piece in self.pieces if piece.form == form)

    @property
    def unrecalled(self) -> int:
        """The size that thresholds judge: everything but recalled text."""
        return self.total - self.tokens_of("recalled")


def render(log: Log, plan: Plan, frame: Frame) -> View:
    return _Renderer(log, plan, frame).view()


class _Renderer:
    def __init__(self, log: Log, plan: Plan, frame: Frame) -> None:
        self.log, self.past, self.turn, self.frame = log, plan.past, plan.turn, frame
        self.repairs: Counter[str] = Counter()
        self.call_ids: set[str] = set()

    def view(self) -> View:
        log, past = self.log, self.past
        held = [at for at in (*log.pinned_positions, past.task) if at is not None and at < past.cut]
        recent = rounds_between(log, past.cut, len(log))

        pieces = []
        if past.cut:
            note = past_note(past, log, limit=self.turn.past_limit)
            pieces.append(self._ours(HumanMessage(note), "past"))
        for current in (*rounds_holding(log, held, past.cut), *recent):
            pieces += self._round(current)
        pieces = list(self._with_fillers(pieces))

        messages, tokens = self._alternating(pieces)
        total = self.frame.fixed + tokens
        return View(
            messages=messages, pieces=pieces, rounds=recent, repairs=self.repairs, total=total
        )

    def _round(self, current: Round) -> list[Piece]:
        at, dialect = current.position, self.frame.dialect
        memo = self.log.entries[at].memo
        is_plain = not (current.results or at in self.turn.recalls or at in self.turn.shortened)
        # Most messages are sent as they are in prompt after prompt.
        if (
            is_plain
            and (known := memo.get("plain"))
            and (known[0] is dialect or known[0] == dialect)
        ):
            return [known[1]]
        first = self._from_log(at, at)
        if repair.is_empty(first.message):
            return []
        if is_plain and not has_thinking(self.log.entries[at].message):
            memo["plain"] = (dialect, first)
        if not isinstance(first.message, AIMessage):
            recalled = render_recalled(self.turn.recalls.get(at, ()), self.log)
            return [self._ours(HumanMessage(recalled), "recalled"), first] if recalled else [first]

        calls = self._with_portable_ids(first.message.tool_calls, at)
        if calls != first.message.tool_calls:
            first = self._changed(first, repair.with_calls(first.message, calls))
        answers = zip(calls, current.results, strict=True)
        return [first, *(self._result(call, result, at) for call, result in answers)]

    def _with_portable_ids(self, calls: list[ToolCall], at: int) -> list[ToolCall]:
        portable = []
        for index, call in enumerate(calls):
            call_id = repair.portable_id(
                call["id"], seed=f"{at}.{index}", taken=self.call_ids, dialect=self.frame.dialect
            )
            self.call_ids.add(call_id)
            if call_id != call["id"]:
                self.repairs["call ids replaced"] += 1
                call = call.copy()
                call["id"] = call_id
            portable.append(call)
        return portable

    def _result(self, call: ToolCall, position: int | None, at: int) -> Piece:
        if position is None:
            self.repairs["unanswered calls answered"] += 1
            answer = ToolMessage(
                repair.NO_RESULT, tool_call_id=call["id"], name=call["name"], status="error"
            )
            return self._ours(answer, "filler")._replace(round=at)
        piece = self._from_log(position, at)
        if not piece.message.content:
            self.repairs["empty results filled"] += 1
            piece = self._changed(piece, repair.with_content(piece.message, repair.NO_OUTPUT))
        if getattr(piece.message, "tool_call_id", None) != call["id"]:
            renamed = piece.message.model_copy(update={"tool_call_id": call["id"]})
            piece = self._changed(piece, renamed)
        return piece

    def _from_log(self, position: int, at: int) -> Piece:
        entry, counter, readable = self.log.entries[position], self.log.counter, self.frame.readable
        piece = Piece(entry.message, entry.tokens, "whole", position, at)
        old = position < max(self.turn.masked, self.past.cut)
        limit = self.turn.shortened.get(position, entry.tokens)
        if entry.pinned:
            pass
        elif old and entry.role == "tool" and entry.tokens >= _MIN_MASKED_TOKENS:
            message = _memoised(
                entry, "masked", readable, lambda: shorten.masked(entry, counter, readable=readable)
            )
            piece = self._changed(piece._replace(form="masked"), message)
        elif entry.tokens > limit:
            message = _memoised(
                entry,
                "shortened",
                (limit, readable),
                lambda: shorten.shortened(entry, limit, counter, readable=readable),
            )
            short = self._changed(piece._replace(form="shortened"), message)
            piece = short if short.tokens < piece.tokens else piece

        message = repair.sendable(piece.message, self.frame.dialect)
        gone = any(start <= position < stop for start, stop in self.turn.thinking_gone)
        if gone and has_thinking(message):
            self.repairs["messages sent without their thinking"] += 1
            message = repair.without_thinking(message)
        return piece if message is piece.message else self._changed(piece, message)

    def _with_fillers(self, pieces: list[Piece]) -> Iterator[Piece]:
        """Open on a user's message, and close on something that the model can answer."""
        if not pieces or pieces[0].message.type != "human":
            self.repairs["opening user message added"] += 1
            yield self._ours(HumanMessage(OPENER), "filler")
        previous = ""
        for piece in pieces:
            turns = (previous, piece.message.type)
            if self.frame.dialect.strict_alternation and turns == ("tool", "human"):
                yield self._ours(AIMessage(_INTERRUPTED), "filler")
            yield piece
            previous = piece.message.type
        if previous == "ai":
            self.repairs["closing user message added"] += 1
            yield self._ours(HumanMessage(CLOSER), "filler")

    def _alternating(self, pieces: list[Piece]) -> tuple[list[BaseMessage], int]:
        """Return the finished messages, and their size without the system message."""
        messages: list[BaseMessage] = []
        tokens = 0
        for kind, neighbours in groupby(pieces, key=lambda piece: piece.message.type):
            run = list(neighbours)
            if kind == "tool" or len(run) == 1:
                messages += (piece.message for piece in run)
                tokens += sum(piece.tokens for piece in run)
            else:
                messages.append(repair.merged([piece.message for piece in run]))
                tokens += self.log.counter.message(messages[-1])

        if (system := self.frame.system) and self.frame.dialect.no_system_role:
            messages[0] = repair.merged([HumanMessage(system.content), messages[0]])
        elif system:
            messages.insert(0, system)
        return messages, tokens

    def _ours(self, message: BaseMessage, form: Form) -> Piece:
        return Piece(message, self.log.counter.message(message), form)

    def _changed(self, piece: Piece, message: BaseMessage) -> Piece:
        return piece._replace(message=message, tokens=self.log.counter.message(message))


def _memoised(
    entry: Entry, form: str, variant: object, make: Callable[[], BaseMessage]
) -> BaseMessage:
    """Keep the latest variant of a smaller form, as each later prompt needs it again."""
    remembered: tuple[object, BaseMessage] | None = entry.memo.get(form)
    if remembered is None or remembered[0] != variant:
        remembered = entry.memo[form] = (variant, make())
    return remembered[1]
