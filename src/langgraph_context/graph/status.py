"""The status of a thread's context: the one model behind commands, terminal, notebook and web."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from langgraph_context.gpu.reports import GuardStatus
from langgraph_context.working.plan import CompactionReport
from langgraph_context.working.receipt import SECTIONS

WARNING_SHARE = 0.8

_MEBIBYTE = 2**20


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """The last prompt with the messages that have come since, and all that bears on the next."""

    thread_id: str | None
    model: str | None
    window: int
    #: The most that the window may be set to.
    max_window: int
    reply_tokens: int
    #: Tokens in all (`total`) and by section: `system`, `tools`, `session`, `memory` and `task`.
    token_usage: Mapping[str, int]
    #: Messages in the log; how many of them are before the cut; how many are pinned.
    messages: int
    compacted_messages: int
    pinned: int
    summary: str
    last_compaction: CompactionReport | None
    #: The strategy, the summariser, and the thresholds `warn_at`, `compact_at` and `overflow_at`.
    compression: Mapping[str, Any]
    #: None without a database.
    snapshots: int | None
    #: Memory, KV type and KV size. None for a hosted model.
    gpu: GuardStatus | None
    degraded: tuple[str, ...]
    #: What else the user should know, such as that the last run was cut off.
    notices: tuple[str, ...]

    @property
    def tokens(self) -> int:
        return self.token_usage["total"]

    @property
    def share(self) -> float:
        """The share of the window that is in use."""
        return self.tokens / self.window

    @property
    def warning(self) -> str | None:
        if self.share <= WARNING_SHARE:
            return None
        warning = f"The context is {self.share:.0%} full."
        if self.tokens - self.token_usage["memory"] <= self.window * WARNING_SHARE:
            return f"{warning} Recalled text gives way as the conversation grows."
        return f"{warning} It will be compacted soon."

    def as_dict(self) -> dict[str, Any]:
        return asdict(self) | {
            "gpu": self.gpu and self.gpu.as_dict(),
            "share": self.share,
            "warning": self.warning,
        }

    def __str__(self) -> str:
        return "\n".join(f"{label}: {value}" for label, value in self.rows())

    def rows(self) -> list[tuple[str, str]]:
        """Return the status in words, as labels and values."""
        usage, settings = self.token_usage, self.compression
        rows = [
            ("Model", self.model or "unknown"),
            ("Context", f"{self.tokens:,} of {self.window:,} tokens ({self.share:.0%})"),
            ("Sections", ", ".join(f"{name} {usage[name]:,}" for name in SECTIONS)),
            (
                "Messages",
                f"{self.messages:,} ({self.compacted_messages:,} compacted, {self.pinned} pinned)",
            ),
            (
                "Compression",
                f"{settings['strategy']} at {settings['compact_at']:.0%}, "
                f"summaries by {settings['summarizer']}",
            ),
            ("Last compaction", str(self.last_compaction or "none")),
            ("Snapshots", "no database" if self.snapshots is None else str(self.snapshots)),
            *_gpu_rows(self.gpu),
        ]
        rows += (("Degraded", cause) for cause in self.degraded)
        rows += (("Notice", notice) for notice in self.notices)
        return [*rows, ("Warning", self.warning)] if self.warning else rows


def _gpu_rows(gpu: GuardStatus | None) -> list[tuple[str, str]]:
    if gpu is None:
        return []
    devices = [
        ("VRAM", f"{device.name}: {_size(device.used)} of {_size(device.total)} in use")
        for device in gpu.devices
    ]
    size = "size unknown" if gpu.kv_bytes is None else _size(gpu.kv_bytes)
    return [*devices, ("KV cache", f"{gpu.kv_type}, {size}; pressure {gpu.level}")]


def _size(size: int) -> str:
    return f"{size / _MEBIBYTE:,.0f} MiB"
