"""System RAM, within the limits of this process's control groups."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from langgraph_context.gpu.devices import Device

# By cgroup version: the limit, the usage, and the page cache that the kernel can take back.
_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_V2 = ("memory.max", "memory.current", "inactive_file")


def read_ram(limit: int | None = None, root: Path = Path("/")) -> Device:
    """Read RAM. `limit` is a further bound, on this process and its children together."""
    system = psutil.virtual_memory()
    bounds = [(system.total, system.total - system.available), *_cgroup_bounds(root)]
    if limit is not None:
        bounds.append((limit, resident_bytes()))
    return Device(
        kind="cpu",
        name="System RAM",
        total=min(total for total, _ in bounds),
        available=max(0, min(total - used for total, used in bounds)),
    )


def _cgroup_bounds(root: Path) -> Iterator[tuple[int, int]]:
    """Yield the limit and usage of each group above this process, since every one binds it."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")
        group = Path(path.lstrip("/"))
        # A container sees its own group at the mount's top, whatever path it is told.
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # No such group here, or its limit is "max".
                yield _bound(mount / folder, *(_V1 if controllers else _V2))


def _bound(group: Path, limit_file: str, usage_file: str, cache_key: str) -> tuple[int, int]:
    limit, usage = (int((group / name).read_text()) for name in (limit_file, usage_file))
    statistics: dict[str, str] = {}
    with suppress(OSError):
        words = (group / "memory.stat").read_text().split()
        statistics = dict(zip(words[::2], words[1::2], strict=False))
    return limit, max(0, usage - int(statistics.get(cache_key, 0)))


def resident_bytes() -> int:
    """Return the RAM that this process and its children hold."""
    process = psutil.Process()
    resident = 0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.Error):  # A child may end while it is being read.
            resident += member.memory_info().rss
    return resident
