"""`archive`: back up, list, verify and restore."""

import argparse
from typing import TYPE_CHECKING, Any

from langgraph_context.cli import options, output

if TYPE_CHECKING:
    from langgraph_context.ageing.archive import Listing
    from langgraph_context.ageing.report import Outcome, Report

GZIP_HELP = "compress the archived files"

_ACTIONS = {
    "create": "copy sessions, snapshots and memories into an archive",
    "list": "list an archive's files (needs no database)",
    "verify": "check every file against its checksum (needs no database)",
    "restore": "restore what is missing or aged",
    "forget": "tell the database that an archive has been moved or deleted",
}
_SHOWN_OF_EACH = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in _ACTIONS.items():
        description = f"{summary.capitalize()}, for every tenant unless --tenant is given."
        action = actions.add_parser(name, help=summary, description=description)
        action.add_argument("location", metavar="DIR|URL", help="a folder, or an fsspec URL")
        if name in ("create", "restore"):
            action.add_argument("--thread", metavar="ID", help="only this session")
    actions.choices["create"].add_argument("--gzip", action="store_true", help=GZIP_HELP)
    actions.choices["restore"].add_argument(
        "--overwrite", action="store_true", help="replace sessions even if the database's are newer"
    )


def run(args: argparse.Namespace) -> int:
    from langgraph_context.ageing.archive import Archive

    archive = Archive(args.location, gzip=getattr(args, "gzip", False))
    tenant = tenant_option(args)
    if args.action == "list":
        return _show_listing(archive.list(**tenant), args)
    if args.action == "verify":
        with output.progress("Files") as advance:
            verified = archive.verify(**tenant, progress=advance)
        return _show_listing(verified, args)
    with options.open_manager(args) as ctx:
        if args.action == "forget":
            ctx.ageing.forget_archive(archive, **tenant)
            output.report(args, {"forgotten": archive.location}, f"Forgot {archive.location}.")
            return 0
        with output.progress("Sessions") as advance:
            chosen = {**tenant, "thread_id": args.thread, "progress": advance}
            if args.action == "create":
                report = ctx.ageing.back_up(archive, **chosen)
            else:
                report = ctx.ageing.restore(archive, **chosen, overwrite=args.overwrite)
    status = show_report(report, args)
    if report.counts["kept"] and not args.json:
        output.say("Add --overwrite to replace the sessions that were kept.")
    return status


def tenant_option(args: argparse.Namespace) -> dict[str, Any]:
    return {} if args.tenant is None else {"tenant_id": args.tenant}


def show_report(report: "Report", args: argparse.Namespace, **extra: object) -> int:
    """Print a report, and return the exit status."""
    if args.json:
        fields = {"counts": report.counts, "memories": report.memories, "outcomes": report.outcomes}
        output.print_json({**extra, **fields})
        return int(not report.ok)
    shown = []
    for action in report.counts:
        told = [each for each in report.outcomes if each.action == action and each.reason]
        shown += told[:_SHOWN_OF_EACH]
    if shown:
        columns = ["tenant", "thread", "outcome", "reason"]
        output.console().print(output.table(columns, map(_row, shown)))
    totals = [f"{count:,} {action}" for action, count in report.counts.items()]
    memories = f" Memories: {report.memories:,}." if report.memories else ""
    output.say(f"Sessions: {', '.join(totals) or 'none'}.{memories}")
    if not report.ok:
        first = next(each.reason for each in report.outcomes if each.action == "failed")
        output.say(f"error: {first}", stderr=True)
    return int(not report.ok)


def _row(outcome: "Outcome") -> list[object]:
    result: str = outcome.action
    if outcome.level:
        result += f": {outcome.level.replace('_', ' ')}"
    if outcome.ratio:
        result += f", {outcome.ratio:.0%} of the text, {outcome.retention:.0%} of the details"
    return [outcome.tenant_id, outcome.thread_id, result, outcome.reason]


def _show_listing(listing: "Listing", args: argparse.Namespace) -> int:
    entries, problems = listing.entries, listing.problems
    if args.action == "verify" and not entries and not problems:
        problems = [f"{args.location} holds no archived files. Check the location and the tenant."]
    if args.json:
        files = [entry.model_dump(mode="json") for entry in entries]
        output.print_json({"files": files, "problems": problems})
        return int(bool(problems))
    if args.action == "list" and entries:
        columns = ["tenant", "kind", "thread", "time", "items", "bytes", "file"]
        rows = (
            [e.tenant, e.kind, e.thread_id, f"{e.time:%Y-%m-%d %H:%M}", e.count, e.bytes, e.path]
            for e in entries
        )
        output.console().print(output.table(columns, rows, right=["items", "bytes"]))
    elif args.action == "list":
        output.say("No archived files.")
    elif entries:
        output.say(f"{len(entries):,} file(s) match their checksums.")
    for problem in problems:
        output.say(f"error: {problem}", stderr=True)
    return int(bool(problems))
