"""Holds a generation back until memory has room for it."""

import asyncio
import time

from langgraph_context.concurrency import run_blocking
from langgraph_context.errors import MemoryPressureError
from langgraph_context.events import Event, Events
from langgraph_context.gpu.pools.pool import Pool
from langgraph_context.gpu.pressure import RECOVERY_OPTIONS, Room
from langgraph_context.gpu.reservations import Reservation
from langgraph_context.gpu.settings import GuardSettings
from langgraph_context.scope import Scope

_RETRY_SECONDS = 0.1


class Gate:
    """One request's wait for its share."""

    def __init__(
        self, pool: Pool, tokens: int, scope: Scope, settings: GuardSettings, events: Events
    ) -> None:
        self._pool = pool
        self._tokens = tokens
        self._scope = scope
        self._settings = settings
        self._events = events
        self._deadline: float | None = None

    def enter(self) -> Reservation:
        reservation = self._take(self._pool.room())
        # A reading may be seconds old, so only a fresh one can hold a request back.
        while not reservation:
            room = self._pool.room(fresh=True)
            if not (reservation := self._take(room)):
                time.sleep(self._hold(room))
        return reservation

    async def aenter(self) -> Reservation:
        """Not a twin on a thread: a wait must hold no worker, and a cancelled one no share."""
        reservation = self._take(await run_blocking(self._pool.room))
        while not reservation:
            room = await run_blocking(self._pool.room, fresh=True)
            if not (reservation := self._take(room)):
                await asyncio.sleep(self._hold(room))
        return reservation

    def _take(self, room: Room | None) -> Reservation | None:
        return self._pool.ledger.take(room, tokens=self._tokens, size=self._pool.cost(self._tokens))

    def _hold(self, room: Room | None) -> float:
        """Do what the settings say, and return how long to sleep before the next try."""
        assert room is not None  # Where there is no reading, every request passes.
        settings = self._settings
        message = (
            f"Generation did not start: {room.name} is {room.share_used:.0%} full, and has no room "
            f"for {self._tokens:,} tokens beside the {self._pool.ledger.tokens:,} that are "
            f"running. No message is lost. To recover: {'; '.join(RECOVERY_OPTIONS)}."
        )
        data = {"action": "hold", "tokens": self._tokens, "options": list(RECOVERY_OPTIONS)}
        event = Event(kind="guard", message=message, scope=self._scope, data=data)
        if self._deadline is None:
            self._deadline = time.monotonic() + settings.wait_seconds
            self._events.emit(event)
        if settings.when_full == "wait" and (left := self._deadline - time.monotonic()) > 0:
            return min(left, _RETRY_SECONDS)
        if settings.when_full == "interrupt" and _can_interrupt():
            from langgraph.types import interrupt

            # This returns once the run has been resumed, and memory is then read again.
            interrupt(event.as_dict())
            return 0
        raise MemoryPressureError(message)


def _can_interrupt() -> bool:
    from langgraph.config import get_config

    try:
        return "checkpoint_ns" in get_config().get("configurable", {})
    except RuntimeError:  # No graph is running.
        return False
