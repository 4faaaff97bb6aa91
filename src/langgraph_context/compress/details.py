"""The words of a text, and the details among them that a summary must not lose."""

from langgraph_context.patterns import lazy_pattern
from langgraph_context.working.identifiers import distinctiveness, identifiers
from langgraph_context.working.sentences import UNSPACED

LETTER = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0dff]"
"""A character of a word. `\\w` alone leaves out the vowel signs of many scripts."""

_WORD = lazy_pattern(f"{LETTER}+")
_UNSPACED_RUN = lazy_pattern(f"[{UNSPACED}]+")
_NUMBER = lazy_pattern(r"\d(?<![A-Za-z_\d]\d)\d*+(?:[.,:]\d++)*+")
_THOUSANDS = lazy_pattern(r",(?=\d{3}(?!\d))")
_CAPITAL = "A-ZÀ-ÖØ-ÞĀĆČĐİŁŐŘŚŞŠŹŻŽΆ-ΩЀ-Я"
# A capital in mid-sentence marks a name. Japanese writes foreign names in katakana.
_NAME = lazy_pattern(
    rf"(?:(?<=[\w,] )|(?<=[{UNSPACED}(]))[{_CAPITAL}][^\W\d_{UNSPACED}]{{2,30}}+(?![\d_]|-\d)"
    r"|[\u30a1-\u30fc]{3,30}"
)
_ROUGH_DETAIL = lazy_pattern(rf"\d\d?| [{_CAPITAL}]\w|[@/_]")
_COUNTER = lazy_pattern(r"\d+")

_NAME_WEIGHT = 0.5
_FIGURE_WEIGHT = 0.6
_SMALL_NUMBER_WEIGHT = 0.3


def words(text: str) -> list[str]:
    """Return the lower-case words. Scripts without spaces give overlapping pairs of characters."""
    text = text.lower()
    if text.isascii():
        return _WORD.findall(text)
    runs = _UNSPACED_RUN.findall(text)
    pairs = [run[at : at + 2] for run in runs for at in range(max(1, len(run) - 1))]
    return _WORD.findall(_UNSPACED_RUN.sub(" ", text)) + pairs


def details(text: str) -> dict[str, float]:
    """Return the names, numbers and identifiers of a text, each with a weight from 0 to 1.

    Keys are normalised, so that `1,200` and `1200`, or `Paris` and `PARIS`, are one detail.
    """
    found = {value.lower(): distinctiveness(value) for value in identifiers(text)}
    inside_identifiers = set(_NUMBER.findall(" ".join(found)))
    for number in _NUMBER.findall(text):
        if number not in inside_identifiers:
            weight = _FIGURE_WEIGHT if len(number) > 3 else _SMALL_NUMBER_WEIGHT
            found[_THOUSANDS.sub("", number)] = weight
    for name in _NAME.findall(text):
        found.setdefault(name.lower(), _NAME_WEIGHT)
    return found


def rough_detail_count(text: str) -> int:
    """Estimate the weight of `details(text)` far faster. Long numbers count twice."""
    return len(_ROUGH_DETAIL.findall(text))


def mentions(text: str) -> set[str]:
    """Return every key by which `text` holds a detail, even a name that opens a sentence."""
    numbers = (_THOUSANDS.sub("", number) for number in _NUMBER.findall(text))
    return {*details(text), *words(text), *numbers}


def template(text: str) -> str:
    """Return what sentences share when they differ only in their numbers."""
    return _COUNTER.sub("0", text.lower())
