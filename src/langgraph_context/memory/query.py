"""What a turn searches for: its own words, with their context if they need it, or nothing."""

import re
from dataclasses import dataclass
from datetime import date

from langgraph_context.memory.periods import Period, periods_in
from langgraph_context.memory.terms import terms, words
from langgraph_context.working.log import Log

# A long message has its request at the start or the end, around what was pasted.
_END_CHARACTERS = 500
_CONTEXT_CHARACTERS = 300
_FOLLOW_UP_TERMS = 3

_PLEASANTRIES = """
    great good nice cool perfect awesome excellent fine got sounds see later soon morning evening
    afternoon night day welcome cheers thx ty lot alright right understood helpful helps appreciate
    hola gracias muchas vale adiós bonjour salut merci beaucoup hallo danke schön tschüss ciao
    grazie olá obrigado obrigada привет спасибо хорошо пока شكرا مرحبا धन्यवाद नमस्ते
    你好 您好 谢谢 谢谢你 謝謝 好 好的 再见 こんにちは ありがとう ありがとうございます はい
    안녕하세요 감사합니다 네 สวัสดี ขอบคุณ
"""
_PLEASANT_TERMS = frozenset(terms(_PLEASANTRIES))
# A question mark or particle, or a clause that opens as questions and requests do.
_ASKS = re.compile(
    r"[?？؟吗呢请]|(?:か|ください|까|나요|ไหม)\W{0,3}$"
    r"|(?:^|[.!:;,\n] ?)(?:(?:please|now|and|so|also|[io]n|at|for) )?"
    r"(?:wh(?:at|o|om|ose|en|ere|y|ich)"
    r"|how|is|are|was|were|do|does|did|can|could|would|should|will|has|have|tell|remind|list|give"
    r"|show|name|recall|recap|repeat|summari[sz]e|describe|explain|compare|find|mention|quote)\b",
    re.IGNORECASE,
)
_ABOUT_ONESELF = re.compile(r"\b(?:i|me|my|we|our)\b")
# A connective at the start, or a word that points at something said before.
_LEANS_BACK = re.compile(
    r"^(?:and|but|so|or|then|why|(?:what|how) about|y|pero|et|mais|und|aber|e|ma|mas|а|и|но)\b"
    r"|\b(?:it|its|that|this|those|these|them|they|their|there|he|him|his|she|her|ones?|other"
    r"|former|latter|more|else|again|same|eso|esa|ese|ça|cela|celui|celle|davon|это|этот)\b"
    r"|呢|那|这个|它|それ|その|あれ|では|じゃあ|그럼|그거|그건|แล้ว"
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Query:
    text: str
    terms: frozenset[str]
    periods: tuple[Period, ...] = ()
    #: Whether it is a question or a request, rather than a remark.
    asks: bool = True
    #: Taken off the value of each match. Context is only a guess at what was meant.
    doubt: float = 0.0


def is_small_talk(text: str) -> bool:
    """Say whether a text only greets, thanks or agrees."""
    return _PLEASANT_TERMS.issuperset(terms(text))


def queries_for(text: str, log: Log, today: date) -> list[Query]:
    """Return no query for small talk, and a second one with the last exchange for a follow-up."""
    text = _ends(text.strip(), _END_CHARACTERS)
    found = frozenset(terms(text))
    spoken = " ".join(words(text))
    asks = bool(_ASKS.search(text))
    leans_back = bool(_LEANS_BACK.search(spoken))
    if is_small_talk(text) and not (asks and (leans_back or _ABOUT_ONESELF.search(spoken))):
        return []
    queries = [Query(text=text, terms=found, periods=tuple(periods_in(text, today)), asks=asks)]
    if leans_back and _is_short(text) and (context := _last_exchange(log, text)):
        joined = f"{context}\n{text}"
        queries.append(Query(text=joined, terms=frozenset(terms(joined)), asks=asks, doubt=0.5))
    return queries


def _is_short(text: str) -> bool:
    # A script without spaces has few words, and a term for every pair of characters.
    unspaced = not text.isascii() and len(words(text)) <= 2
    return len(text) <= 16 if unspaced else len(set(terms(text))) <= _FOLLOW_UP_TERMS


def _last_exchange(log: Log, text: str) -> str:
    """Return the request before this one, and the answer that it got."""
    said: dict[str, str] = {}
    for entry in reversed(log[-40:]):
        part = entry.text.strip()
        if entry.role in ("user", "assistant") and part and part != text:
            said.setdefault(entry.role, _ends(part, _CONTEXT_CHARACTERS // 2))
            if entry.role == "user":
                break
    return "\n".join(reversed(said.values()))


def _ends(text: str, length: int) -> str:
    return text if len(text) <= 2 * length else f"{text[:length]}\n{text[-length:]}"
