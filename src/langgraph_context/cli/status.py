"""`status`: what a thread's context holds, and what became of each of its messages."""

import argparse
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from langgraph_context.cli import options, output
from langgraph_context.errors import NotFoundError

if TYPE_CHECKING:
    from langgraph_context.graph.session import ContextSession
    from langgraph_context.manager import ContextManager

_FOUND = 20
_EXCERPT = 80
_BEFORE_A_MATCH = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("thread", nargs="?", metavar="THREAD", help="its id (default: the latest thread)")
    add("--receipt", action="store_true", help="also say what became of each message, and why")
    add("--why", metavar="TEXT", help="say what became of the messages that hold this text")
    add("--base-url", metavar="URL", help="the server of the thread's model, to read its memory")


def run(args: argparse.Namespace) -> None:
    from langgraph_context.display import terminal
    from langgraph_context.models.profile import profile_of

    with options.open_manager(args) as ctx:
        session = ctx.session(None, _thread_id(ctx, args), tenant_id=args.tenant)
        status = session.status()
        if args.base_url:
            model = replace(profile_of(status.model), base_url=args.base_url)
            status = replace(status, gpu=ctx.guard.status(model))
        receipt = session.receipt() if args.receipt else None
        found = None if args.why is None else _why(session, args.why)
    if args.json:
        more = {"receipt": receipt and receipt.as_dict(), "why": found}
        output.print_json(status.as_dict() | {k: v for k, v in more.items() if v is not None})
        return
    console = output.console()
    if found is not None:
        _show_why(found)
    elif console.is_terminal:
        console.print(terminal.status_view(status, console.width))
    else:
        output.say(f"Thread: {status.thread_id}\n{status}")
    if receipt:
        output.say()
        if console.is_terminal:
            console.print(terminal.receipt_view(receipt, console.width))
        else:
            output.say(str(receipt))


def _thread_id(ctx: "ContextManager", args: argparse.Namespace) -> str:
    if args.thread is not None and ctx.sessions.get_session(args.thread, tenant_id=args.tenant):
        return str(args.thread)
    latest = [s.thread_id for s in ctx.sessions.list_sessions(tenant_id=args.tenant, limit=5)]
    if not latest:
        raise NotFoundError(
            "There are no threads here. Check --database and --tenant, or start one with `chat`."
        )
    if args.thread is not None:
        raise NotFoundError(
            f"There is no thread {args.thread!r}. Check it and --tenant. "
            f"The latest are: {', '.join(latest)}."
        )
    return latest[0]


def _why(session: "ContextSession", text: str) -> list[dict[str, Any]]:
    from langgraph_context.working.convert import as_messages
    from langgraph_context.working.messages import calls_as_text
    from langgraph_context.working.shorten import whole_text

    messages, receipt = as_messages(session.messages()), session.receipt()
    wanted = re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)
    carried = {"summary": [receipt.summary], "quotes": receipt.quotes}
    carried["recalled text"] = [item.text or "" for item in receipt.recalled]
    places = [name for name, texts in carried.items() if any(map(wanted.search, texts))]
    found = []
    for position, message in enumerate(messages[: receipt.spans[-1].stop if receipt.spans else 0]):
        said = "\n".join([whole_text(message), *map(" ".join, calls_as_text(message))])
        if match := wanted.search(said):
            span, start = receipt.why(position), max(0, match.start() - _BEFORE_A_MATCH)
            found.append(
                {
                    "position": position,
                    "text": "…" * (start > 0) + " ".join(said[start : start + _EXCERPT].split()),
                    "fate": span.fate,
                    "reason": span.reason,
                    "also_in": places,
                }
            )
    return found


def _show_why(found: list[dict[str, Any]]) -> None:
    if not found:
        output.say("No message of this thread holds that text.")
        return
    rows = [(row["position"], row["fate"], row["reason"], row["text"]) for row in found[-_FOUND:]]
    output.console().print(output.table(("Message", "Fate", "Why", "Text"), rows))
    if len(found) > len(rows):
        output.say(f"and {len(found) - len(rows):,} earlier; --json gives them all.")
    fates = {row["fate"] for row in found}
    if places := found[0]["also_in"]:
        output.say(f"\nThe prompt has that text in its {' and its '.join(places)}.")
    elif "kept" not in fates and "shortened" in fates:
        output.say("\nThe prompt has only part of a shortened message, which may lack that text.")
    elif "kept" not in fates:
        output.say("\nThe prompt no longer has that text. It is in the log, where recall finds it.")
