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
from langgraph_context.memory.terms import terms
from langgraph_context.memory.vectors import Vector

Flags = NDArray[np.bool_]

_CLOSENESS = 0.75
_WORDS = 1.75
_MESSAGE = 0.6
_NEIGHBOURS = 3.25
_IN_PERIOD = 4.0
_NAMED_SPEAKER = 1.6
# What users say cannot be worked out again, and most of a long reply can.
_FROM_USER = 1.8
_LONG_MESSAGE = 1.2
_SHORT_MESSAGE = 0.8
_SHORT_BYTES = 200

#: How many messages away a match still lends weight.
REACH = 12
_FADING = np.exp(-np.abs(np.arange(-REACH, REACH + 1)) / 2)
_SHARPNESS = 3.0
# People tell of a day for some days after it.
_TOLD_WITHIN_DAYS = 2
# Passages that fall this far below the best are left out, however much room there is.
_MARGIN = 9.0
_BEST_MATCHES = 2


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Match:
    """How well each passage of a pool meets one query."""

    query: Query
    #: As `Asked.closeness` gives it. NaN where there is no vector.
    closeness: Vector
    words: Vector

    def relevant(self, floor: float) -> Flags:
        """Say which passages have something to do with the query."""
        # The more terms a query has, the smaller the share of them that any one passage holds.
        enough = min(0.5, 0.7 / math.sqrt(len(self.query.terms) or 1))
        shares = self.words / enough
        both = np.maximum(self.closeness + shares * floor / 2, shares * floor)
        return np.where(np.isnan(both), shares >= 0.5, both >= floor)


def ranked(pool: Pool, matches: Sequence[Match], floor: float) -> tuple[NDArray[Any], Vector]:
    """Return the passages worth recalling, best first, and every passage's value."""
    values = np.full(len(pool.slots), -np.inf, np.float32)
    leaders: list[int] = []
    for match in matches:
        in_period = _in_period(pool, match.query)
        relevant = np.flatnonzero(pool.available & (match.relevant(floor) | in_period))
        if not len(relevant):
            continue
        closeness = _filled(match.closeness)
        strength = closeness + 1.5 * match.words
        # Whatever their length and speaker, the closest matches come back.
        leaders += _top(relevant, strength, _BEST_MATCHES).tolist()
        value = _CLOSENESS * closeness + _WORDS * np.sqrt(match.words) + _context(pool, strength)
        value += _IN_PERIOD * in_period + _prior(pool, match.query)
        best = value[pool.available].max()
        values = np.maximum(values, value - best - match.query.doubt)
    worthy = np.flatnonzero(pool.available & (values >= -_MARGIN))
    order = _top(worthy, values, 2000)
    return np.concatenate([list(dict.fromkeys(leaders)), order[~np.isin(order, leaders)]]).astype(
        int
    ), values


def _top(indexes: NDArray[Any], values: Vector, count: int) -> NDArray[Any]:
    """Return the best of some passages. Among equals, the newer comes first."""
    return indexes[np.argsort(values[indexes], kind="stable")[::-1][:count]]


def _filled(closeness: Vector) -> Vector:
    known = ~np.isnan(closeness)
    return np.where(known, closeness, closeness[known].mean() if known.any() else 0)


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
