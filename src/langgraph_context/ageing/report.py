"""What a run, a backup or a restore did."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from langgraph_context.ageing.levels import Level

Action = Literal["aged", "due", "archived", "restored", "kept", "unchanged", "rejected", "failed"]

_LISTED = 1000


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """What became of one thread, or with no `thread_id`, of a tenant's other data."""

    tenant_id: str | None
    thread_id: str | None
    action: Action
    reason: str = ""
    level: Level | None = None
    ratio: float | None = None
    retention: float | None = None


@dataclass(slots=True)
class Report:
    """Counts are complete. Only the first thousand outcomes of each action are listed."""

    counts: Counter[Action] = field(default_factory=Counter)
    outcomes: list[Outcome] = field(default_factory=list)
    memories: int = 0

    @property
    def ok(self) -> bool:
        return not self.counts["failed"]

    def add(self, outcome: Outcome) -> None:
        self.counts[outcome.action] += 1
        if self.counts[outcome.action] <= _LISTED:
            self.outcomes.append(outcome)
