"""What a summary retains of its source's names, numbers and identifiers, and putting that right."""

import re
from collections.abc import Sequence

from langgraph_context.compress.coverage import Coverage
from langgraph_context.compress.cues import cues_in
from langgraph_context.compress.details import details, mentions
from langgraph_context.compress.excerpts import Excerpt, choose, excerpts_of, written_within
from langgraph_context.compress.importance import gives_orders
from langgraph_context.working.log import Entry
from langgraph_context.working.tokens import Count

# What the user said, or a summary already held, is missed most. A tool can be asked again.
_ROLE_WEIGHTS = {"summary": 1.2, "user": 1.0, "assistant": 0.5, "tool": 0.35}
_MIN_WORTH = 0.48
_CONTEXT_CHARS = 90


def retention(source: str, summary: str) -> float:
    """Return the share of the source's names, numbers and identifiers that the summary holds."""
    wanted = details(source)
    return len(wanted.keys() & mentions(summary)) / len(wanted) if wanted else 1.0


def restore_missing(
    summary: str, entries: Sequence[Entry], previous: str = "", *, limit: int, count: Count
) -> str:
    """Append the source's sentences whose details the summary lacks, up to `limit` tokens in all.

    The source is `previous` and `entries`. Small numbers, small talk and a lone detail in a reply
    or a tool's output are not worth their tokens, so a good summary comes back unchanged.
    """
    room = limit - count(summary)
    if room <= 0:
        return summary
    excerpts = excerpts_of(entries, previous)
    coverage = Coverage(excerpts, said=summary)
    weights = [
        _weight(excerpt) if coverage.missing(index) else 0.0
        for index, excerpt in enumerate(excerpts)
    ]
    clipped = [_around(item, coverage.missing(index)) for index, item in enumerate(excerpts)]

    def worth(index: int) -> float:
        value = weights[index] * coverage.new_details(index)
        return value if value >= _MIN_WORTH else 0.0

    chosen = choose(clipped, worth, coverage.take, limit=room, count=count)
    return written_within(summary, chosen, clipped, limit, count)


def _weight(excerpt: Excerpt) -> float:
    cues = cues_in(excerpt.text)
    if excerpt.role == "tool" and gives_orders(cues):
        return 0.0
    is_small_talk = "decision" not in cues and bool(cues & {"chatter", "question"})
    return _ROLE_WEIGHTS[excerpt.role] * (0.5 if is_small_talk else 1.0)


def _around(excerpt: Excerpt, missing: list[str]) -> Excerpt:
    """Cut a long sentence down to its missing details and the words on either side."""
    text = excerpt.text
    if len(text) <= 2 * _CONTEXT_CHARS or not missing:
        return excerpt
    places = [re.search(re.escape(detail), text, re.IGNORECASE) for detail in missing]
    start = min(place.start() if place else 0 for place in places) - _CONTEXT_CHARS
    end = max(place.end() if place else len(text) for place in places) + _CONTEXT_CHARS
    # Cut at a space where there is one near, so that no number is left in part.
    if end < len(text):
        text = text[: max(text.rfind(" ", end - 30, end), 0) or end] + "…"
    if start > 0:
        text = "…" + text[text.find(" ", start, start + 30) + 1 or start :]
    return excerpt._replace(text=text)
