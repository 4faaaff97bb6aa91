"""Which kinds of grammatical cue a sentence holds, by the multilingual lexicon in cues.toml."""

import functools
import re
import tomllib
from collections import defaultdict
from dataclasses import dataclass
from importlib import resources

from langgraph_context.compress.details import LETTER
from langgraph_context.patterns import lazy_pattern
from langgraph_context.working.sentences import UNSPACED

_CLAUSE_START = "^"
_DIRECTIVES = frozenset({"lasting", "duty", "command", "preference"})
_ASIDES = frozenset({"chatter", "narration"})
_TOKEN = lazy_pattern(rf"{LETTER}+(?:'{LETTER}+)?|[,;:.!?()—–¿¡،]| - ")
_IS_UNSPACED = lazy_pattern(f"[{UNSPACED}]")
_QUESTION = lazy_pattern(r"[?？؟]\W*$|^¿|[吗嗎呢か][。.]?$")


@dataclass(frozen=True, slots=True)
class _Lexicon:
    softeners: frozenset[str]
    phrases: dict[str, list[tuple[list[str], bool, str]]]
    """By first word: the other words, whether it must open a clause, and the kind."""
    fragments: dict[str, re.Pattern[str]]
    """By kind: what matches inside words."""


def cues_in(sentence: str) -> set[str]:
    """Return the kinds of cue in a sentence: the tables of cues.toml, and `question`."""
    lexicon = _lexicon()
    text = sentence.lower().replace("’", "'")
    tokens = _TOKEN.findall(text)
    kinds = {"question"} if _QUESTION.search(text[-8:]) or text.startswith("¿") else set()
    opens_clause = True
    covered = 0
    for index, token in enumerate(tokens, start=1):
        if phrases := lexicon.phrases.get(token):
            found = [
                (index + len(rest), kind)
                for rest, must_open, kind in phrases
                if (opens_clause or not must_open) and tokens[index : index + len(rest)] == rest
            ]
            # A phrase hides those inside it: "keep in mind" is no remark about a mind.
            if found and (end := max(found)[0]) > covered:
                new = {kind for last, kind in found if last == end}
                # What follows a directive is its object: "Never say sorry" is no apology.
                kinds |= new - _ASIDES if kinds & _DIRECTIVES else new
                covered = end
        opens_clause = not token[0].isalnum() or (opens_clause and token in lexicon.softeners)
    if not text.isascii():
        kinds.update(kind for kind, pattern in lexicon.fragments.items() if pattern.search(text))
    return kinds - {"chatter"} if "lasting" in kinds else kinds


@functools.cache
def _lexicon() -> _Lexicon:
    tables = tomllib.loads(resources.files(__package__).joinpath("cues.toml").read_text("utf-8"))
    del tables["version"]
    entries = {
        kind: [entry.strip() for entry in ",".join(table.values()).split(",")]
        for kind, table in tables.items()
    }
    softeners = frozenset(entries.pop("softener"))
    phrases = defaultdict(list)
    fragments = defaultdict(list)
    for kind, cues in entries.items():
        for cue in cues:
            if "*" in cue or _IS_UNSPACED.search(cue):
                fragments[kind].append(_fragment(cue))
            else:
                first, *rest = cue.removeprefix(_CLAUSE_START).split()
                phrases[first].append((rest, cue.startswith(_CLAUSE_START), kind))
    patterns = {kind: re.compile("|".join(parts)) for kind, parts in fragments.items()}
    return _Lexicon(softeners, dict(phrases), patterns)


def _fragment(cue: str) -> str:
    return re.escape(cue.strip("*")) + (r"\b" if cue.startswith("*") else "")
