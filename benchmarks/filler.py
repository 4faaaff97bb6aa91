"""Made-up chat in which facts can be planted and counted."""

import random
import re

FACT = re.compile(r"The code for locker \d+ is [A-Z]{2}-\d{4}\.")

_WHO = ["My neighbour", "A colleague", "The new intern", "Our landlord", "My cousin", "The vicar"]
_DID = ["talked about", "complained about", "laughed at", "asked about", "photographed", "admired"]
_WHAT = ["the weather", "a slow train", "the garden", "an old film", "the market", "a long walk"]
_WHEN = ["over lunch", "for a while", "on the way home", "again", "after the rain", "all evening"]


def small_talk(rng: random.Random, sentences: int) -> str:
    """Return sentences of about ten tokens each, with nothing in them worth keeping."""
    parts = (_WHO, _DID, _WHAT, _WHEN)
    return " ".join(" ".join(map(rng.choice, parts)) + "." for _ in range(sentences))


def fact(number: int) -> str:
    rng = random.Random(number)
    letters = "".join(rng.choices("ABCDEFGHJKLMNPQRSTUVWXYZ", k=2))
    return f"The code for locker {number} is {letters}-{rng.randrange(1000, 10_000)}."
