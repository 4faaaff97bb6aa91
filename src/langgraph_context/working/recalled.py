"""Text that comes back into a prompt from memory, and how it is shown to the model."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Recalled:
    """One stored fact, or one passage of a past turn.

    A passage of this thread's log is a reference, `position` and `span`, so that a plan stays
    small. Anything else carries its `text`.
    """

    kind: Literal["memory", "turn"]
    source_id: str | None = None
    position: int | None = None
    span: tuple[int, int] | None = None
    text: str | None = None
    speaker: str | None = None
    date: str | None = None
    score: float = 0.0
