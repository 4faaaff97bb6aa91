"""Fitting the best candidates into the room that a prompt has left."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from langchain_core.messages import HumanMessage

from langgraph_context.working.log import Log
from langgraph_context.working.recalled import (
    CLOSING,
    OPENING,
    Recalled,
    recalled_line,
    render_recalled,
)

_HEADING_TOKENS = 8
# After this many candidates in a row that do not fit, the room is as good as full.
_MOST_MISSES = 12


class Candidate(NamedTuple):
    item: Recalled
    text: str
    #: Sorts the block: memories, then other threads, then this one, each in the order said.
    place: tuple[Any, ...]


def pack(
    candidates: Iterable[Candidate], log: Log, room: int, held: set[str]
) -> tuple[tuple[Recalled, ...], int]:
    """Take candidates, best first, whose text is not `held`. Return them and their tokens."""
    count = log.counter.text
    left = room - count(f"{OPENING}\n{CLOSING}") - log.counter.message(HumanMessage(""))
    chosen: list[tuple[Candidate, int]] = []
    headings: set[object] = set()
    misses = 0
    for candidate in candidates:
        if (text := candidate.text.strip()) in held:
            continue
        heading = candidate.place[0], candidate.item.date
        cost = count(f"{recalled_line(candidate.item, log)}\n")
        cost += 0 if heading in headings else _HEADING_TOKENS
        if cost <= left:
            chosen.append((candidate, cost))
            held.add(text)
            headings.add(heading)
            left, misses = left - cost, 0
        elif (misses := misses + 1) == _MOST_MISSES:
            break

    # Lines count a little differently once they are joined, so the block itself has the last word.
    while chosen:
        items = tuple(each.item for each, _ in sorted(chosen, key=lambda pair: pair[0].place))
        tokens = log.counter.message(HumanMessage(render_recalled(items, log)))
        if (excess := tokens - room) <= 0:
            return items, tokens
        while chosen and excess > 0:
            excess -= chosen.pop()[1]
    return (), 0
