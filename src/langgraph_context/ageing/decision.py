"""Which level a thread is due for, and why."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from langgraph_context.ageing.levels import LEVELS, Level, Shape
from langgraph_context.ageing.policy import AgeingPolicy

_LONG_THREAD = 500
_MANY_EXCHANGES = 100
_RECALL_HALF_LIFE_DAYS = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    """All that a decision rests on."""

    idle_days: float
    shape: Shape
    level: Level = "whole"
    #: Whether it has been written to since it reached that level.
    continued: bool = False
    #: The user's own mark, from 0 to 1.
    importance: float = 0.0
    days_since_recall: float | None = None
    unfinished: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """The level that a thread has, the one that it is due for if any, and the grounds."""

    current: Level
    due: Level | None
    idle_days: float
    #: The retention score, from 0 to 1, and what each sign added to it.
    score: float
    signs: Mapping[str, float]
    reason: str

    def __str__(self) -> str:
        signs = ", ".join(f"{name} {value:.2f}" for name, value in self.signs.items() if value)
        return f"{self.reason} Retention score {self.score:.2f}" + (
            f" ({signs})." if signs else "."
        )


def decide(facts: Facts, policy: AgeingPolicy) -> Decision:
    signs = _signs(facts, policy)
    score = round(min(1.0, sum(signs.values())), 2)
    due, reason = _due(facts, score, policy)
    return Decision(
        current=facts.level,
        due=due,
        idle_days=round(facts.idle_days, 1),
        score=score,
        signs=signs,
        reason=reason,
    )


def level_after(days: float, policy: AgeingPolicy) -> Level:
    """Return the level of an ordinary thread that has been idle for so long."""
    starts = (-math.inf, policy.key_points_days, policy.summary_days, policy.metadata_days)
    reached = zip(LEVELS, starts, strict=True)
    return [level for level, start in reached if start is not None and days >= start][-1]


def _signs(facts: Facts, policy: AgeingPolicy) -> dict[str, float]:
    recall = 0.0
    if facts.days_since_recall is not None:
        recall = 0.5 ** (max(0.0, facts.days_since_recall) / _RECALL_HALF_LIFE_DAYS)
    signs = {
        "marked": facts.importance,
        "pins": policy.pins_weight * (facts.shape.pins > 0),
        "length": policy.length_weight * _towards(facts.shape.messages, _LONG_THREAD),
        "exchanges": policy.exchanges_weight * _towards(facts.shape.exchanges, _MANY_EXCHANGES),
        "recall": policy.recall_weight * recall,
    }
    return {name: round(value, 2) for name, value in signs.items()}


def _towards(count: int, full: int) -> float:
    return math.sqrt(min(1.0, count / full))


def _due(facts: Facts, score: float, policy: AgeingPolicy) -> tuple[Level | None, str]:
    idle = f"Idle for {max(0, int(facts.idle_days))} days"
    if not policy.enabled:
        return None, "The tenant's policy has ageing switched off."
    if facts.idle_days < policy.protected_days:
        return None, f"{idle}, and the first {policy.protected_days:g} are protected."
    if facts.unfinished:
        return None, "Its last run has not finished, and could not be resumed once aged."
    if facts.importance >= 1:
        return None, "It is marked important."
    if score >= policy.keep_whole_at:
        return None, f"A score of {policy.keep_whole_at:g} or more stops ageing."
    days = facts.idle_days
    if score >= policy.slow_at:
        days /= policy.slowdown
        idle += f", which count as {int(days)} at a score of {policy.slow_at:g} or more"
    level = level_after(days, policy)
    if LEVELS.index(level) <= LEVELS.index("whole" if facts.continued else facts.level):
        return None, f"{idle}: no further level is due."
    return level, f"{idle}: the {level.replace('_', ' ')} level is due."
