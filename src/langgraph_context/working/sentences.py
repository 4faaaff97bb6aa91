"""Where the sentences of a text are, in any script."""

from collections.abc import Iterator

from langgraph_context.patterns import lazy_pattern

Span = tuple[int, int]

MAX_SENTENCE_CHARS = 400

UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""For a character class: the scripts in which a space does not mark off each word."""

_CLOSERS = r"""["'”’»)\]*_」』）]*+"""
_STOP = lazy_pattern(
    rf"\n|[.!?…](?<![.!?…]{{2}})[.!?…]*+{_CLOSERS}(?=\s)"
    rf"|[。！？｡؟۔।॥։።။។][。！？]*+{_CLOSERS}"
    rf"|[!?](?=[{UNSPACED}])"
)
# A full stop after one of these closes an abbreviation, an initial or a list item's number.
_NOT_AN_END = lazy_pattern(
    r"(?:^[#*\s]*\d{1,3}|(?:^|[\s(])(?:[^\W\d_]\.)*[^\W\d_]"
    r"|\b(?i:mrs?|ms|dr|prof|sra?|mme|st|nr|vs|cf|fig|approx|ca|bzw|ggf))$"
)
_NUMBER_FOLLOWS = lazy_pattern(r"(?i:no|vol|art|jan|feb|mar|apr|aug|sep|oct|nov|dec)\. \d")
_PAUSES = (("; ", "；"), (", ", "，", "、", "، "), (" ", "\t"))


def sentence_spans(text: str) -> list[Span]:
    """Return the start and end of each sentence, in order, without the space around it.

    A line break always ends a sentence, so each list item and line of code is one. A sentence
    over `MAX_SENTENCE_CHARS` is cut at its last pause that fits.
    """
    spans: list[Span] = []
    start = 0
    for stop in _STOP.finditer(text):
        if stop[0] != "." or _ends_sentence(text, start, stop.start()):
            spans.extend(_bounded(text, start, stop.end()))
            start = stop.end()
    spans.extend(_bounded(text, start, len(text)))
    return spans


def sentences(text: str) -> list[str]:
    """Return the sentences themselves."""
    return [text[start:end] for start, end in sentence_spans(text)]


def _ends_sentence(text: str, start: int, dot: int) -> bool:
    before = text[max(start, dot - 8) : dot]
    if len(before) == 8 and before[-5:].isalpha() and not before.endswith("approx"):
        return True
    return not (_NOT_AN_END.search(before) or _number_follows(text, dot))


def _number_follows(text: str, dot: int) -> bool:
    word = text[max(0, dot - 4) : dot].rpartition(" ")[2]
    return _NUMBER_FOLLOWS.match(text, dot - len(word)) is not None


def _bounded(text: str, start: int, end: int) -> Iterator[Span]:
    while start < end:
        cut = end if end - start <= MAX_SENTENCE_CHARS else _last_pause(text, start)
        piece = text[start:cut]
        if body := piece.strip():
            first = cut - len(piece.lstrip())
            yield first, first + len(body)
        start = cut


def _last_pause(text: str, start: int) -> int:
    end = start + MAX_SENTENCE_CHARS
    for marks in _PAUSES:
        pause = max(text.rfind(mark, start + MAX_SENTENCE_CHARS // 2, end) for mark in marks)
        if pause >= 0:
            return pause + 1
    return end
