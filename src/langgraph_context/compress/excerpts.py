"""Sentences with their speakers: reading them, choosing the most telling, and writing them out."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from langgraph_context.compress.details import rough_detail_count, template
from langgraph_context.compress.pasted import attributed_spans
from langgraph_context.compress.transcript import described_calls, speaker_of
from langgraph_context.working.log import Entry
from langgraph_context.working.sentences import sentences
from langgraph_context.working.tokens import Count

_LABEL = re.compile(r"(user|assistant|tool|pasted)(?: \([^()\n]{1,64}\))?: ")
_JSON_PUNCTUATION = str.maketrans("", "", '"{}')
_SHORTLIST = 1500
_SHORTLIST_WEIGHTS = {"summary": 100.0, "user": 1.0, "assistant": 0.5, "tool": 0.3}
_MAX_MISFITS = 25


class Excerpt(NamedTuple):
    """A sentence and where it came from. An earlier summary's lines have negative positions."""

    text: str
    role: str
    speaker: str
    """Empty for a model's summary, which speaks for itself."""
    position: int


def excerpts_of(entries: Sequence[Entry], previous: str) -> list[Excerpt]:
    """Return the distinct sentences in order; of a huge backlog, only the most promising."""
    distinct: dict[str, Excerpt] = {}
    for excerpt in (*_from_summary(previous), *_from_entries(entries)):
        distinct.setdefault(excerpt.text, excerpt)
    excerpts = list(distinct.values())
    return excerpts if len(excerpts) <= _SHORTLIST else _shortlist(excerpts)


def choose(
    excerpts: Sequence[Excerpt],
    worth: Callable[[int], float],
    take: Callable[[int], None],
    *,
    limit: int,
    count: Count,
) -> list[Excerpt]:
    """Pick the excerpts worth most for their length that fit in `limit`, the best first.

    `worth(index)` may only fall as `take(index)` reports each pick, and 0 means worthless.
    """

    def priority(index: int) -> float:
        return float(
            -worth(index) / (40 + len(excerpts[index].text.encode(errors="replace"))) ** 0.7
        )

    # Of equals, the newer comes first.
    queue = [(priority(index), -index) for index in range(len(excerpts))]
    heapq.heapify(queue)
    chosen: list[int] = []
    misfits = 0
    while queue and misfits < _MAX_MISFITS:
        stale, key = heapq.heappop(queue)
        if not (current := priority(-key)):
            continue
        if current > stale * 0.9:
            heapq.heappush(queue, (current, key))
        elif (cost := count(render([excerpts[-key]]) + "\n")) <= limit:
            limit -= cost
            chosen.append(-key)
            take(-key)
        else:
            misfits += 1
    return [excerpts[index] for index in chosen]


def written_within(
    opening: str, best_first: list[Excerpt], order: Sequence[Excerpt], limit: int, count: Count
) -> str:
    """Return `opening` and then the excerpts in order, less the worst while that is over `limit`.

    Tokens do not quite add up across lines, so the whole is counted once more.
    """
    for size in range(len(best_first), 0, -1):
        kept = set(best_first[:size])
        text = f"{opening}\n{render([item for item in order if item in kept])}".strip()
        if count(text) <= limit:
            return text
    return opening


def render(excerpts: Sequence[Excerpt]) -> str:
    """Write one line for each message, led by its speaker."""
    return "\n".join(
        (f"{speaker}: " if speaker else "") + " ".join(excerpt.text for excerpt in group)
        for (_, speaker), group in groupby(excerpts, lambda item: (item.position, item.speaker))
    )


def _from_summary(summary: str) -> Iterator[Excerpt]:
    lines = summary.splitlines()
    for position, line in enumerate(lines, start=-len(lines)):
        label = _LABEL.match(line)
        role = label[1].replace("pasted", "tool") if label else "summary"
        speaker = label[0][:-2] if label else ""
        for sentence in sentences(line[label.end() :] if label else line):
            yield Excerpt(sentence, role, speaker, position)


def _from_entries(entries: Sequence[Entry]) -> Iterator[Excerpt]:
    for position, entry in enumerate(entries):
        speaker = speaker_of(entry)
        if entry.role == "user":
            for (start, end), own in attributed_spans(entry.text):
                source = ("user", speaker) if own else ("tool", "pasted")
                yield Excerpt(entry.text[start:end], *source, position)
        elif entry.role in ("assistant", "tool"):
            for text in (entry.text, *described_calls(entry)):
                for sentence in sentences(_without_json_punctuation(text)):
                    yield Excerpt(sentence, entry.role, speaker, position)


def _without_json_punctuation(text: str) -> str:
    is_json = text.startswith(('{"', "[{", "called "))
    return text.translate(_JSON_PUNCTUATION) if is_json else text


def _shortlist(excerpts: list[Excerpt]) -> list[Excerpt]:
    forms = [template(excerpt.text) for excerpt in excerpts]
    repeats = Counter(forms)

    def promise(index: int) -> float:
        excerpt = excerpts[index]
        weight = _SHORTLIST_WEIGHTS["summary" if excerpt.position < 0 else excerpt.role]
        found = min(4, rough_detail_count(excerpt.text))
        return float(weight * (1 + found) / repeats[forms[index]] ** 0.15)

    best = heapq.nlargest(_SHORTLIST, reversed(range(len(excerpts))), key=promise)
    return [excerpts[index] for index in sorted(best)]
