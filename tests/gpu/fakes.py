"""Stand-ins for hardware that is absent."""

import time

from langgraph_context.gpu.devices import GIB, Device
from langgraph_context.gpu.geometry import Geometry
from langgraph_context.models.profile import ModelProfile

#: 128 KiB a token at f16, so 8,192 tokens take 1 GiB.
LLAMA_8B = Geometry.uniform(layers=32, kv_heads=8, head_dim=128, trained_window=131_072)
IN_PROCESS = ModelProfile(name="mine")


class Card:
    """A probe whose reading a test sets."""

    def __init__(self, total=40 * GIB):
        self.total = self.available = total
        self.readings = 0

    def __call__(self):
        self.readings += 1
        return Device(name="Card", total=self.total, available=self.available)

    def set(self, *, used=None, available=None):
        """Change the reading, and wait until a guard that is polling has it."""
        self.available = round(self.total * (1 - used)) if available is None else available
        if seen := self.readings:
            wait_for(lambda: self.readings >= seen + 2)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.002)
    return result
