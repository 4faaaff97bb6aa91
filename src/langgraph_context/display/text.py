"""Users' text and figures, put into words that are safe and short enough to show."""

import re
from datetime import datetime

# Control characters but tab and newline, the marks that reorder a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60}


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def excerpt(text: str, length: int) -> str:
    """Return how a text begins, on one line."""
    line = " ".join(text.split())
    return line if len(line) <= length else f"{line[: length - 1].rstrip()}…"


def clipped(text: str, length: int) -> str:
    """Return a text's beginning and end, and say how much lies between."""
    if len(text) <= length:
        return text
    half = length // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters not shown]\n{text[-half:]}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def positions(start: int, stop: int) -> str:
    return str(start) if stop == start + 1 else f"{start}–{stop - 1}"


def ago(time: datetime, now: datetime) -> str:
    seconds = (now - time).total_seconds()
    for unit, size in _SECONDS.items():
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return "just now"
