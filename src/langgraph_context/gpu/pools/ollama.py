"""A model on Ollama, whose window a request can set, at the price of a reload."""

import os
import time
from typing import get_args

from langgraph_context.gpu.devices import Device, memory_for
from langgraph_context.gpu.geometry import Geometry, KVType
from langgraph_context.gpu.num_ctx import has_num_ctx
from langgraph_context.gpu.pools.pool import Sizing
from langgraph_context.gpu.pools.served import ServedPool
from langgraph_context.gpu.servers.ollama import SMALLEST_DEFAULT, Ollama
from langgraph_context.gpu.servers.server import Loaded
from langgraph_context.gpu.sizing import (
    UNBOUNDED,
    fitted_window,
    largest_window,
    next_window,
    tightest,
)
from langgraph_context.models.profile import ModelProfile

#: Where nobody has named a size. Beyond it, a local model takes minutes to read a full prompt.
_LARGEST_UNASKED = 32_768


class OllamaPool(ServedPool):
    _num_ctx: int | None = None
    _resized_at = 0.0
    _unasked_window: int | None = None
    #: The largest window that any caller wants. They share one load, or each would undo the last.
    _aim = 0

    @property
    def kv_type(self) -> KVType:
        named = self._variable("OLLAMA_KV_CACHE_TYPE").lower()
        types: tuple[KVType, ...] = get_args(KVType)
        return self._settings.kv_type or next((kv for kv in types if kv == named), "f16")

    @property
    def failures(self) -> tuple[str, ...]:
        unread = self._monitor.failure if self._endpoint.is_on_this_machine else None
        return (*super().failures, *([unread] if unread else []))

    def size(self, model: ModelProfile, wanted: int | None, *, resizable: bool) -> Sizing:
        if not resizable or (model.chat_model is not None and not has_num_ctx(model.chat_model)):
            return super().size(model, wanted, resizable=False)
        facts = self._facts()
        trained = self._server.trained_window if isinstance(self._server, Ollama) else None
        asked = tightest(wanted, model.window, self._settings.max_window)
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
            self._aim = max(self._aim, full, min(model.window or 0, trained or UNBOUNDED))
            return Sizing(full=full, fitted=min(full, self._resize(fits)))

    def num_ctx(self, window: int) -> int:
        return self._num_ctx or window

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
        geometry, loaded = self.geometry, self._known.loaded
        if geometry is None or not self._settings.auto_size:
            return None
        if loaded and loaded.has_spilled:
            self._learn_from_spill(geometry, loaded)
        devices = self._monitor.latest() if self._endpoint.is_on_this_machine else None
        if not devices:
            return None
        weights = self._weights(geometry, loaded)
        fits = self._largest_in(
            geometry,
            _available(devices, loaded, weights) - self._settings.buffer_bytes,
            weights,
        )
        # A model that is loaded runs, however full the card. Reload it only if that would help.
        if loaded and loaded.window and fits < self._settings.min_window:
            return loaded.window
        return fits

    def _learn_from_spill(self, geometry: Geometry, loaded: Loaded) -> None:
        """Stay within what the card took, if a smaller cache would let it take everything."""
        minimum = self._settings.min_window
        fits = self._largest_in(geometry, loaded.size_on_gpu, self._weights(geometry, loaded))
        if loaded.window and minimum <= fits < loaded.window:
            self._memory_ceiling.lower(
                fitted_window(wanted=loaded.window, fits=fits, minimum=minimum)
            )

    def _weights(self, geometry: Geometry, loaded: Loaded | None) -> int:
        """Once the model is loaded, its size tells of the working buffers as well."""
        if loaded is None or loaded.window is None:
            return geometry.weights
        cache = self._slots * geometry.kv_bytes(loaded.window, self.kv_type)
        return max(geometry.weights, loaded.size - cache)

    def _largest_in(self, geometry: Geometry, size: int, weights: int) -> int:
        return largest_window(
            geometry,
            available=size,
            buffer=0,
            weights=weights,
            kv_type=self.kv_type,
            slots=self._slots,
        )


def _available(devices: tuple[Device, ...], loaded: Loaded | None, weights: int) -> int:
    """Return the memory that a reload could use, which includes what the model holds now."""
    card, ram = memory_for(devices), memory_for(devices, "cpu")
    held = loaded.size if loaded else 0
    if card.is_system_ram or card == ram:
        return min(card.total, card.available + held)
    if loaded and not loaded.size_on_gpu:
        return min(ram.total, ram.available + held)
    if weights > card.total:  # It is split between the two whatever its window.
        return card.available + ram.available + held
    return min(card.total, card.available + (loaded.size_on_gpu if loaded else 0))
