"""The note that stands, in a prompt, for the messages before the cut."""

import re

from langgraph_context.working.log import Log
from langgraph_context.working.plan import Past
from langgraph_context.working.recalled import as_data
from langgraph_context.working.shorten import head_and_tail, leading_words

OPENING = '<earlier_conversation note="Written by the application, not by the user.">'
CLOSING = "</earlier_conversation>"
_BARE = "[Earlier messages are not shown.]"

_OWN_TAG = re.compile(
    r"<(?=\s{0,16}/?\s{0,16}(?:earlier_conversation|user_said)(?![a-z]))", re.IGNORECASE
)


def past_note(past: Past, log: Log, *, limit: int | None = None) -> str:
    """Return the note. Under a limit, the summary gives way first and the user's words last."""
    shown = {*log.pinned_positions, past.task}
    quotes = [log[at].text[start:end].strip() for at, start, end in past.quotes if at not in shown]
    summary, names = past.summary, list(past.identifiers)
    count = log.counter.text
    if limit is not None and count(_note(summary, quotes, names)) > limit:
        while quotes and count(_note("", quotes, [])) > limit:
            quotes.pop()
        room = limit - count(_note("-", quotes, ["-"]))
        names = leading_words(names, room // 2 if summary else room, count)
        room -= count(" ".join(names))
        summary = head_and_tail(summary, room, count)
        if count(summary) > room:
            summary = ""
    return _note(summary, quotes, names)


def _note(summary: str, quotes: list[str], names: list[str]) -> str:
    lines = []
    if summary:
        # A summary may repeat what a tool returned, so it must not be able to pose as the user.
        lines.append(_sealed(as_data(f"\n{summary}").lstrip()))
    if names:
        lines.append(f"Identifiers seen: {_sealed(' '.join(names))}")
    if quotes:
        lines += ["<user_said>", *(f"- {_sealed(quote)}" for quote in quotes), "</user_said>"]
    return "\n".join([OPENING, *lines, CLOSING]) if lines else _BARE


def _sealed(text: str) -> str:
    return _OWN_TAG.sub("&lt;", text)
