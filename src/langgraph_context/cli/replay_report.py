"""A replay's report, for the terminal."""

import argparse
import shlex
from collections.abc import Iterable, Sequence

from langgraph_context.cli.output import console, say, table
from langgraph_context.display.messages import message_text
from langgraph_context.display.text import counted, excerpt
from langgraph_context.models.profile import profile_of
from langgraph_context.replay.outcome import Outcome, totals
from langgraph_context.working.messages import role_of
from langgraph_context.working.receipt import SECTIONS, WorkingContext

_MOST_ROWS = 8
_REQUEST_LENGTH = 52
_FIGURES = (
    ("largest prompt", "largest_prompt", "{:,}"),
    ("calls that do not fit", "calls_over_budget", "{:,}"),
    ("prompt tokens in all", "tokens", "{:,}"),
    ("cache reuse", "cache_reuse", "{:.0%}"),
    ("estimated cost", "cost", "${:,.3f}"),
    ("  with no cache", "cost_without_cache", "${:,.3f}"),
)


def print_report(outcomes: Sequence[Outcome], args: argparse.Namespace) -> None:
    figures = totals(outcomes)
    first, several = outcomes[0], len(outcomes) > 1
    title = f"{len(outcomes):,} conversations" if several else first.recording.name
    say(
        f"{title}: {counted(figures['messages'], 'message')}, "
        f"{counted(figures['calls'], 'model call')}",
        style="bold",
    )
    if figures["calls"]:
        _print_setting(outcomes)
        _print_table(
            ("", "langgraph-context", "sending everything"),
            [
                (label, *(form.format(figures[side][key]) for side in ("managed", "everything")))
                for label, key, form in _FIGURES
            ],
        )
        _print_sections(outcomes)
        if several:
            _print_conversations(outcomes)
        _print_compactions(outcomes)
        _print_recalls(outcomes)
    for cause, calls in figures["degraded"].items():
        say(f"\nDegraded in {counted(calls, 'call')}: {cause}", style="yellow")
    if args.summarizer:
        say("\nThe costs leave out the summariser's calls.", style="dim")
    for outcome in outcomes:
        if outcome.asked:
            _print_prompt(outcome.recording.name, outcome.asked)
    if args.keep:
        _print_kept(outcomes, args)


def _print_setting(outcomes: Sequence[Outcome]) -> None:
    receipts = {receipt.model: receipt for o in outcomes if (receipt := o.receipt)}
    for model, receipt in receipts.items():
        prices = f"{model}'s prices" if profile_of(model).prices else "typical prices"
        say(
            f"Window {receipt.window:,} tokens, {receipt.reply_tokens:,} of them for the reply; "
            f"counted by {receipt.counted_by}; {prices}",
            style="dim",
        )


def _print_sections(outcomes: Sequence[Outcome]) -> None:
    usages = [usage for outcome in outcomes for usage in outcome.usages]
    largest = max(usages, key=lambda usage: usage["total"])
    rows = [
        (name, round(sum(usage[name] for usage in usages) / len(usages)), largest[name])
        for name in (*SECTIONS, "total")
    ]
    _print_table(("tokens by section", "mean prompt", "largest prompt"), [r for r in rows if r[1]])


def _print_conversations(outcomes: Sequence[Outcome]) -> None:
    def whole(outcome: Outcome) -> int:
        return outcome.everything[-1].tokens if outcome.everything else 0

    rows = [
        (o.recording.name, whole(o), len(o.usages), len(o.compactions), len(o.recalls))
        for o in sorted(outcomes, key=whole, reverse=True)[:_MOST_ROWS]
    ]
    _print_table(("longest conversations", "tokens", "calls", "compactions", "recalls"), rows)


def _print_compactions(outcomes: Sequence[Outcome]) -> None:
    made = [compaction for outcome in outcomes for compaction in outcome.compactions]
    say(f"\n{counted(len(made), 'compaction')}{_shown(len(made), outcomes)}", style="bold")
    for call, report in made[-_MOST_ROWS:] if len(outcomes) == 1 else ():
        how = f"{report.model} summary" if report.model else report.strategy
        say(
            f"  call {call}: {report.tokens_before:,} -> {report.tokens_after:,} tokens, "
            f"messages {report.start}-{report.stop - 1}, {how}"
        )


def _print_recalls(outcomes: Sequence[Outcome]) -> None:
    made = [recall for outcome in outcomes for recall in outcome.recalls]
    say(f"\n{counted(len(made), 'recall')}{_shown(len(made), outcomes)}", style="bold")
    for call, request, passages, _ in made[-_MOST_ROWS:] if len(outcomes) == 1 else ():
        words = excerpt(request, _REQUEST_LENGTH)
        say(f'  call {call}: {counted(passages, "passage")} for "{words}"')


def _print_prompt(name: str, work: WorkingContext) -> None:
    say(f"\nThe prompt for your question, after {name}", style="bold")
    for message in work.messages:
        say(f"\n[{role_of(message)}]", style="bold cyan")
        say(message_text(message))
    say("\nReceipt", style="bold")
    say(str(work.receipt))


def _print_kept(outcomes: Sequence[Outcome], args: argparse.Namespace) -> None:
    # A URL may hold a password, so it is not repeated.
    where = ["--database", "DATABASE"] if args.database else ["--app", args.app] if args.app else []
    command = [
        "langgraph-context",
        "serve",
        *where,
        *(["--tenant", args.tenant] * bool(args.tenant)),
    ]
    kept = f"thread {outcomes[0].thread_id}" if len(outcomes) == 1 else f"{len(outcomes):,} threads"
    say(f"\nKept {kept}. To look inside: {shlex.join(command)}")


def _print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    say()
    console().print(table(columns, rows, right=columns[1:]))


def _shown(rows: int, outcomes: Sequence[Outcome]) -> str:
    return f"; the last {_MOST_ROWS}:" if len(outcomes) == 1 and rows > _MOST_ROWS else ""
