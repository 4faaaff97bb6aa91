"""Facts about families of models, as data. The first pattern found in a name wins."""

import re
from dataclasses import dataclass, field

from langgraph_context.working.dialect import Dialect
from langgraph_context.working.media import Flat, ImageRule, MediaRules, Patches, Tiles


@dataclass(frozen=True, slots=True, kw_only=True)
class Family:
    """`tokenizer` names the family's own vocabulary, if that is public and at hand."""

    tokenizer: str | None = None
    dialect: Dialect = field(default_factory=Dialect)
    media: MediaRules = field(default_factory=MediaRules)


def _openai(image: ImageRule, tokenizer: str = "o200k_base") -> Family:
    return Family(tokenizer=tokenizer, media=MediaRules(image=image, audio_second=10))


def _openai_patches(most: int, multiplier: float) -> Family:
    return _openai(Patches(side=32, longest_edge=6000, most_patches=most, multiplier=multiplier))


_CLAUDE = Dialect(cache_breakpoints=True)
_CLAUDE_BINDING = Dialect(cache_breakpoints=True, binds_thinking=True)
_CLAUDE_LARGE_IMAGES = MediaRules(image=Patches(side=28, longest_edge=2576, most_patches=4784))
_GEMINI_TILES = Tiles(base=0, per_tile=258, side=768, longest_edge=3072, shortest_edge=3072)

# A minor version is one digit: in `claude-opus-5-20260101`, what follows the 5 is a date.
_FAMILIES = {
    r"claude-((fable|mythos)-5[-.][1-9]\b|[a-z]+-(5[-.][5-9]\b|[6-9]\b|latest))": Family(
        dialect=_CLAUDE_BINDING, media=_CLAUDE_LARGE_IMAGES
    ),
    r"claude-[a-z]+-(4[-.][7-9]\b|5\b|preview)": Family(
        dialect=_CLAUDE, media=_CLAUDE_LARGE_IMAGES
    ),
    r"claude": Family(dialect=_CLAUDE),
    r"gemini-([3-9]|[a-z-]+latest)": Family(
        dialect=Dialect(thought_signatures=True), media=MediaRules(image=Flat(1120), page=560)
    ),
    r"gemini": Family(media=MediaRules(image=_GEMINI_TILES, page=258)),
    r"gemma-?[12]\b|gemma([:-]\d+b|:latest|$)": Family(
        dialect=Dialect(no_system_role=True, strict_alternation=True)
    ),
    r"gemma": Family(dialect=Dialect(strict_alternation=True)),
    r"(mis|mix|minis|magis|codes|devs|pix|vox)tral": Family(
        dialect=Dialect(nine_character_ids=True, strict_alternation=True)
    ),
    r"deepseek-(chat|reasoner|v3|r1(?!-distill|:))": Family(tokenizer="deepseek"),
    r"gpt-4o-mini": _openai(Tiles(base=2833, per_tile=5667)),
    r"gpt-4\.1-(mini|nano)|\bo4-mini": _openai_patches(1536, 2.46),
    r"gpt-4o|gpt-4\.[15]|\bo[13]\b|gpt-oss": _openai(Tiles(base=85, per_tile=170)),
    r"gpt-5[.\d]*-(mini|nano)": _openai_patches(1536, 1.5),
    r"gpt-(5\.[2-9]|[6-9])": _openai_patches(10_000, 1.2),
    r"gpt-5": _openai(Tiles(base=70, per_tile=140)),
    r"gpt-(4|3\.?5)": _openai(Tiles(base=85, per_tile=170), "cl100k_base"),
}


def family_of(name: str) -> Family:
    name = name.lower()
    return next((facts for key, facts in _FAMILIES.items() if re.search(key, name)), Family())
