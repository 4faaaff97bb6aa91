"""The levels of memory pressure, and what people are told at each."""

from dataclasses import dataclass
from typing import Literal, get_args

from langgraph_context.gpu.settings import GuardSettings

Level = Literal["normal", "compress", "shrink", "emergency"]
LEVELS: tuple[Level, ...] = get_args(Level)

RECOVERY_OPTIONS = (
    "close other programs that use this memory",
    "use a smaller model, or a q8_0 or q4_0 KV cache",
    "route to a fallback model",
    "start a new thread, or compact this one",
)

_CONSEQUENCES: dict[Level, str] = {
    "normal": "The guard holds nothing back.",
    "compress": "The conversation is compacted early.",
    "shrink": "The window is smaller until memory is freed.",
    "emergency": (
        "Prompts hold only the system prompt, pins, the summary and the current turn. "
        f"No message is lost. To recover: {'; '.join(RECOVERY_OPTIONS)}."
    ),
}


def next_level(current: Level, share_used: float, settings: GuardSettings) -> Level:
    """Return the level for a reading. It rises at a threshold, and falls only well below it."""
    thresholds = (settings.compress_at, settings.shrink_at, settings.emergency_at)
    reached = sum(share_used >= threshold for threshold in thresholds)
    lingering = sum(share_used >= threshold - settings.hysteresis for threshold in thresholds)
    return LEVELS[max(reached, min(lingering, LEVELS.index(current)))]


def notice(level: Level, *, memory: str, share_used: float) -> str:
    """Say how full the memory is and what follows; in an emergency, also what can be done."""
    return f"{memory} is {share_used:.0%} full. {_CONSEQUENCES[level]}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Room:
    """The memory that requests compete for, in bytes or in a server's cache tokens."""

    name: str
    total: int
    available: int
    buffer: int = 0

    @property
    def share_used(self) -> float:
        return (self.total - self.available) / self.total

    def holds(self, size: int) -> bool:
        """Return whether so much can be taken without touching the buffer."""
        return self.available > 0 and size <= self.available - self.buffer

    def holds_softly(self, size: int, soft_limit: float) -> bool:
        """Return whether so much can be taken with usage staying within the soft limit too."""
        return self.holds(size) and self.total - self.available + size <= self.total * soft_limit
