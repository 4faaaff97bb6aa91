"""The sizes at which a prompt is compacted, and how the room is shared afterwards."""

from dataclasses import dataclass, replace
from typing import Self

from langgraph_context.compress.settings import CompactionSettings
from langgraph_context.working.frame import Frame
from langgraph_context.working.log import Log

# A large system prompt can sit at the threshold by itself. The conversation may then still fill
# this share of its room, or every turn would compact.
_LEAST_TRIGGER = 0.6

# Shares of the room, at the default thresholds.
_RELIEVED = 0.5
_SUMMARY = 0.12
_SUMMARY_CEILING = 0.35
_IDENTIFIERS = 0.1
_LEAST_TAIL = 0.1
_DEFAULT_COMPACT_AT = 0.8

# A tool loop stalls for want of an id, so these get more than their share of a small room.
_IDENTIFIER_TOKENS = 200
_MOST_IDENTIFIERS = 0.2


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """All are in tokens by our own count."""

    #: What no compaction can remove (system prompt, tools and pins), and the room above it.
    floor: int
    room: int

    # Sizes of the conversation: at which to prepare, to compact, and to stop putting it off.
    warn: int
    trigger: int
    urgent: int
    # What a compaction aims at, and the most that it should leave.
    target: int
    relieved: int

    # What each part of the past may take. A summary aims at the first and never passes the second.
    summary: int
    summary_ceiling: int
    quotes: int
    identifiers: int
    least_tail: int

    @classmethod
    def of(cls, log: Log, frame: Frame, settings: CompactionSettings) -> Self:
        floor = frame.fixed + pinned_tokens(log)
        room = max(0, frame.limit - floor)

        def at(share: float) -> int:
            least = room * _LEAST_TRIGGER / _DEFAULT_COMPACT_AT * share
            return int(max(frame.limit * share - floor, least))

        trigger = at(settings.compact_at)
        span = min(room, trigger / _DEFAULT_COMPACT_AT)
        target = int(room * settings.target)
        return cls(
            floor=floor,
            room=room,
            warn=at(settings.warn_at),
            trigger=trigger,
            urgent=max(at(settings.overflow_at), trigger),
            target=min(target, int(trigger * 0.9)),
            relieved=min(max(int(span * _RELIEVED), (target + trigger) // 2), int(trigger * 0.9)),
            summary=int(span * _SUMMARY),
            summary_ceiling=int(span * _SUMMARY_CEILING),
            quotes=int(room * settings.instructions_share),
            identifiers=int(
                max(span * _IDENTIFIERS, min(_IDENTIFIER_TOKENS, room * _MOST_IDENTIFIERS))
            ),
            least_tail=int(span * _LEAST_TAIL),
        )

    def aiming_at(self, target: int) -> Self:
        """Return the limits of a compaction that is asked to leave `target` tokens."""
        target = max(0, min(target, self.trigger))
        return replace(
            self,
            target=target,
            relieved=target,
            summary=min(self.summary, target // 3),
            summary_ceiling=min(self.summary_ceiling, target // 2),
            identifiers=min(self.identifiers, target // 5),
            least_tail=min(self.least_tail, target // 4),
        )


def pinned_tokens(log: Log) -> int:
    """Weigh the pinned messages that are not already part of the system message."""
    return sum(log[at].tokens for at in log.pinned_positions if log[at].role != "system")
