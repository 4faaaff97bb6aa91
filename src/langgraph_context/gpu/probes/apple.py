"""Apple silicon, whose GPU may take a part of the system's RAM."""

import re
import subprocess
from collections.abc import Callable

from langgraph_context.gpu.devices import GIB, MIB, Device


def _run(*command: str) -> str:
    # Older systems lack a sysctl key, which fails the command though the others are printed.
    return subprocess.run(command, capture_output=True, text=True, timeout=5, check=False).stdout


def read_apple(run: Callable[..., str] = _run) -> Device:
    """Read the GPU's working set from `sysctl`, `vm_stat` and `ioreg`."""
    system = _fields(
        run("/usr/sbin/sysctl", "hw.memsize", "machdep.cpu.brand_string", "iogpu.wired_limit_mb")
    )
    total = int(system.get("iogpu.wired_limit_mb", 0)) * MIB or _default_working_set(
        int(system["hw.memsize"])
    )
    accelerator = run("/usr/sbin/ioreg", "-r", "-d", "1", "-w", "0", "-c", "IOAccelerator")
    in_use = re.search(r'"In use system memory"=(\d+)', accelerator)
    unclaimed = total - int(in_use[1]) if in_use else total
    return Device(
        kind="apple",
        name=system.get("machdep.cpu.brand_string", "Apple silicon"),
        total=total,
        available=max(0, min(unclaimed, _reclaimable(run("/usr/bin/vm_stat")))),
        unified=True,
    )


def _default_working_set(installed: int) -> int:
    """Estimate Metal's `recommendedMaxWorkingSetSize`, which servers take as the total."""
    return installed * 3 // 4 if installed > 32 * GIB else installed * 2 // 3


def _reclaimable(vm_stat: str) -> int:
    page_size = int(re.findall(r"page size of (\d+) bytes", vm_stat)[0])
    pages = _fields(vm_stat)
    kinds = ("Pages free", "Pages inactive", "Pages speculative")
    return page_size * sum(int(pages[kind].rstrip(".")) for kind in kinds)


def _fields(output: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in output.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}
