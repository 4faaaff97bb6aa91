"""Readings of memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from langgraph_context.errors import InputError

MIB = 1024**2
GIB = 1024**3


@dataclass(frozen=True, slots=True, kw_only=True)
class Device:
    """One card, or system RAM, at one moment. Sizes are in bytes."""

    total: int
    available: int
    name: str = "GPU"
    kind: Literal["nvidia", "amd", "apple", "cpu", "other"] = "other"
    #: Whether this memory is the system's RAM, as on Apple silicon and integrated GPUs.
    unified: bool = False

    def __post_init__(self) -> None:
        if not (self.total > 0 and 0 <= self.available <= self.total):
            raise InputError(
                f"{self.name} reports {self.available} of {self.total} bytes available. "
                "The total must be positive, and what is available between 0 and the total."
            )

    @property
    def used(self) -> int:
        return self.total - self.available

    @property
    def share_used(self) -> float:
        return self.used / self.total

    @property
    def is_system_ram(self) -> bool:
        return self.unified or self.kind == "cpu"


#: Reads the devices that a model may use. It is called on the guard's own thread.
Probe = Callable[[], Device | Sequence[Device]]

#: Where a model's layers are: on these cards, in RAM, or (None) wherever is fastest.
Seat = tuple[int, ...] | Literal["cpu"] | None


def memory_for(devices: Sequence[Device], seat: Seat = None) -> Device:
    """Return the memory that a model draws on, as one device."""
    cards = [device for device in devices if device.kind != "cpu"]
    ram = [device for device in devices if device.kind == "cpu"]
    if seat == "cpu":
        chosen = ram or cards
    else:
        seated = [card for index, card in enumerate(cards) if seat and index in seat]
        discrete = [card for card in cards if not card.unified]
        chosen = seated or discrete or cards[:1] or ram
    if len(chosen) == 1:
        return chosen[0]
    return Device(
        total=sum(device.total for device in chosen),
        available=sum(device.available for device in chosen),
        name=" + ".join(device.name for device in chosen),
        kind=chosen[0].kind,
    )


def size_text(size: float) -> str:
    """Write a number of bytes for people."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (1024, "KiB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size:.0f} B"
