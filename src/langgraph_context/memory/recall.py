"""What comes back into a prompt for one user turn."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from itertools import chain
from typing import TypeVar

import numpy as np

from langgraph_context.memory.elsewhere import Elsewhere, Fact, Found, Said
from langgraph_context.memory.jobs import cause_of
from langgraph_context.memory.observer import Observer
from langgraph_context.memory.packing import Candidate, pack
from langgraph_context.memory.passages import best_excerpt
from langgraph_context.memory.patience import Patience
from langgraph_context.memory.query import Query, queries_for
from langgraph_context.memory.ranking import ranked
from langgraph_context.memory.relevance import Asked, Flags, Match
from langgraph_context.memory.settings import MemorySettings
from langgraph_context.memory.space import VectorSpace
from langgraph_context.memory.thread_index import ThreadIndex
from langgraph_context.scope import Scope
from langgraph_context.working.log import Log
from langgraph_context.working.messages import created_at
from langgraph_context.working.recalled import Recalled

T = TypeVar("T")

_LEAST_ROOM = 32
# Recalled text is never cached, so a remark gets a quarter of a question's room, or this.
_REMARK_ROOM = 400
# The first call may have to start the embedded server and migrate it.
_FIRST_WAIT = 15.0


@dataclass(frozen=True, slots=True)
class Hidden:
    """What a prompt leaves out of its log: all before `cut`, but for the positions `kept`."""

    cut: int = 0
    kept: Collection[int] = ()
    #: The text that is shown of each shortened or masked message, by position.
    shortened: Mapping[int, str] = field(default_factory=dict)
    #: The note that stands for the messages before the cut, which may quote some.
    note: str = ""


@dataclass(frozen=True, slots=True)
class Recall:
    items: tuple[Recalled, ...] = ()
    #: The size of the message that the items make.
    tokens: int = 0
    #: What went wrong, for the receipt.
    degraded: tuple[str, ...] = ()


class Recaller:
    """No failure gets out of `recall` or `observe`, and neither waits long for anything."""

    def __init__(
        self,
        observer: Observer,
        elsewhere: Elsewhere | None,
        space: VectorSpace,
        settings: MemorySettings,
        timeout: float | None,
    ) -> None:
        self._observer = observer
        self._elsewhere = elsewhere
        self._space = space
        self._settings = settings
        self._timeout = timeout
        self._patience = Patience(first_wait=_FIRST_WAIT)

    def observe(self, scope: Scope, log: Log) -> tuple[str, ...]:
        """Index what is new in a thread's main log, and return what went wrong."""
        return self._observe(self._observer.open(scope, log, ""), scope, log, "")

    def await_reply(self, scope: Scope, log: Log, key: str) -> Callable[[Log], tuple[str, ...]]:
        """Return an `observe` for this log with its reply, which an erasure meanwhile cancels."""
        index = self._observer.open(scope, log, key)
        return lambda answered: self._observe(index, scope, answered, key, ending=True)

    def recall(
        self,
        scope: Scope,
        log: Log,
        *,
        room: int,
        query: str | None = None,
        hidden: Hidden | None = None,
        key: str = "",
    ) -> Recall:
        """Return what the query needs and the prompt lacks. By default it is the newest turn."""
        index = self._observer.open(scope, log, key)
        degraded: list[str] = []
        hidden, room = hidden or Hidden(), min(room, self._settings.max_tokens)
        queries = _queries(log, query) if self._settings.recall and room >= _LEAST_ROOM else []
        has_past = bool(hidden.cut or hidden.shortened)

        def stored(read: Callable[[], T]) -> T | None:
            return self._try(read, scope.tenant, degraded, "Stored memories were not searched")

        elsewhere = self._elsewhere
        sources = (queries and elsewhere and stored(lambda: elsewhere.sources(scope))) or []
        by_vector = bool(sources) or self._observer.embeds(scope)
        needed = queries if sources or has_past else []
        questions = [self._asked(each, scope.tenant, by_vector, degraded) for each in needed]
        # After the query, whose vector then serves the turn's own passage too.
        degraded += self._observe(index, scope, log, key)
        if not questions:
            return Recall(degraded=tuple(degraded))

        if not queries[0].asks:
            room = min(room, max(_REMARK_ROOM, room // 4))
        generation = questions[0].embedded.generation if questions[0].embedded else None
        if has_past and self._observer.stores(scope):
            stored(lambda: self._observer.load(index, scope, log, key, generation))
        found = sources and elsewhere and stored(lambda: elsewhere.find(sources, questions))
        found = found or Found()

        with self._observer.following(index, log):
            items, tokens = _choose(index, log, hidden, found, questions, room)
        threads = {item.source_id for item in items if item.kind == "turn" and item.source_id}
        if threads and elsewhere:
            stored(lambda: elsewhere.note_recalled(scope.tenant, threads))
        return Recall(items, tokens, tuple(dict.fromkeys(degraded)))

    def _observe(
        self, index: ThreadIndex, scope: Scope, log: Log, key: str, *, ending: bool = False
    ) -> tuple[str, ...]:
        degraded: list[str] = []
        self._observer.embed_unstored(index, scope, log)
        if not self._observer.is_written(index, scope, log):
            self._try(
                lambda: self._observer.write(index, scope, log, key, ending=ending),
                (scope.tenant, scope.thread_id),
                degraded,
                "The newest turns are not indexed yet",
            )
        return tuple(degraded)

    def _asked(self, query: Query, tenant: str, by_vector: bool, degraded: list[str]) -> Asked:
        try:
            if by_vector:
                embedded = self._space.query(query.text, self._timeout, tenant)
                traits = self._space.embedder.traits()
                return Asked(query, embedded, traits, self._settings.min_similarity)
        except Exception as error:
            degraded.append(f"Recall went by words alone: {cause_of(error)}")
        return Asked(query)

    def _try(self, call: Callable[[], T], key: object, degraded: list[str], loss: str) -> T | None:
        try:
            return self._patience.call(call, self._timeout, key)
        except Exception as error:
            degraded.append(f"{loss}: {cause_of(error)}")
            return None


def _queries(log: Log, text: str | None) -> list[Query]:
    newest = log.newest("user")
    stated = None if newest is None else created_at(log[newest].message)
    if text is None:
        text = "" if newest is None else log[newest].text
    return queries_for(text, log, (stated or datetime.now(UTC)).date())


def _choose(
    index: ThreadIndex,
    log: Log,
    hidden: Hidden,
    found: Found,
    questions: Sequence[Asked],
    room: int,
) -> tuple[tuple[Recalled, ...], int]:
    available = _available(index, hidden)
    pool = index.pool(available).then(found.pool())
    newest = log.newest("user")
    asking = [at for at in index.at(-1 if newest is None else newest) if not available[at]]
    remark = None if questions[0].query.asks else questions[0].query
    routine = remark and index.words.is_routine(remark.terms)
    matches = [] if routine else [_match(index, found, asked, asking) for asked in questions]
    order, values = ranked(pool, matches)

    def turns() -> Iterator[Candidate]:
        for at in order:
            score = round(math.exp(max(values[at], -20)), 4)
            if at >= len(index.passages):
                yield _from_other_thread(found.said[at - len(index.passages)], score)
            elif (candidate := _from_log(index, log, at, score)).text.strip() not in hidden.note:
                yield candidate

    facts = [_from_memory(fact, score, questions[0].query, room) for fact, score in found.facts]
    # Facts go first, but leave turns at least half of the room.
    sizes = np.cumsum([log.counter.text(fact.text) for fact in facts])
    first = max(1, int(np.searchsorted(sizes, room // 2)))
    shown = np.flatnonzero(~available).tolist() if order or facts else []
    held = {index.passages[at].text.strip() for at in shown}
    return pack(chain(facts[:first], turns(), facts[first:]), log, room, held)


def _available(index: ThreadIndex, hidden: Hidden) -> Flags:
    available = np.arange(len(index.passages)) < index.before(hidden.cut)
    for position in hidden.kept:
        available[index.at(position)] = False
    for position, shown in hidden.shortened.items():
        for at in index.at(position):
            available[at] = index.passages[at].text.strip() not in shown
    return available


def _match(index: ThreadIndex, found: Found, asked: Asked, asking: list[int]) -> Match:
    own = index.similarities(asked.embedded)
    similarities = np.concatenate([own, found.similarities(asked)], dtype=np.float32)
    own = index.words.scores(asked.query.terms)
    words = np.concatenate([own, found.word_scores(asked)], dtype=np.float32)
    # The question matches itself best of all, which says nothing about its neighbours.
    similarities[asking], words[asking] = np.nan, 0
    return asked.match(similarities, words)


def _from_log(index: ThreadIndex, log: Log, at: int, score: float) -> Candidate:
    position, start, text, *_ = index.passages[at]
    item = Recalled(
        kind="turn",
        position=position,
        span=None if len(text) == len(log[position].text) else (start, start + len(text)),
        date=date.fromordinal(day).isoformat() if (day := index.days[at]) else None,
        score=score,
    )
    return Candidate(item, text, (2, at))


def _from_other_thread(said: Said, score: float) -> Candidate:
    day = said.said_at.astimezone(UTC).date().isoformat()
    text = "… " * (said.start > 0) + said.content.strip()
    item = Recalled(
        kind="turn",
        source_id=said.thread_id,
        text=text,
        speaker=said.speaker,
        date=day,
        score=score,
    )
    return Candidate(item, said.content, (1, day, *said[1:5]))


def _from_memory(fact: Fact, score: float, query: Query, room: int) -> Candidate:
    text = best_excerpt(fact.content, query.terms, characters=room)
    day = fact.updated_at.astimezone(UTC).date().isoformat()
    item = Recalled(
        kind="memory", source_id=fact.memory_id, text=text, date=day, score=round(score, 4)
    )
    return Candidate(item, text, (0, fact.updated_at, fact.memory_id))
