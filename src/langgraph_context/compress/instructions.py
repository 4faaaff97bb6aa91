"""The user's standing instructions and requests, chosen to stay in the prompt word for word."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from langgraph_context.compress.cues import cues_in
from langgraph_context.compress.details import template
from langgraph_context.compress.importance import (
    REQUEST,
    RULE,
    Candidate,
    Importance,
    default_importance,
    scores_of,
)
from langgraph_context.compress.pasted import attributed_spans
from langgraph_context.working.log import Log
from langgraph_context.working.plan import Quote
from langgraph_context.working.sentences import sentence_spans

_BULLET_TOKENS = 2
_REQUEST_SHARE = 1 / 3
_NEIGHBOURS = 2
_CHATTER = 0.08
_SHORT_MESSAGE_CHARS = 320


class _Sentence(NamedTuple):
    quote: Quote
    text: str
    score: float


class _Passage(NamedTuple):
    """An instruction with the sentences that qualify it, and the sentence at its heart."""

    whole: Quote
    heart: _Sentence


def standing_instructions(
    log: Log,
    start: int,
    stop: int,
    carried: Sequence[Quote] = (),
    *,
    limit: int,
    importance: Importance = default_importance,
) -> tuple[Quote, ...]:
    """Choose quotes from `log[start:stop]` and those `carried`, within `limit` tokens, in order.

    Rules may take all of the limit. Requests and doubtful rules may take a third of it, so that a
    conversation with no rules does not pay for a full share on every call.
    """
    kept = [quote for quote in carried if not log[quote.position].pinned]
    old = [list(_carried_sentences(log, quote)) for quote in kept]
    new = [
        run
        for position in range(start, stop)
        if log[position].role == "user" and not log[position].pinned
        for run in _own_runs(log, position)
    ]
    runs = _scored(log, [*old, *new], importance)
    repeats = Counter(template(sentence.text) for run in runs for sentence in run)
    passages = [
        _Passage(quote, max(run, key=lambda sentence: sentence.score))
        for quote, run in zip(kept, runs, strict=False)
        if run
    ]
    passages += [passage for run in runs[len(old) :] for passage in _passages(run, repeats)]
    return tuple(sorted(_fill(log, passages, limit)))


def _carried_sentences(log: Log, quote: Quote) -> Iterator[Quote]:
    for first, last in sentence_spans(_text(log, quote)):
        yield Quote(quote.position, quote.start + first, quote.start + last)


def _own_runs(log: Log, position: int) -> Iterator[list[Quote]]:
    """Yield each stretch of the user's own sentences, between whatever was pasted."""
    for own, spans in groupby(attributed_spans(log[position].text), key=lambda pair: pair[1]):
        if own:
            yield [Quote(position, *span) for span, _ in spans]


def _scored(log: Log, runs: list[list[Quote]], importance: Importance) -> list[list[_Sentence]]:
    candidates = [candidate for run in runs if run for candidate in _candidates(log, run)]
    texts = (candidate.text for candidate in candidates)
    scored = zip(texts, scores_of(candidates, importance), strict=True)
    return [[_Sentence(quote, *next(scored)) for quote in run] for run in runs]


def _candidates(log: Log, run: list[Quote]) -> Iterator[Candidate]:
    position = run[0].position
    said, age = log[position].text, len(log) - position - 1
    is_answered = age > 0 and log[position + 1].role == "assistant"
    # An acknowledgement cannot be credited to any one sentence of a long message.
    reply = log[position + 1].text if is_answered and len(said) <= _SHORT_MESSAGE_CHARS else ""
    whole = said.strip()
    for _, start, end in run:
        text = said[start:end]
        yield Candidate(text, "user", position, age, reply, alone=text == whole)


def _passages(run: list[_Sentence], repeats: Counter[str]) -> Iterator[_Passage]:
    """Grow each instruction, the strongest first, over the sentences that belong with it."""
    free = set(range(len(run)))
    hearts = [index for index, sentence in enumerate(run) if sentence.score >= REQUEST]
    for heart in sorted(hearts, key=lambda index: -run[index].score):
        if heart not in free:
            continue
        first, last = (_reach(run, heart, step, free, repeats) for step in (-1, 1))
        free.difference_update(range(first, last + 1))
        whole = run[first].quote._replace(end=run[last].quote.end)
        yield _Passage(whole, run[heart])


def _reach(
    run: list[_Sentence], heart: int, step: int, free: set[int], repeats: Counter[str]
) -> int:
    """Return the farthest sentence, in the direction of `step`, that belongs with the heart."""
    opens_list = step > 0 and run[heart].text.endswith((":", "："))
    is_short = run[-1].quote.end - run[0].quote.start <= _SHORT_MESSAGE_CHARS
    spare = (_NEIGHBOURS if step > 0 or is_short else 0) if run[heart].score >= RULE else 0
    edge = heart
    while edge + step in free:
        neighbour = run[edge + step]
        if repeats[template(neighbour.text)] > repeats[template(run[heart].text)] + 1:
            break
        is_item = opens_list and (edge == heart or not neighbour.text[0].isalpha())
        if not is_item and neighbour.score < REQUEST:
            is_aside = neighbour.score < _CHATTER and not is_short
            if not spare or is_aside or "question" in cues_in(neighbour.text):
                break
            spare -= 1
        edge += step
    return edge


def _fill(log: Log, passages: list[_Passage], limit: int) -> Iterator[Quote]:
    room, room_for_requests = limit, int(limit * _REQUEST_SHARE)
    said: set[str] = set()
    for passage in _by_priority(passages):
        is_rule = passage.heart.score >= RULE
        allowed = room if is_rule else min(room, room_for_requests)
        if allowed <= 2 * _BULLET_TOKENS or _text(log, passage.whole) in said:
            continue
        said.add(_text(log, passage.whole))
        for quote in dict.fromkeys((passage.whole, passage.heart.quote)):
            cost = log.counter.text(_text(log, quote)) + _BULLET_TOKENS
            if cost <= allowed:
                yield quote
                room -= cost
                room_for_requests -= 0 if is_rule else cost
                break


def _by_priority(passages: list[_Passage]) -> list[_Passage]:
    """Sort by score, less a little for length, and for each rewording of a better passage."""
    seen: Counter[str] = Counter()
    priority = {}
    for passage in sorted(passages, key=lambda p: (-p.heart.score, -p.whole.position)):
        form = template(passage.heart.text)
        length = min(1.0, (passage.whole.end - passage.whole.start) / 1000)
        priority[passage.whole] = passage.heart.score * 0.7 ** min(seen[form], 9) - 0.2 * length
        seen[form] += 1
    return sorted(passages, key=lambda p: (-priority[p.whole], -p.whole.position))


def _text(log: Log, quote: Quote) -> str:
    return log[quote.position].text[quote.start : quote.end]
