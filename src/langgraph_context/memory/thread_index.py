"""One log's passages, held in this process. Made from the log, it cannot outlive an edit."""

import threading
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

import numpy as np

from langgraph_context.memory.bm25 import WordIndex
from langgraph_context.memory.passages import passage_spans, searchable
from langgraph_context.memory.ranking import Pool
from langgraph_context.memory.relevance import Flags
from langgraph_context.memory.space import Embedded
from langgraph_context.memory.terms import terms
from langgraph_context.memory.vectors import Matrix, Vector
from langgraph_context.working.log import Entry, Log
from langgraph_context.working.messages import created_at
from langgraph_context.working.recalled import speaker_of

#: What this tool returns is a copy, which must not outlive the memories that it quotes.
RECALL_TOOL = "recall"

_PASSAGE_BYTES = 1500

#: A tenant, a thread, and which of its logs.
Name = tuple[str, str | None, str]


class Passage(NamedTuple):
    position: int
    start: int
    text: str
    speaker: str
    #: Of the whole message, in UTF-8 bytes.
    message_length: int

    @property
    def searchable(self) -> str:
        return searchable(self.text, self.speaker)


def passages_of(entry: Entry, position: int) -> Iterator[Passage]:
    echo = entry.role == "tool" and entry.message.name == RECALL_TOOL
    if entry.role in ("system", "command") or echo:
        return
    speaker, length = speaker_of(entry), len(entry.text.encode(errors="replace"))
    for start, end in passage_spans(entry.text):
        if entry.text[start:end].strip():
            yield Passage(position, start, entry.text[start:end], speaker, length)


class ThreadIndex:
    """Hold `lock` while using it. The lists and the vectors all run parallel to `passages`."""

    def __init__(self, name: Name) -> None:
        self.name = name
        #: Those whose turns have used it.
        self.user_ids: set[str | None] = set()
        self.lock = threading.Lock()
        #: Held instead while the database is written, which may take long.
        self.writing = threading.Lock()
        self.erased = False
        self.passages: list[Passage] = []
        self.words = WordIndex()
        #: The ordinal of the day on which each was said, or 0 where that is not known.
        self.days = array("i")
        #: The digest of the log as the database last had it from this process.
        self.written: str | None = None
        self._digests: list[str] = []
        # The position, message length and speaker of each passage, one after another.
        self._features = array("i")
        self._speakers: dict[str, int] = {}
        self._generation = 0
        self._vectors: Matrix = np.empty((0, 0), np.float32)
        self._embedded = bytearray()

    @property
    def size(self) -> int:
        """Roughly, in bytes."""
        return self._vectors.nbytes + _PASSAGE_BYTES * (len(self.passages) + 1)

    def follow(self, log: Log) -> None:
        """Become the index of this log, reading only what differs from the last."""
        shared = range(min(len(log), len(self._digests)))
        # Digests are chained, so once two differ, all after them do.
        kept = bisect_left(shared, True, key=lambda at: log[at].digest != self._digests[at])
        while self.passages and self.passages[-1].position >= kept:
            self.words.pop(terms(self.passages.pop().searchable))
        del self._digests[kept:], self.days[len(self.passages) :]
        del self._embedded[len(self.passages) :], self._features[3 * len(self.passages) :]
        for position in range(kept, len(log)):
            entry = log[position]
            stated = created_at(entry.message)
            self._digests.append(entry.digest)
            for passage in passages_of(entry, position):
                self.passages.append(passage)
                self.words.append(terms(passage.searchable))
                self.days.append(stated.toordinal() if stated else 0)
                self._embedded.append(False)
                speaker = self._speakers.setdefault(passage.speaker, len(self._speakers))
                self._features.extend((position, passage.message_length, speaker))

    def pool(self, available: Flags) -> Pool:
        slots, lengths, speakers = np.array(self._features).reshape(-1, 3).T
        return Pool(
            slots=slots,
            message_lengths=lengths,
            days=np.array(self.days),
            speakers=speakers,
            names=list(self._speakers),
            available=available,
        )

    def first_undated(self) -> int | None:
        return self.passages[self.days.index(0)].position if 0 in self.days else None

    def at(self, position: int) -> range:
        """Return the indexes of one message's passages."""
        return range(self.before(position), self.before(position + 1))

    def before(self, position: int) -> int:
        return bisect_left(self.passages, (position,))

    def unembedded(self, generation: int) -> list[int]:
        if generation != self._generation:
            self._generation, self._embedded = generation, bytearray(len(self.passages))
            self._vectors = np.empty((0, 0), np.float32)
        missing: list[int] = np.flatnonzero(np.array(self._embedded) == 0).tolist()
        return missing

    def set_vectors(self, vectors: Iterable[tuple[Passage, Vector]], generation: int) -> None:
        """Keep the vectors of those passages that are still here."""
        for passage, vector in vectors if generation == self._generation else ():
            index = bisect_left(self.passages, passage)
            if self.passages[index : index + 1] != [passage]:
                continue
            if index >= len(self._vectors):
                grown = np.zeros((len(self.passages) * 5 // 4 + 8, len(vector)), np.float32)
                grown[: len(self._vectors), : self._vectors.shape[1]] = self._vectors
                self._vectors = grown
            self._vectors[index], self._embedded[index] = vector, True

    def set_days(self, times: Iterable[tuple[int, datetime]]) -> None:
        for position, time in times:
            for index in self.at(position):
                self.days[index] = self.days[index] or time.toordinal()

    def similarities(self, query: Embedded | None) -> Vector:
        """Return each passage's cosine with a query, or NaN where either has no vector."""
        found = np.full(len(self.passages), np.nan, np.float32)
        count = min(len(found), len(self._vectors))
        if query is not None and count and query.generation == self._generation:
            # Not a matrix product: BLAS would start threads that spin beside the agent's.
            found[:count] = np.einsum("ij,j->i", self._vectors[:count], query.vectors[0])
            found[np.array(self._embedded) == 0] = np.nan
        return found
