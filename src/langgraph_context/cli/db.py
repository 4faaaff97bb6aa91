"""`db`: the schema's revisions, and threads that the stock saver wrote."""

import argparse
import contextlib
from collections.abc import Iterator

from langgraph_context.cli import options, output
from langgraph_context.errors import ConfigurationError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    upgrade = actions.add_parser("upgrade", help="apply the revisions that are missing")
    upgrade.add_argument("revision", nargs="?", default="head", help="where to stop")
    downgrade = actions.add_parser("downgrade", help="undo revisions, and drop their tables")
    downgrade.add_argument("revision", help="the one to end at, -1 for one back, or base for none")
    downgrade.add_argument("--yes", action="store_true", help="confirm that their data may go")
    actions.add_parser("current", help="show the database's revision, and change nothing")
    adopt = actions.add_parser("adopt", help="copy threads from LangGraph's own PostgreSQL saver")
    adopt.add_argument("threads", nargs="*", metavar="THREAD", help="default: all the tenant's")
    adopt.add_argument("--schema", default="public", help="where its tables are (default: public)")


def run(args: argparse.Namespace) -> None:
    from langgraph_context.postgres import migrations

    if args.action == "adopt":
        _adopt(args)
        return
    if args.action == "downgrade" and not args.yes:
        raise ConfigurationError(
            "A downgrade drops tables, with every tenant's data in them. "
            "Back up, then repeat with --yes."
        )
    with _url(args) as url:
        if args.action == "upgrade":
            revision = migrations.upgrade(url, args.revision)
        elif args.action == "downgrade":
            revision = migrations.downgrade(url, args.revision)
        else:
            revision = migrations.current(url)
    newest = migrations.revisions()[-1]
    if args.json:
        output.print_json({"revision": revision, "newest": newest})
    elif revision == newest:
        output.say(f"The database is at revision {revision}, the newest.")
    else:
        state = f"is at revision {revision}" if revision else "is not set up"
        output.say(f"The database {state}. This release's newest revision is {newest}.")


@contextlib.contextmanager
def _url(args: argparse.Namespace) -> Iterator[str]:
    from langgraph_context.postgres.database import Database

    if args.app:
        with options.open_manager(args) as manager:
            yield manager.sessions.database.url()
    else:
        with Database(options.database_location(args)) as database:
            yield database.url()


def _adopt(args: argparse.Namespace) -> None:
    with options.open_manager(args) as manager:
        adopted = manager.sessions.adopt_stock_threads(
            tenant_id=args.tenant, thread_ids=args.threads or None, schema=args.schema
        )
    if args.json:
        output.print_json({"adopted": adopted})
        return
    output.say(f"Threads adopted: {len(adopted):,}. The stock saver's tables are unchanged.")
    if not args.threads:
        output.say("It takes the threads whose runs named --tenant. Name any others to take them.")
