"""AMD cards, through the amdgpu driver's files in sysfs."""

import re
from collections.abc import Mapping
from pathlib import Path

from langgraph_context.gpu.devices import GIB, Device

_LARGEST_APU_CARVE_OUT = 4 * GIB


def read_amd(environment: Mapping[str, str], ram: Device, root: Path = Path("/")) -> list[Device]:
    """Read the cards that ROCm would show this process."""
    numbered = {
        int(match[1]): path / "device"
        for path in (root / "sys/class/drm").glob("card*")
        if (match := re.fullmatch(r"card(\d+)", path.name))
        and (path / "device/mem_info_vram_total").exists()
    }
    cards = [numbered[number] for number in sorted(numbered)]
    # HIP chooses among the cards that the runtime beneath it has left.
    for variable in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        if selection := environment.get(variable):
            cards = _visible(cards, selection)
    return [_read(card, ram) for card in cards]


def _visible(cards: list[Path], selection: str) -> list[Path]:
    names = {str(index): card for index, card in enumerate(cards)}
    names |= {f"GPU-{_text(card / 'unique_id')}": card for card in cards}
    return [names[entry] for entry in map(str.strip, selection.split(",")) if entry in names]


def _read(card: Path, ram: Device) -> Device:
    name = _text(card / "product_name") or f"AMD {card.parent.name}"
    total, available = _memory(card, "vram")
    # An APU has no memory chips, so no vendor of them, and borrows RAM through the GTT.
    unified = (
        total <= _LARGEST_APU_CARVE_OUT
        and not (card / "mem_info_vram_vendor").exists()
        and (card / "mem_info_gtt_total").exists()
    )
    if unified:
        lent, unused = _memory(card, "gtt")
        total, available = total + lent, available + min(unused, ram.available)
    return Device(kind="amd", name=name, total=total, available=available, unified=unified)


def _memory(card: Path, region: str) -> tuple[int, int]:
    total = int((card / f"mem_info_{region}_total").read_text())
    used = int((card / f"mem_info_{region}_used").read_text())
    return total, max(0, total - used)


def _text(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
