"""What a turn can recall from outside its own log: memories, and the user's other threads."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from langchain_core.messages import BaseMessage

from langgraph_context.memory.ranking import REACH, Pool
from langgraph_context.memory.relevance import TURN_FLOOR, Asked, fact_floor
from langgraph_context.memory.search import Hit
from langgraph_context.memory.selection import Selection, recallable
from langgraph_context.memory.shelf import Shelf
from langgraph_context.memory.vectors import from_column
from langgraph_context.postgres.database import Database
from langgraph_context.postgres.queries import Queries
from langgraph_context.scope import Scope
from langgraph_context.working.convert import expand
from langgraph_context.working.log import fingerprint_of

SQL = Queries(__file__)

#: Given a tenant and a thread, returns its current messages, or None if it is kept elsewhere.
#: The flag asks for those under any key of its state.
ThreadMessages = Callable[[str, str, bool], Sequence[BaseMessage] | None]

_MEMORIES = 20
_PASSAGES = 60
_THREADS = 16
_WITH_NEIGHBOURS = 30
# A fact far weaker than the best is left out.
_SHARE_OF_BEST = 0.3


class Fact(NamedTuple):
    memory_id: str
    content: str
    updated_at: datetime


class Said(NamedTuple):
    """A passage of another thread."""

    passage_id: int
    thread_id: str
    log_key: str
    position: int
    start: int
    fingerprint: str
    message_length: int
    speaker: str
    said_at: datetime
    content: str
    embedder: int
    sent: bytes | None


_SAID = ", ".join([*Said._fields[:-1], "halfvec_send(embedding)"])


@dataclass(frozen=True, slots=True)
class Found:
    #: With their scores, best first.
    facts: list[tuple[Fact, float]] = field(default_factory=list)
    #: In the order said, thread by thread.
    said: list[Said] = field(default_factory=list)
    #: For each query, the BM25 of the passages that it matched, by id.
    words: dict[str, dict[int, float]] = field(default_factory=dict)

    def pool(self) -> Pool:
        names = sorted({said.speaker for said in self.said})
        steps = [
            min(said.position - last.position, REACH + 1) if said[1:3] == last[1:3] else REACH + 1
            for last, said in zip(self.said[:1] + self.said, self.said, strict=False)
        ]
        return Pool(
            slots=np.cumsum(steps, dtype=int),
            message_lengths=np.array([said.message_length for said in self.said], int),
            days=np.array([s.said_at.astimezone(UTC).toordinal() for s in self.said], int),
            speakers=np.array([names.index(said.speaker) for said in self.said], int),
            names=names,
            available=np.ones(len(self.said), bool),
        )

    def similarities(self, asked: Asked) -> list[float]:
        return [
            float(from_column(said.sent) @ asked.embedded.vectors[0])
            if said.sent and asked.embedded and said.embedder == asked.embedded.generation
            else np.nan
            for said in self.said
        ]

    def word_scores(self, asked: Asked) -> list[float]:
        scores = self.words.get(asked.query.text, {})
        return [scores.get(said.passage_id, 0.0) for said in self.said]


class Elsewhere:
    def __init__(self, shelf: Shelf, thread_messages: ThreadMessages | None) -> None:
        self._shelf = shelf
        self._thread_messages = thread_messages

    def sources(self, scope: Scope) -> list[Selection]:
        """Return what this scope may search, leaving out what is empty."""
        settings = self._shelf.settings
        allowed = [recallable(scope, across_agents=settings.across_agents)]
        # A blank id is what callers give for everyone who is not signed in.
        if (scope.user_id or "").strip() and settings.across_threads:
            theirs = Selection("passages", scope.tenant).where("user_id = {}", scope.user_id)
            theirs = theirs.where_given("thread_id <> {}", scope.thread_id)
            allowed.append(theirs if settings.across_agents else theirs.of_agent(scope.agent_id))
        return [each for each in allowed if each.read(self._shelf.database, SQL.anything)]

    def find(self, sources: Iterable[Selection], questions: Sequence[Asked]) -> Found:
        found = Found()
        for selection in sources:
            if selection.table == "memories":
                found.facts.extend(self._facts(selection, questions))
            else:
                found.said.extend(self._said(selection, questions, found.words))
        return found

    def note_recalled(self, tenant: str, thread_ids: Iterable[str]) -> None:
        with self._shelf.database.transaction(tenant) as conn:
            conn.execute(SQL.note_recalled, {"tenant": tenant, "threads": list(thread_ids)})

    def _facts(self, selection: Selection, questions: Sequence[Asked]) -> list[tuple[Fact, float]]:
        scores: dict[Fact, float] = {}
        for asked in questions:
            hits = self._shelf.hits(
                selection, ", ".join(Fact._fields), asked.embedded, asked.query.terms, _MEMORIES
            )
            for hit, strength in _relevant(hits, asked, fact_floor(len(hits))):
                fact = Fact(*hit.row)
                scores[fact] = max(strength, scores.get(fact, strength))
        best = sorted(scores.items(), key=lambda pair: -pair[1])[:_MEMORIES]
        return [pair for pair in best if pair[1] >= min(best[0][1], _SHARE_OF_BEST * best[0][1])]

    def _said(
        self, selection: Selection, questions: Sequence[Asked], words: dict[str, dict[int, float]]
    ) -> list[Said]:
        strengths: dict[Said, float] = {}
        candidates: set[Said] = set()
        for asked in questions:
            scores = words.setdefault(asked.query.text, {})
            for part, floor in _parts(selection, asked):
                hits = self._shelf.hits(part, _SAID, asked.embedded, asked.query.terms, _PASSAGES)
                scores.update({hit.row[0]: hit.words for hit in hits if hit.row[0] not in scores})
                candidates.update(Said(*hit.row) for hit in hits)
                strengths.update(
                    (Said(*h.row), value) for h, value in _relevant(hits, asked, floor)
                )
        best = sorted(strengths, key=lambda said: -strengths[said])
        threads = list(dict.fromkeys(said.thread_id for said in best))[:_THREADS]
        if best:
            candidates.update(_around(self._shelf.database, selection, best[:_WITH_NEIGHBOURS]))
        # By id, as a row that was embedded between two of these queries has come in two forms.
        unique = sorted({said.passage_id: said for said in candidates}.values(), key=_place)
        ordered = (s for t in threads for s in unique if s.thread_id == t)
        return [
            said
            for (thread_id, any_key), group in groupby(ordered, _source)
            for said in self._still_said(selection.tenant, thread_id, any_key, list(group))
        ]

    def _still_said(
        self, tenant: str, thread_id: str, any_key: bool, passages: list[Said]
    ) -> list[Said]:
        """A thread can be edited or forked with no model call, which its index has not seen."""
        messages = self._thread_messages and self._thread_messages(tenant, thread_id, any_key)
        if messages is None:
            return passages
        current = _fingerprints(m for s in passages for m in messages[s.position : s.position + 1])
        if any(said.fingerprint not in current for said in passages):
            current = _fingerprints(messages)
        return [said for said in passages if said.fingerprint in current]


def _place(said: Said) -> tuple[Any, ...]:
    return said.log_key, said.position, said.start


def _source(said: Said) -> tuple[str, bool]:
    """Return a passage's thread, and whether its log may be under another key than the thread's."""
    return said.thread_id, bool(said.log_key)


def _fingerprints(messages: Iterable[BaseMessage]) -> set[str]:
    return {fingerprint_of(each) for message in messages for each in expand(message, 0)}


def _parts(selection: Selection, asked: Asked) -> list[tuple[Selection, float | None]]:
    """Search everything, and then the days that the query names, all of which are relevant."""
    parts: list[tuple[Selection, float | None]] = [(selection, TURN_FLOOR)]
    for first, last in asked.query.periods[:2]:
        within = "(said_at AT TIME ZONE 'UTC')::date BETWEEN {} AND {}"
        parts.append((selection.where(within, first, last), None))
    return parts


def _relevant(hits: Sequence[Hit], asked: Asked, floor: float | None) -> list[tuple[Hit, float]]:
    match = asked.match([hit.similarity for hit in hits], [hit.words for hit in hits])
    kept = range(len(hits)) if floor is None else np.flatnonzero(match.relevant(floor)).tolist()
    strengths = match.strength.tolist()
    return [(hits[at], strengths[at]) for at in kept]


def _around(database: Database, selection: Selection, hits: Sequence[Said]) -> list[Said]:
    parameters = selection.parameters(
        threads=[said.thread_id for said in hits],
        keys=[said.log_key for said in hits],
        positions=[said.position for said in hits],
    )
    query = selection.query(SQL.around, columns=_SAID)
    return [Said(*row) for row in database.read(selection.tenant, query, parameters)]
