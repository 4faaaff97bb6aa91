"""A model in this process, whose cache grows with each token of the prompt."""

import functools
from contextlib import suppress
from typing import Any

from langgraph_context.errors import InputError
from langgraph_context.gpu.capacity import Capacity
from langgraph_context.gpu.devices import Seat
from langgraph_context.gpu.geometry import Geometry, from_hugging_face_config
from langgraph_context.gpu.monitor import Monitor
from langgraph_context.gpu.pools.pool import Pool, Sizing
from langgraph_context.gpu.pressure import Room
from langgraph_context.gpu.reports import GuardStatus
from langgraph_context.gpu.reservations import Ledger
from langgraph_context.gpu.settings import GuardSettings
from langgraph_context.gpu.sizing import next_window, tightest
from langgraph_context.models.profile import ModelProfile
from langgraph_context.working.budget import TIERS

#: Stands in where the model's own is unknown: that of most models of 7 or 8 billion parameters.
_COMMON_GEOMETRY = Geometry.uniform(layers=32, kv_heads=8, head_dim=128)


def runs_in_process(model: ModelProfile, settings: GuardSettings) -> bool:
    """Return whether a model with no server keeps a cache that grows in this machine's memory."""
    if _network_of(model.chat_model) is not None:
        return settings.in_process is not False
    if settings.in_process is not None:
        return settings.in_process and not model.prices
    # These settings would have no use with any other model.
    is_implied = any((settings.probe, settings.ram_limit, settings.geometry))
    return is_implied and model.provider is None and not model.prices


class InProcessPool(Pool):
    def __init__(
        self, model: ModelProfile, settings: GuardSettings, monitor: Monitor, ledger: Ledger
    ) -> None:
        super().__init__(settings, monitor, ledger)
        network = _network_of(model.chat_model)
        self._own_geometry = _geometry_of(network)
        self._seat = _seat_of(network)
        self._fitted: dict[int, int] = {}
        monitor.warn_about(self._seat)

    @functools.cached_property
    def geometry(self) -> Geometry:
        return self.given_geometry or self._own_geometry or _COMMON_GEOMETRY

    @property
    def failures(self) -> tuple[str, ...]:
        return (self._monitor.failure,) if self._monitor.failure else ()

    def size(self, model: ModelProfile, wanted: int | None, *, resizable: bool) -> Sizing:
        settings, limit = self._settings, model.window or self.geometry.trained_window
        full = tightest(wanted, limit, settings.max_window) or TIERS["reasoning"]
        notes = []
        if self.geometry is _COMMON_GEOMETRY:
            notes.append("The guard assumes 128 KiB a token. Give GuardSettings(geometry=...).")
        if not settings.auto_size or (fits := self.capacity().largest(self.kv_type)) is None:
            return Sizing(full=full, fitted=full, notes=tuple(notes))
        fitted = next_window(self._fitted.get(full), wanted=full, fits=fits, settings=settings)
        self._fitted = {full: fitted}
        return Sizing(full=full, fitted=fitted, notes=tuple(notes))

    def room(self, *, fresh: bool = False) -> Room | None:
        if fresh:
            self._monitor.expire()
        if (memory := self._monitor.memory(self._seat)) is None:
            return None
        return Room(
            name=memory.name,
            total=memory.total,
            available=memory.available,
            buffer=self._settings.buffer_bytes,
        )

    def cost(self, tokens: int) -> int:
        return self.geometry.kv_bytes(tokens, self.kv_type)

    def capacity(self) -> Capacity:
        room = self.room()
        return Capacity(
            geometry=self.geometry,
            available=room.available if room else None,
            buffer=self._settings.buffer_bytes,
        )

    def status(self) -> GuardStatus:
        devices = self._monitor.latest() or ()
        return self._status(self.geometry, self.window, placement="in_process", devices=devices)


def _network_of(client: Any) -> Any:
    """Return the transformers or MLX model inside a `ChatHuggingFace` or a `ChatMLX`."""
    llm = getattr(client, "__dict__", {}).get("llm")
    network = getattr(getattr(llm, "pipeline", llm), "model", None)
    return network if hasattr(network, "parameters") else None


def _geometry_of(network: Any) -> Geometry | None:
    with suppress(AttributeError, TypeError, InputError):
        config = network.config.to_dict() if hasattr(network, "config") else vars(network.args)
        return from_hugging_face_config(config)
    return None


def _seat_of(network: Any) -> Seat:
    device = getattr(network, "device", None)
    places = getattr(network, "hf_device_map", None) or {"": device}
    names = {str(place).removeprefix("cuda:") for place in places.values()}
    cards = tuple(sorted(int(name) for name in names if name.isdecimal()))
    return cards or ("cpu" if names == {"cpu"} else None)
