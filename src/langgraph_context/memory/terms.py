"""The words by which a text is found: stems, or bigrams where a script has no spaces."""

import functools
import threading
import unicodedata
import zlib
from collections.abc import Iterable

import Stemmer

from langgraph_context.patterns import lazy_pattern

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002ffff"
# Thai, Lao, Myanmar, Khmer and kana; and Hangul, whose spaces leave particles attached.
_UNSPACED = f"{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\uac00-\ud7a3"
# The vowel signs of Hebrew, Arabic and the Indic scripts, which \w leaves out.
_MARKS = "\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = lazy_pattern(rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[{_MARKS}])+")
_IS_UNSPACED = lazy_pattern(f"[{_UNSPACED}]")
_IS_HAN = lazy_pattern(f"[{_HAN}]")
_ACCENTS = lazy_pattern("[\u0300-\u036f]")
_LONGEST_WORD = 64

# Other languages need no list: BM25 gives their common words little weight.
_FILLER = """
    a about above after again all also am an and any are aren as at be because been before being
    both but by can could couldn d did didn do does doesn doing don down during each for from had
    has hasn have haven having he her here hers him his how i if in into is isn it its just ll m me
    more most much my no nor not now of off on once one ones only or other our out over re s same
    she should so some such t than that the their them then there these they this those through to
    too up us ve very was wasn we were what when where which while who whom whose why will with
    would you your yours
    ok okay yes yeah yep nope hi hey hello bye goodbye thanks thank please sure oh wow lol haha
"""
_STOP_WORDS = frozenset(_FILLER.split())

_STEMMERS = {
    script: Stemmer.Stemmer(language, 0)
    for script, language in {
        "LATIN": "english",
        "CYRILLIC": "russian",
        "GREEK": "greek",
        "ARABIC": "arabic",
        "DEVANAGARI": "hindi",
        "TAMIL": "tamil",
    }.items()
}
_stemming = threading.Lock()


def words(text: str) -> list[str]:
    """Return a text's words in one case. A run of a script without spaces is one word."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def terms(text: str) -> list[str]:
    """Return the searchable terms of a text, repeats included."""
    found: list[str] = []
    for word in words(text):
        if not word.isascii() and _IS_UNSPACED.match(word):
            found += (word[index : index + 2] for index in range(len(word) - 1))
            # One Han character is often a whole word.
            found += _IS_HAN.findall(word) if len(word) > 1 else [word]
        elif word not in _STOP_WORDS:
            found.append(_stem(word[:_LONGEST_WORD]))
    return found


def term_ids(tenant: str, found: Iterable[str]) -> list[int]:
    """Return terms as the database keeps them. Salting keeps tenants' index entries apart."""
    salt = zlib.crc32(tenant.encode())
    return [zlib.crc32(term.encode(), salt) - 2**31 for term in found]


@functools.lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script == "LATIN" and not word.isascii():
        word = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
    if script not in _STEMMERS:
        return word
    with _stemming:
        return str(_STEMMERS[script].stemWord(word))
