"""A model on Ollama, whose window a request can set, at the price of a reload."""

import os
import time
from dataclasses import replace
from typing import get_args

from langgraph_context.events import Event
from langgraph_context.gpu.capacity import Capacity
from langgraph_context.gpu.devices import Device, memory_for
from langgraph_context.gpu.geometry import KVType
from langgraph_context.gpu.num_ctx import has_num_ctx
from langgraph_context.gpu.pools.pool import Sizing
from langgraph_context.gpu.pools.served import ServedPool
from langgraph_context.gpu.servers.ollama import SMALLEST_DEFAULT, Ollama
from langgraph_context.gpu.servers.server import Facts
from langgraph_context.gpu.sizing import UNBOUNDED, next_window, step_below, tightest
from langgraph_context.models.profile import ModelProfile

#: Where nobody has named a size. Beyond it, a local model takes minutes to read a full prompt.
_LARGEST_UNASKED = 32_768


class OllamaPool(ServedPool):
    _num_ctx: int | None = None
    _resized_at = 0.0
    _unasked_window: int | None = None
    #: The largest window that any caller wants. They share one load, or each would undo the last.
    _aim = 0
    #: The weights and the working buffers, which show only in the size of a loaded model.
    _beside_cache = 0

    @property
    def kv_type(self) -> KVType:
        named = self._variable("OLLAMA_KV_CACHE_TYPE").lower()
        types: tuple[KVType, ...] = get_args(KVType)
        return self._settings.kv_type or next((kv for kv in types if kv == named), "f16")

    @property
    def fixed_window(self) -> int | None:
        return self._num_ctx or self._known.window

    @property
    def failures(self) -> tuple[str, ...]:
        unread = self._monitor.failure if self._endpoint.is_on_this_machine else None
        return (*super().failures, *([unread] if unread else []))

    def size(self, model: ModelProfile, wanted: int | None, *, resizable: bool) -> Sizing:
        if not resizable or (model.chat_model is not None and not has_num_ctx(model.chat_model)):
            return super().size(model, wanted, resizable=False)
        facts = self._facts()
        trained = self._server.trained_window if isinstance(self._server, Ollama) else None
        asked = tightest(wanted, model.num_ctx, self._settings.max_window)
        if facts is None and self._num_ctx is None:
            window = asked or SMALLEST_DEFAULT
            return Sizing(full=window, fitted=window)
        fits = self._largest_that_fits()
        with self._lock:
            if self._unasked_window is None:
                self._unasked_window = self._known.window or (
                    SMALLEST_DEFAULT if fits is None else _LARGEST_UNASKED
                )
            full = min(asked or self._unasked_window, trained or UNBOUNDED)
            self._aim = max(self._aim, full, min(model.num_ctx or 0, trained or UNBOUNDED))
            before, after = self._num_ctx, self._resize(fits)
        if before and before != after:
            message = f"Ollama will reload the model with a window of {after:,}, not {before:,}."
            data = {"action": "resize", "window": after}
            self._events.emit(Event(kind="guard", message=message, data=data))
        return Sizing(full=full, fitted=min(full, after))

    def capacity(self) -> Capacity | None:
        self._facts()
        facts, geometry = self._known, self.geometry
        if geometry is None:
            return None
        if facts.loaded and facts.loaded.window:
            cache = self._slots * geometry.kv_bytes(facts.loaded.window, self.kv_type)
            self._beside_cache = facts.loaded.size - cache
        weights = max(geometry.weights, self._beside_cache)
        devices = self._monitor.latest() if self._endpoint.is_on_this_machine else None
        return Capacity(
            geometry=geometry,
            available=_available(devices, facts, weights) if devices else None,
            weights=weights,
            buffer=self._settings.buffer_bytes,
            slots=self._slots,
        )

    def num_ctx(self, window: int) -> int:
        return self._num_ctx or window

    @property
    def _may_have_resized(self) -> bool:
        return self._num_ctx is not None

    @property
    def _slots(self) -> int:
        named = self._variable("OLLAMA_NUM_PARALLEL")
        return self._settings.slots or (named.isdecimal() and int(named)) or 1

    def _variable(self, name: str) -> str:
        """A server on this machine is likely to have the same environment."""
        return os.environ.get(name, "").strip() if self._endpoint.is_on_this_machine else ""

    def _resize(self, fits: int | None) -> int:
        """Return the `num_ctx` to send, which changes seldom and by steps."""
        settings, now = self._settings, time.monotonic()
        loaded = self._known.loaded
        current = self._num_ctx or (loaded.window if loaded else None)
        # A window that is loaded and larger than wanted is no reason for a reload.
        wanted = max(self._aim, current or 0)
        target = next_window(
            current, wanted=wanted, fits=UNBOUNDED if fits is None else fits, settings=settings
        )
        ceiling = self._memory_ceiling.tokens or UNBOUNDED
        is_due = self._num_ctx is None or now - self._resized_at >= settings.resize_seconds
        chosen = min(target if is_due else self._num_ctx or target, ceiling)
        if chosen != self._num_ctx:
            self._num_ctx, self._resized_at = chosen, now
        return chosen

    def _largest_that_fits(self) -> int | None:
        """Return None if memory is no guide: it is unknown, or is not to be followed."""
        if not self._settings.auto_size or (capacity := self.capacity()) is None:
            return None
        fits, loaded = capacity.largest(self.kv_type), self._known.loaded
        if loaded is None or loaded.window is None:
            return fits
        minimum = self._settings.min_window
        # A reload is worth its time only if some window would cure the spill or the shortage.
        if loaded.has_spilled:
            on_gpu = replace(capacity, available=loaded.size_on_gpu, buffer=0)
            if minimum <= (cure := on_gpu.largest(self.kv_type) or 0) < loaded.window:
                self._lower_ceiling(max(step_below(cure), minimum))
        return loaded.window if fits is not None and fits < minimum else fits


def _available(devices: tuple[Device, ...], facts: Facts, weights: int) -> int:
    """Return the memory that a load could use, which includes what Ollama would give up for it."""
    card, ram = memory_for(devices), memory_for(devices, "cpu")
    given_up = (facts.loaded,) if facts.loaded else facts.others
    held = sum(model.size for model in given_up)
    if card.is_system_ram or card == ram:
        return min(card.total, card.available + held)
    if facts.loaded and not facts.loaded.size_on_gpu:
        return min(ram.total, ram.available + held)
    if weights > card.total:  # It is split between the two whatever its window.
        return card.available + ram.available + held
    return min(card.total, card.available + sum(model.size_on_gpu for model in given_up))
