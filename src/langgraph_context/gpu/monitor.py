"""This machine's memory, polled while it is of use."""

from langgraph_context.errors import InputError
from langgraph_context.events import Event, Events
from langgraph_context.gpu.devices import Device, Seat, memory_for, size_text
from langgraph_context.gpu.pressure import Level, next_level
from langgraph_context.gpu.settings import GuardSettings
from langgraph_context.gpu.watch import Watch


def read_devices(settings: GuardSettings) -> tuple[Device, ...]:
    """Take one reading, from the user's probe if there is one."""
    if settings.probe is None:
        from langgraph_context.gpu.probes.machine import read_machine

        return tuple(read_machine(settings.ram_limit))
    reading = settings.probe()
    devices = tuple(reading) if isinstance(reading, list | tuple) else (reading,)
    checked = tuple(device for device in devices if isinstance(device, Device))
    if not checked or len(checked) != len(devices):
        raise InputError("the probe must return a Device, or a list of them")
    return checked


class Monitor(Watch[tuple[Device, ...]]):
    """Watches the devices, and emits `low_memory` once each time that one runs low."""

    def __init__(self, settings: GuardSettings, events: Events) -> None:
        super().__init__("this machine's memory", self._read_and_warn, settings, events)
        self._is_low: dict[Seat, bool] = {}

    def memory(self, seat: Seat) -> Device | None:
        """Return the memory of a model that is seated there."""
        devices = self.latest()
        return memory_for(devices, seat) if devices else None

    def warn_about(self, seat: Seat) -> None:
        """Have low memory reported there. It is not by default: a server's card is always full."""
        self._is_low.setdefault(seat, False)

    def _read_and_warn(self) -> tuple[Device, ...]:
        devices = read_devices(self._settings)
        for seat, was_low in list(self._is_low.items()):
            memory = memory_for(devices, seat)
            level: Level = "compress" if was_low else "normal"
            is_low = next_level(level, memory.share_used, self._settings) != "normal"
            self._is_low[seat] = is_low
            if is_low and not was_low:
                self._events.emit(_low_memory(memory))
        return devices


def _low_memory(memory: Device) -> Event:
    return Event(
        kind="low_memory",
        message=f"{memory.name} has {size_text(memory.available)} left.",
        data={
            "device": memory.name,
            "total": memory.total,
            "used": memory.used,
            "available": memory.available,
        },
    )
