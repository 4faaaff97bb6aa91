"""Memory promised to running generations, which no reading shows until they take it."""

import threading
from collections.abc import Callable
from typing import Self

from langgraph_context.gpu.pressure import Room


class Reservation:
    """One generation's share of memory. Release it when the model call ends."""

    def __init__(self, give_back: Callable[[], None] | None = None) -> None:
        self._give_back = give_back

    def release(self) -> None:
        """Give the share back. A second call does nothing."""
        if self._give_back is not None:
            self._give_back()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Ledger:
    """The reservations against one memory."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._held: dict[object, tuple[int, int]] = {}

    @property
    def tokens(self) -> int:
        with self._lock:
            return sum(tokens for tokens, _ in self._held.values())

    @property
    def size(self) -> int:
        with self._lock:
            return sum(size for _, size in self._held.values())

    def take(self, room: Room | None, *, tokens: int, size: int) -> Reservation | None:
        """Reserve `size` if the room holds it beside the others. No room means no limit."""
        key = object()
        with self._lock:
            if room is not None and not room.holds(self.size + size):
                return None
            self._held[key] = (tokens, size)
        return Reservation(lambda: self._release(key))

    def _release(self, key: object) -> None:
        with self._lock:
            self._held.pop(key, None)
