"""Which passages are worth their tokens.

A passage's value is the log-odds that a token of it is needed, up to a constant. The weights are
a logistic fit, rounded, on half of the benchmark's conversations (docs/benchmarks/memory.md).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from langgraph_context.memory.passages import PASSAGE_BYTES, is_name
from langgraph_context.memory.query import Query
from langgraph_context.memory.relevance import TURN_FLOOR, Flags, Match
from langgraph_context.memory.terms import terms
from langgraph_context.memory.vectors import Vector

_CLOSENESS = 1.0
_WORDS = 1.8
_MESSAGE = 0.6
_NEIGHBOURS = 3.0
_IN_PERIOD = 4.0
_NAMED_SPEAKER = 1.6
# What users say cannot be worked out again, and most of a long reply can.
_FROM_USER = 2.0
_LONG_MESSAGE = 1.2
_SHORT_MESSAGE = 0.8
_SHORT_BYTES = 200

#: How many messages away a match still lends weight.
REACH = 12
_FADING = np.exp(-np.abs(np.arange(-REACH, REACH + 1)) / 2)
_SHARPNESS = 3.0
# People tell of a day for some days after it.
_TOLD_WITHIN_DAYS = 2
# A passage must come within this of the best. If hardly any match, it must also stand out.
_MARGIN = 8.0
_UNRELATED = 0.3
_ABOVE_UNRELATED = 1.0
_ENOUGH_TO_TELL = 16
_BEST_MATCHES = 3
_MOST_PASSAGES = 2000


@dataclass(frozen=True, slots=True, kw_only=True)
class Pool:
    """Passages in the order said, as parallel arrays."""

    #: The same within a message, and one more for the next.
    slots: NDArray[Any]
    message_lengths: NDArray[Any]
    days: NDArray[Any]
    #: Indexes into `names`.
    speakers: NDArray[Any]
    names: Sequence[str]
    #: False for what the prompt already holds, which can still point at its neighbours.
    available: Flags

    def then(self, other: Self) -> Self:
        """Return one pool, in which no passage of this one is a neighbour of the other's."""
        shifts = {"slots": self.slots.max(initial=0) + REACH + 1, "speakers": len(self.names)}
        joined: dict[str, Any] = {"names": [*self.names, *other.names]}
        for name in {field.name for field in fields(self)} - {"names"}:
            theirs = getattr(other, name)
            theirs = theirs + shifts[name] if name in shifts else theirs
            joined[name] = np.concatenate([getattr(self, name), theirs])
        return type(self)(**joined)


def ranked(pool: Pool, matches: Sequence[Match]) -> tuple[list[int], Vector]:
    """Return the passages worth recalling, best first, and each one's value beside the best's."""
    values = np.full(len(pool.slots), -np.inf, np.float32)
    leaders: list[int] = []
    for match in matches:
        query = match.asked.query
        in_period = _in_period(pool, query)
        relevant = np.flatnonzero(pool.available & (match.relevant(TURN_FLOOR) | in_period))
        strength = match.strength
        if not len(relevant) or (not in_period.any() and _is_generic(match, pool.available)):
            continue
        # Whatever their length and speaker, the closest matches come back.
        leaders += _top(relevant, strength, _BEST_MATCHES)
        value = _CLOSENESS * match.filled + _WORDS * np.sqrt(match.words) + _context(pool, strength)
        value += _IN_PERIOD * in_period
        # Before the priors, which would leave out the one-word answer to a matching question.
        near_enough = pool.available & (value >= _least_value(value, strength, pool.available))
        value = np.where(near_enough, value + _prior(pool, query), -np.inf)
        values = np.maximum(values, value - value.max() - query.doubt)
    worthy = np.flatnonzero(np.isfinite(values))
    return list(dict.fromkeys([*leaders, *_top(worthy, values, _MOST_PASSAGES)])), values


def _is_generic(match: Match, available: Flags) -> bool:
    """Say whether much of the conversation matches about equally, the prompt's part included."""
    strength = match.strength
    if len(strength) < _ENOUGH_TO_TELL or available.all():
        return False
    best, best_words = strength[available].max(), match.words[available].max()
    return bool(
        best < strength[~available].max() + 0.4
        and (strength > best / 1.3).mean() > 0.2
        and (match.words > best_words - 0.2).mean() > 0.2
    )


def _least_value(value: Vector, strength: Vector, available: Flags) -> float:
    """Return the value below which a passage is left out, however much room there is."""
    best = float(value[available].max())
    if (strength < _UNRELATED).mean() < 0.9:
        return best - _MARGIN
    return min(max(best - _MARGIN, float(np.median(value)) + _ABOVE_UNRELATED), best)


def _top(indexes: NDArray[Any], values: Vector, count: int) -> list[int]:
    """Return the best of some passages. Among equals, the newer comes first."""
    if len(indexes) > count:
        indexes = indexes[values[indexes] >= np.partition(values[indexes], -count)[-count]]
    best: list[int] = indexes[np.argsort(values[indexes], kind="stable")[::-1][:count]].tolist()
    return best


def _context(pool: Pool, strength: Vector) -> Vector:
    """Return what a passage gains from the rest of its message, and from the messages around."""
    weights = np.zeros(pool.slots[-1] + 1, np.float32)
    np.maximum.at(weights, pool.slots, np.exp(_SHARPNESS * (strength - strength.max())))
    spread = np.convolve(weights, _FADING)[REACH:-REACH]
    means = np.bincount(pool.slots, strength) / np.maximum(np.bincount(pool.slots), 1)
    gain: Vector = _NEIGHBOURS * np.log(spread + 1e-30) / _SHARPNESS + _MESSAGE * means
    return gain.take(pool.slots)


def _prior(pool: Pool, query: Query) -> Vector:
    by_speaker = [
        _NAMED_SPEAKER * (not query.terms.isdisjoint(terms(name)))
        if is_name(name)
        else _FROM_USER * (name == "user")
        for name in pool.names
    ]
    lengths = np.log(pool.message_lengths + 1, dtype=np.float32)
    prior: Vector = (
        np.array(by_speaker, np.float32)[pool.speakers]
        - _LONG_MESSAGE * np.maximum(lengths - math.log(PASSAGE_BYTES), 0)
        - _SHORT_MESSAGE * np.maximum(math.log(_SHORT_BYTES) - lengths, 0)
    )
    return prior


def _in_period(pool: Pool, query: Query) -> Flags:
    inside = np.zeros(len(pool.days), bool)
    for first, last in query.periods:
        end = last.toordinal() + _TOLD_WITHIN_DAYS
        inside |= (pool.days >= first.toordinal()) & (pool.days <= end)
    return inside
