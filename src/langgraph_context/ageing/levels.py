"""The levels of ageing, and the record that an aged thread keeps among its marks."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, Literal, Self, get_args

from langchain_core.messages import BaseMessage
from pydantic import AwareDatetime, TypeAdapter

from langgraph_context.errors import StorageError
from langgraph_context.working.messages import is_pinned

Level = Literal["whole", "key_points", "summary", "metadata"]
LEVELS: tuple[Level, ...] = get_args(Level)

# A session's marks.
AGED = "aged"
IMPORTANCE = "importance"
BROUGHT_BACK = "brought_back_at"

#: In `response_metadata`, the mark of a message that stands in for archived ones.
STAND_IN = "context_aged"

_VERSION = 1

# Marks can be imported or set by hand, so they are checked as they are read.
_reader: Callable[[Any], TypeAdapter[Any]] = functools.lru_cache(TypeAdapter)


@dataclass(frozen=True, slots=True, kw_only=True)
class Shape:
    """What the retention score needs to know of a whole conversation."""

    messages: int
    pins: int
    #: How often the assistant answered the user.
    exchanges: int

    @classmethod
    def of(cls, messages: Sequence[BaseMessage]) -> Self:
        turns = pairwise(message.type for message in messages)
        return cls(
            messages=len(messages),
            pins=sum(map(is_pinned, messages)),
            exchanges=sum(pair == ("human", "ai") for pair in turns),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: n + getattr(other, name) for name, n in asdict(self).items()})


@dataclass(frozen=True, slots=True, kw_only=True)
class Aged:
    """How far a thread has aged, and where its original is."""

    level: Level
    #: The shares that are left: of the text, and of its names, numbers and identifiers.
    ratio: float
    retention: float
    #: The model that wrote the summary, if one did.
    model: str | None
    aged_at: str
    #: The thread's last activity at that time. A later one means that it was continued.
    last_active: str
    shape: Shape
    #: The original's place within the archive, and its SHA-256.
    path: str
    checksum: str

    @classmethod
    def of(cls, marks: Mapping[str, Any]) -> Self | None:
        """Read a session's marks. None means that the thread is whole."""
        if not (stored := marks.get(AGED)):
            return None
        with contextlib.suppress(KeyError, TypeError, ValueError):
            if stored["version"] == _VERSION:
                aged: Self = _reader(cls).validate_python(stored)
                datetime.fromisoformat(aged.last_active)  # It stays text, but must be a time.
                return aged
        raise StorageError(
            f"The thread's {AGED!r} mark is not in format version {_VERSION}. Upgrade "
            "langgraph-context, or if the mark is your own, give it another name."
        )

    def dump(self) -> dict[str, Any]:
        return {"version": _VERSION, **asdict(self)}


def brought_back_at(marks: Mapping[str, Any]) -> datetime | None:
    try:
        stored = marks.get(BROUGHT_BACK)
        time: datetime | None = _reader(AwareDatetime | None).validate_python(stored)
    except ValueError:
        raise StorageError(
            f"The thread's {BROUGHT_BACK!r} mark is not a time with a zone. Remove it, or if the "
            "mark is your own, give it another name."
        ) from None
    return time


def is_stand_in(message: BaseMessage) -> bool:
    return bool(message.response_metadata.get(STAND_IN))
