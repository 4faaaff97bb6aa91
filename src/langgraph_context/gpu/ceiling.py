"""A limit that was learned from a failure."""

import time

_LONGEST_HOLD_SECONDS = 3600


class Ceiling:
    """It lifts after a while, to see whether its cause has gone, and holds longer each time."""

    def __init__(self, hold_seconds: float) -> None:
        self._hold = self._first_hold = hold_seconds
        self._tokens: int | None = None
        self._lowered_at = 0.0

    @property
    def tokens(self) -> int | None:
        return self._tokens if time.monotonic() - self._lowered_at < self._hold else None

    def lower(self, tokens: int) -> None:
        now = time.monotonic()
        if self._tokens is not None and self.tokens is None:
            is_relapse = now - self._lowered_at < self._hold + _LONGEST_HOLD_SECONDS
            longer = max(self._hold, min(2 * self._hold, _LONGEST_HOLD_SECONDS))
            self._hold = longer if is_relapse else self._first_hold
        self._tokens, self._lowered_at = min(tokens, self.tokens or tokens), now
