"""The plan: the few decisions that turn a log into a prompt, and their stored form."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Self

from langgraph_context.errors import StorageError
from langgraph_context.working.calibration import Calibration
from langgraph_context.working.log import Log
from langgraph_context.working.recalled import Recalled, dump_recalled, load_recalled

PLAN_VERSION = 1

Pressure = Literal["normal", "compress", "shrink", "emergency"]


class Quote(NamedTuple):
    """A stretch of a user's message, by position in the log and offsets in its text."""

    position: int
    start: int
    end: int


@dataclass(frozen=True, slots=True, kw_only=True)
class CompactionReport:
    """What one compaction did, or would do. It covers the messages from `start` up to `stop`."""

    strategy: str
    reason: str
    start: int
    stop: int
    tokens_before: int
    tokens_after: int
    #: The summariser's name, "extractive", or None where no summary was written.
    model: str | None = None
    seconds: float = 0.0
    #: The share of the source's names, numbers and identifiers that a model's summary holds.
    retention: float | None = None
    created_at: str | None = None

    @property
    def ratio(self) -> float:
        """The prompt's size afterwards, as a share of its size before."""
        return self.tokens_after / self.tokens_before if self.tokens_before else 1.0

    def __str__(self) -> str:
        author = f", summary by {self.model}" if self.model else ""
        return (
            f"{self.tokens_before:,} to {self.tokens_after:,} tokens ({self.ratio:.0%}), "
            f"{self.stop - self.start:,} messages, {self.strategy}{author}, {self.seconds:.2f} s"
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Past:
    """What stands in for the messages before the cut. It changes only at a compaction."""

    cut: int = 0
    #: Of the messages before the cut. When they change, all of this is void.
    digest: str = ""
    summary: str = ""
    #: The model that wrote the summary. None for an extractive one.
    author: str | None = None
    #: While an extractive summary stands in for a model's: that one's aim and most, in tokens.
    awaits: tuple[int, int] | None = None
    quotes: tuple[Quote, ...] = ()
    identifiers: tuple[str, ...] = ()
    #: The request that started the tool loop in which the cut fell.
    task: int | None = None
    #: The prompt budget that called for this compaction.
    budget: int = 0
    report: CompactionReport | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    """What may change with each model call."""

    # The log as the last prompt saw it, and that prompt's size by our own count.
    length: int = 0
    digest: str = ""
    sent: int = 0
    #: A digest of every choice that shaped the last prompt. While it holds, prompts only grow.
    shape: str = ""
    #: Whether the reply to that prompt has been taken note of.
    answered: bool = False

    model: str | None = None
    window: int = 0
    reply: int = 0
    #: While the user holds the window down: the most to which they may raise it.
    max_window: int | None = None
    pressure: Pressure = "normal"
    #: While the guard holds the window down: what it would be otherwise.
    full_window: int | None = None
    #: Whether pressure has just risen, which calls for a compaction.
    pressed: bool = False
    #: Whether the model takes a thinking block only after the prefix that it was written for.
    binds_thinking: bool = False
    calibration: Calibration = field(default_factory=Calibration)
    # Lessons from the provider's refusals: its real window, and the most by our own count that
    # it takes.
    learned_window: int | None = None
    learned_limit: int | None = None

    #: Tool results before this position are masked.
    masked: int = 0
    #: The size to which each oversized message is shortened, by position.
    shortened: Mapping[int, int] = field(default_factory=dict)
    #: A bound on the summary and quotes, while an oversized turn needs their room.
    past_limit: int | None = None
    #: The stretches of the log, as start and stop, whose thinking is gone for good.
    thinking_gone: tuple[tuple[int, int], ...] = ()
    #: Recalled text, by the position of the user message on which it rides.
    recalls: Mapping[int, tuple[Recalled, ...]] = field(default_factory=dict)
    #: The cut for which a summary is being prepared.
    next_cut: int | None = None
    #: The highest threshold that has been announced since the prompt was last below it.
    alert: int = 0

    # The receipt's figures and remarks.
    usage: Mapping[str, int] = field(default_factory=dict)
    #: The system prompt's and the tools' sizes by our own count, for work outside a run.
    fixed: tuple[int, int] = (0, 0)
    #: How many of the first `length` messages are pinned, so that a status need not read them.
    pinned: int = 0
    compacted: bool = False
    notes: tuple[str, ...] = ()
    degraded: tuple[str, ...] = ()

    @property
    def budget(self) -> int:
        return self.window - self.reply

    @property
    def limit(self) -> int:
        """The most that a prompt may take by our own count, for the provider's count to fit."""
        limit = self.calibration.within(self.budget).counted_limit(self.budget)
        return min(limit, self.learned_limit or limit)


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """One agent's view of one conversation."""

    past: Past = field(default_factory=Past)
    turn: Turn = field(default_factory=Turn)

    def but(self, **changes: Any) -> Self:
        """Return this plan with some fields of its turn changed."""
        return replace(self, turn=replace(self.turn, **changes))

    def noting(self, *notes: str) -> Self:
        return self.but(notes=tuple(dict.fromkeys((*self.turn.notes, *notes)))) if notes else self

    def degrading(self, *causes: str) -> Self:
        degraded = tuple(dict.fromkeys((*self.turn.degraded, *causes)))
        return self.but(degraded=degraded) if causes else self

    def without_thinking(self, start: int, stop: int) -> Self:
        """Give up the thinking from `start` up to `stop`, which is the end of the log."""
        earlier = [span for span in self.turn.thinking_gone if span[0] < start]
        if earlier and earlier[-1][1] >= start:
            start = earlier.pop()[0]
        return self.but(thinking_gone=(*earlier, (start, stop)))

    def with_recalls(self, recalls: Mapping[int, tuple[Recalled, ...]], log: Log) -> Self:
        """Change what is recalled, and give up the thinking that was bound to it as it was."""
        old = self.turn.recalls
        changed = [at for at in {*old, *recalls} if old.get(at) != recalls.get(at)]
        plan = self.but(recalls={at: items for at, items in recalls.items() if items})
        if changed and self.turn.binds_thinking and min(changed) < len(log) - 1:
            return plan.without_thinking(min(changed), len(log))
        return plan

    def spent_recall(self, log: Log) -> int | None:
        """Return where the last prompt's turn has its recalled text, if a new turn has begun."""
        turn, request = self.turn, log.newest("user") or 0
        if not turn.recalls or not (last := max(turn.recalls)) < turn.length <= request:
            return None
        return None if any(entry.role == "user" for entry in log[last + 1 : turn.length]) else last

    def before(self, position: int, log: Log) -> Self:
        """Forget the messages from `position` on, such as a task that the log will not hold."""
        turn = self.turn
        return self.but(
            length=position,
            digest=log.digest(position),
            shortened={at: size for at, size in turn.shortened.items() if at < position},
            recalls={at: items for at, items in turn.recalls.items() if at < position},
        )

    def reopened(self, log: Log) -> Self:
        """Undo every cut, mask and shortening. The whole log counts as newly arrived."""
        blank = replace(self, past=Past()).with_recalls({}, log)
        return blank.but(**_UNPLANNED, shape="reopened", compacted=True)

    def renders_as(self, other: Self) -> bool:
        """Say whether two plans make the same choices, and so give the same prompt."""
        return _choices(self) == _choices(other)

    def reach(self, log: Log) -> int:
        """Return how much of this log the last prompt saw, or -1 if it saw another."""
        return self.turn.length if log.begins_with(self.turn.length, self.turn.digest) else -1

    def is_for(self, log: Log) -> bool:
        """Say whether the last prompt was compiled for exactly this log."""
        return self.turn.length == len(log) and self.turn.digest == log.digest()

    def checked_against(self, log: Log) -> Self:
        """Drop whatever an edit, a fork or a clear has made untrue."""
        past, turn = self.past, self.turn
        newest = log.newest("user", "assistant") or 0
        if past.cut > newest or not log.begins_with(past.cut, past.digest):
            past = Past()
        if not log.begins_with(turn.length, turn.digest):
            gone = ((0, len(log)),) if turn.thinking_gone else ()
            turn = replace(turn, **_UNPLANNED, shape="edited", thinking_gone=gone)
        return replace(self, past=past, turn=turn)

    def dump(self) -> dict[str, dict[str, Any]]:
        """Return the two parts as plain JSON, without the fields that have their default."""
        past, turn = _changed_fields(self.past), _changed_fields(self.turn)
        if self.past.report:
            past["report"] = asdict(self.past.report)
        if self.turn.recalls:
            turn["recalls"] = [
                [at, dump_recalled(items)] for at, items in self.turn.recalls.items()
            ]
        if self.turn.shortened:
            turn["shortened"] = _listed(tuple(self.turn.shortened.items()))
        return {"past": past, "turn": turn}

    @classmethod
    def load(cls, past: Mapping[str, Any] | None, turn: Mapping[str, Any] | None) -> Self:
        """Read the parts that `dump` gave. A missing one is blank."""
        return cls(past=_load(Past, past), turn=_load(Turn, turn))


_UNPLANNED: dict[str, Any] = {
    "length": 0,
    "digest": "",
    "sent": 0,
    "masked": 0,
    "shortened": {},
    "past_limit": None,
    "recalls": {},
    "next_cut": None,
}
_choices = attrgetter(
    *(f"past.{name}" for name in ("cut", "summary", "quotes", "identifiers", "task")),
    *(f"turn.{name}" for name in ("masked", "shortened", "past_limit", "thinking_gone", "recalls")),
)
_READERS: dict[str, Any] = {
    "quotes": lambda quotes: tuple(Quote(*quote) for quote in quotes),
    "report": lambda report: CompactionReport(**report),
    "calibration": lambda values: Calibration(*values),
    "recalls": lambda pairs: {at: tuple(load_recalled(items)) for at, items in pairs},
    "shortened": dict,
    "thinking_gone": lambda spans: tuple(map(tuple, spans)),
    **dict.fromkeys(("identifiers", "awaits", "fixed", "notes", "degraded"), tuple),
}
_BLANK = {Past: Past(), Turn: Turn()}


def _changed_fields(part: Past | Turn) -> dict[str, Any]:
    blank = _BLANK[type(part)]
    values = ((item.name, getattr(part, item.name)) for item in fields(part))
    changed = {name: _listed(value) for name, value in values if value != getattr(blank, name)}
    return {"version": PLAN_VERSION, **changed}


def _listed(value: Any) -> Any:
    return [_listed(item) for item in value] if isinstance(value, tuple) else value


def _load(part: type[Any], stored: Mapping[str, Any] | None) -> Any:
    if not stored:
        return part()
    if stored["version"] > PLAN_VERSION:
        raise StorageError(
            f"This thread's plan has format version {stored['version']}, and this release reads "
            f"up to {PLAN_VERSION}. Upgrade langgraph-context."
        )
    values = {item.name: stored[item.name] for item in fields(part) if item.name in stored}
    return part(**{k: _READERS[k](v) if k in _READERS else v for k, v in values.items()})
