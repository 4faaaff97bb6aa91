"""A summary made of the conversation's own sentences, with no model."""

from collections.abc import Sequence

from langgraph_context.compress.coverage import Coverage
from langgraph_context.compress.excerpts import choose, excerpts_of, written_within
from langgraph_context.compress.importance import (
    Candidate,
    Importance,
    default_importance,
    scores_of,
)
from langgraph_context.working.log import Entry
from langgraph_context.working.tokens import Count

# A model has already judged its summary's sentences worth keeping.
_SUMMARY_WORTH = 0.25
_MIN_WORTH = 0.035


def extract_summary(
    entries: Sequence[Entry],
    previous: str = "",
    *,
    limit: int,
    count: Count,
    importance: Importance = default_importance,
) -> str:
    """Return the sentences that say most, each after its speaker, in at most `limit` tokens.

    The sentences of `previous` compete with the new ones, so the summary rolls up. A sentence is
    worth its importance times what it adds, so filler is left out even when there is room.
    """
    excerpts = excerpts_of(entries, previous)
    candidates = [
        Candidate(item.text, item.role, item.position, len(entries) - 1 - max(-1, item.position))
        for item in excerpts
    ]
    scores = scores_of(candidates, importance)
    coverage = Coverage(excerpts)

    def worth(index: int) -> float:
        news = coverage.new_details(index) + 0.6 * coverage.new_words(index)
        value = scores[index] * (news + 0.2 * coverage.is_new_form(index))
        if excerpts[index].role == "summary" and scores[index] > 0:
            value += _SUMMARY_WORTH
        return value if value >= _MIN_WORTH else 0.0

    chosen = choose(excerpts, worth, coverage.take, limit=limit, count=count)
    return written_within("", chosen, excerpts, limit, count)
