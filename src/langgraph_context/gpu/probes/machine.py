"""The default probe: whatever this machine has."""

import os
import platform

from langgraph_context.gpu.devices import Device
from langgraph_context.gpu.probes.amd import read_amd
from langgraph_context.gpu.probes.apple import read_apple
from langgraph_context.gpu.probes.nvidia import read_nvidia
from langgraph_context.gpu.probes.ram import read_ram


def read_machine(ram_limit: int | None = None) -> list[Device]:
    """Read the machine's accelerators, if it has any, and then its RAM."""
    ram = read_ram(ram_limit)
    if platform.system() == "Darwin":
        return [read_apple(), ram] if platform.machine() == "arm64" else [ram]
    return [*(read_nvidia(os.environ, ram) or read_amd(os.environ, ram)), ram]
