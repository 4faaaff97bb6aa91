"""Tells from a model's answer that its prompt was cut, or that it ran out of memory."""

import re
from dataclasses import dataclass, replace

_OUT_OF_MEMORY = re.compile(
    r"out[ _]?of[ _]?(device|host|gpu)?[ _]?memory"
    r"|\boom\b"
    r"|(not enough|insufficient|requires more) (\w+ ){0,2}(memory|vram)"
    r"|(failed|unable|cannot|can't|could not) (to )?allocate"
    r"|(cuda|hip)malloc failed|alloc_failed|bad_alloc"
    r"|memory layout cannot be allocated|\[metal::malloc\]",
    re.IGNORECASE,
)
_DEEPEST_CAUSE = 8

# No model has a window this small, so a prompt of this size arrives whole.
_SURELY_WHOLE = 256
# Tokenizers differ, but seldom by this much from what the same model reported before.
_FAR_BELOW = 0.7


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether the error, or one that it wraps, says that memory ran out."""
    cause: BaseException | None = error
    for _ in range(_DEEPEST_CAUSE):
        if cause is None:
            break
        if isinstance(cause, MemoryError):
            return True
        if _OUT_OF_MEMORY.search(f"{type(cause).__name__} {cause}"):
            return True
        cause = cause.__cause__
    return False


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """What a model's reports have shown so far."""

    #: The largest prompt that it is known to have read.
    largest: int = _SURELY_WHOLE
    #: Its count over ours, for the last prompt that arrived whole; at most 1.
    ratio: float = 1.0
    last: int = 0
    #: The same ratio for the last prompt that was taken to be cut, while that verdict stands.
    cut_ratio: float | None = None

    @property
    def proven_window(self) -> int | None:
        """The model's window is at least this."""
        return self.largest if self.largest > _SURELY_WHOLE else None

    def was_cut(self, *, sent: int, reported: int, least_window: int) -> bool:
        """A low report is a tokenizer's doing if the prompt was too small to have been cut."""
        # Without this second look, a tokenizer that once raised the alarm would never be learned.
        if self.cut_ratio and sent <= least_window and reported != self.last:
            return False
        return sent > self.largest and reported < sent * self.ratio * _FAR_BELOW

    def after(self, *, sent: int, reported: int, cut: bool) -> "Usage":
        """Return what is known once this report is counted too."""
        known = replace(self, largest=max(self.largest, reported), last=reported)
        if cut:
            return replace(known, cut_ratio=reported / sent)
        return known.with_count(sent=sent, counted=reported)

    def with_count(self, *, sent: int, counted: int) -> "Usage":
        """Learn from the model's count of a whole prompt, which may explain a supposed cut."""
        ratio = min(1.0, counted / sent)
        stands = self.cut_ratio is not None and self.cut_ratio < ratio * _FAR_BELOW
        return replace(self, ratio=ratio, cut_ratio=self.cut_ratio if stands else None)
