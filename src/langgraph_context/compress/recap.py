"""What stands in for the messages that a cut removes, made without any model call."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from langgraph_context.compress.extractive import extract_summary
from langgraph_context.compress.importance import Importance
from langgraph_context.compress.instructions import standing_instructions
from langgraph_context.compress.limits import Limits
from langgraph_context.working.identifiers import rank_identifiers
from langgraph_context.working.log import Log
from langgraph_context.working.plan import Past
from langgraph_context.working.shorten import leading_words


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """A summary of the log's first `cut` messages, which is void if their digest changes."""

    cut: int = 0
    digest: str = ""
    text: str = ""
    #: The model that wrote it. None for an extractive one.
    author: str | None = None
    retention: float | None = None
    seconds: float = 0.0

    @classmethod
    def of(cls, past: Past) -> "Summary":
        return cls(cut=past.cut, digest=past.digest, text=past.summary, author=past.author)


#: Finds the model's summary that reaches farthest, up to a cut and within a number of tokens.
FindSummary = Callable[[int, int], Summary | None]


def no_summary(cut: int, ceiling: int) -> None:
    return None


def past_at(
    cut: int,
    log: Log,
    past: Past,
    limits: Limits,
    *,
    summarize: bool,
    find: FindSummary,
    importance: Importance,
) -> Past:
    """Move the past's cut forward, carrying on its summary, quotes and identifiers."""
    count = log.counter.text
    summary = Summary()
    if summarize:
        summary = _summary(cut, log, past, limits, find, importance)
    request = log.newest("user")
    names = rank_identifiers(log[past.cut : cut], past.identifiers)
    return replace(
        past,
        cut=cut,
        digest=log.digest(cut),
        summary=summary.text,
        author=summary.author,
        awaits=(limits.summary, limits.summary_ceiling)
        if summarize and not summary.author
        else None,
        quotes=standing_instructions(
            log, past.cut, cut, past.quotes, limit=limits.quotes, importance=importance
        ),
        identifiers=tuple(leading_words(names, limits.identifiers, count)),
        task=request if request is not None and request < cut else None,
    )


def _summary(
    cut: int, log: Log, past: Past, limits: Limits, find: FindSummary, importance: Importance
) -> Summary:
    """Return a model's summary if one is ready, or else an extractive stand-in."""
    count = log.counter.text
    base = Summary.of(past)
    if (found := find(cut, limits.summary_ceiling)) and found.cut >= past.cut:
        base = found
    size = count(base.text)
    if base.cut == cut and size <= limits.summary_ceiling:
        return base

    def extract(previous: str, limit: int) -> str:
        entries = log[base.cut : cut]
        return extract_summary(entries, previous, limit=limit, count=count, importance=importance)

    if base.author and size < limits.summary_ceiling:
        # A model's work is better than any extract of it, so the stand-in only adds to it.
        room = min(max(limits.summary - size, limits.summary // 3), limits.summary_ceiling - size)
        return Summary(text=f"{base.text}\n{extract('', room)}".strip())
    limit = max(limits.summary, min(size, limits.summary_ceiling))
    return Summary(text=extract(base.text, limit))
