"""Long texts are indexed and recalled as passages, cut between sentences where possible."""

import re

Span = tuple[int, int]

# In UTF-8 bytes, which follow tokens across scripts far better than characters do.
PASSAGE_BYTES = 640

# From the best place to cut to the worst.
_BREAKS = (
    re.compile(r"\n\s*\n"),
    re.compile(r"\n|(?<=[.!?…])[\"'”’)]*\s|[。！？؟।][”」』]?"),
    re.compile(r"[,;，、；]\s?|\s"),
)


def passage_spans(text: str) -> list[Span]:
    """Cut a text into consecutive spans that add up to it. A blank text has none."""
    if not text.strip():
        return []
    spans = []
    start = 0
    while start < len(text):
        end = start + _first_passage(text[start : start + PASSAGE_BYTES + 1])
        spans.append((start, end))
        start = end
    return spans


def _first_passage(text: str) -> int:
    """Return the length of the passage that opens a text."""
    encoded = text.encode(errors="replace")
    if len(encoded) <= PASSAGE_BYTES:
        return len(text)
    fitting = encoded[:PASSAGE_BYTES].decode(errors="ignore")
    for pattern, least in zip(_BREAKS, (0.5, 0.25, 0.25), strict=True):
        end = max((match.end() for match in pattern.finditer(fitting)), default=0)
        if end >= least * len(fitting):
            return end
    return len(fitting)
