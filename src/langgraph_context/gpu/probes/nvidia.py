"""NVIDIA cards, through NVML."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from langgraph_context.gpu.devices import Device


@dataclass(frozen=True, slots=True)
class _Card:
    """A whole card, or a MIG instance of one."""

    handle: Any
    uuid: str
    instances: tuple["_Card", ...] = ()


def read_nvidia(environment: Mapping[str, str], ram: Device) -> list[Device]:
    """Read the cards that CUDA would show this process, in CUDA's order."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value in (
            pynvml.NVML_ERROR_LIBRARY_NOT_FOUND,
            pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
        ):
            return []
        raise
    try:
        visible = _visible(list(_cards()), environment.get("CUDA_VISIBLE_DEVICES"))
        return [_read(card, index, ram) for index, card in enumerate(visible)]
    finally:
        pynvml.nvmlShutdown()


def _cards() -> Iterator[_Card]:
    import pynvml

    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        except pynvml.NVMLError_NoPermission:  # A scheduler gave this card to another job.
            continue
        yield _Card(handle, pynvml.nvmlDeviceGetUUID(handle), tuple(_instances(handle)))


def _instances(card: Any) -> Iterator[_Card]:
    import pynvml

    try:
        mode, _pending = pynvml.nvmlDeviceGetMigMode(card)
    except (pynvml.NVMLError_NotSupported, pynvml.NVMLError_FunctionNotFound):
        return
    if mode != pynvml.NVML_DEVICE_MIG_ENABLE:
        return
    for index in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
        try:
            handle = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, index)
        except pynvml.NVMLError_NotFound:
            continue
        yield _Card(handle, pynvml.nvmlDeviceGetUUID(handle))


def _visible(cards: list[_Card], selection: str | None) -> list[_Card]:
    """Apply CUDA_VISIBLE_DEVICES, which NVML ignores. An entry that names no card ends the list."""
    chosen = cards if selection is None else []
    everything = [*cards, *(instance for card in cards for instance in card.instances)]
    for entry in map(str.strip, selection.split(",") if selection else ()):
        if entry.isdecimal():
            matches = cards[int(entry) : int(entry) + 1]
        else:
            matches = [card for card in everything if entry and card.uuid.startswith(entry)]
        if len(matches) != 1 or matches[0].uuid in {card.uuid for card in chosen}:
            break
        chosen.append(matches[0])
    # A partitioned card gives a process its first instance.
    return [card.instances[0] if card.instances else card for card in chosen]


def _read(card: _Card, index: int, ram: Device) -> Device:
    import pynvml

    name = pynvml.nvmlDeviceGetName(card.handle)
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(card.handle)
    except pynvml.NVMLError_NotSupported:
        return replace(ram, kind="nvidia", name=name, unified=True)
    # Drivers differ on whether `used` counts their own reserve, so only `free` is read.
    available = min(memory.total, memory.free + _held_by_torch(index))
    return Device(kind="nvidia", name=name, total=memory.total, available=available)


def _held_by_torch(index: int) -> int:
    """PyTorch keeps what it frees for its next use, so the driver counts that as taken."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not cuda.is_initialized() or index >= cuda.device_count():
        return 0
    return int(cuda.memory_reserved(index) - cuda.memory_allocated(index))
