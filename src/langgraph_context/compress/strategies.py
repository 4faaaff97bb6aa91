"""Strategies: where a compaction cuts, and whether what leaves is summarised."""

from collections.abc import Sequence
from dataclasses import dataclass

from langgraph_context.errors import ConfigurationError
from langgraph_context.working.rounds import Cut


@dataclass(frozen=True, slots=True, kw_only=True)
class CutOptions:
    """What a strategy chooses from."""

    #: Every place that parts no call from its result, oldest first. There is at least one.
    cuts: Sequence[Cut]
    #: How many recent tokens should stay, and how many may.
    wanted: int
    most: int


class Strategy:
    """Summarises the old and keeps the recent. Subclass it to cut elsewhere."""

    name = "hybrid"
    #: False: what leaves the prompt gets no summary. It stays in the log either way.
    summarizes = True

    def choose_cut(self, options: CutOptions) -> Cut:
        """Return one of `options.cuts`: the place where the kept messages begin."""
        fitting = [cut for cut in options.cuts if cut.tokens_kept <= options.most]
        ample = [cut for cut in fitting if cut.tokens_kept >= options.wanted]
        turns = [cut for cut in ample if cut.starts_turn]
        if not turns:
            return ample[-1] if ample else (fitting or options.cuts[-1:])[0]
        index = ample.index(turns[-1])
        # A "yes" means nothing without the question before it.
        if index and turns[-1] == _newest_turn(options.cuts):
            return ample[index - 1]
        return turns[-1]


class Summarize(Strategy):
    """Summarises everything before the current turn."""

    name = "summarize"

    def choose_cut(self, options: CutOptions) -> Cut:
        turn = _newest_turn(options.cuts)
        return turn if turn and turn.tokens_kept <= options.most else options.cuts[-1]


class Truncate(Strategy):
    """Keeps the recent, and writes no summary."""

    name = "truncate"
    summarizes = False


_NAMED = {kind.name: kind() for kind in (Strategy, Summarize, Truncate)}


def strategy_of(strategy: str | Strategy) -> Strategy:
    if isinstance(strategy, Strategy):
        return strategy
    if strategy not in _NAMED:
        raise ConfigurationError(
            f"strategy is {strategy!r}. Use one of {', '.join(_NAMED)}, or give a Strategy."
        )
    return _NAMED[strategy]


def _newest_turn(cuts: Sequence[Cut]) -> Cut | None:
    return next((cut for cut in reversed(cuts) if cut.starts_turn), None)
