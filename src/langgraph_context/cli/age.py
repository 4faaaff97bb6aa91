"""`age`: compress idle sessions, explain a decision, mark a thread, or change a policy."""

import argparse
import json
from datetime import datetime
from typing import TYPE_CHECKING, Any

from langgraph_context.cli import options, output
from langgraph_context.cli.archive import GZIP_HELP, show_report, tenant_option
from langgraph_context.errors import ConfigurationError

if TYPE_CHECKING:
    from langgraph_context.ageing.service import Ageing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument(
        "--archive",
        metavar="DIR|URL",
        help="age what is due, for every tenant unless --tenant is given, keeping originals here",
    )
    task.add_argument("--explain", metavar="THREAD", help="say what a thread is due for, and why")
    task.add_argument("--keep", metavar="THREAD", help="mark a thread important: it does not age")
    task.add_argument("--release", metavar="THREAD", help="take that mark off")
    task.add_argument(
        "--policy",
        nargs="*",
        type=_setting,
        metavar="NAME=VALUE",
        help="show the tenant's policy, after these changes (such as metadata_days=null)",
    )
    parser.add_argument("--apply", action="store_true", help="do it; the default is a dry run")
    parser.add_argument("--as-of", type=_moment, metavar="DATE", help="count days up to this one")
    parser.add_argument("--gzip", action="store_true", help=GZIP_HELP)
    parser.add_argument(
        "--summarizer", metavar="MODEL", help="a LiteLLM name (default: extractive summaries)"
    )


def run(args: argparse.Namespace) -> int:
    if args.summarizer and args.app:
        raise ConfigurationError("--app brings its own summariser. Give --app or --summarizer.")
    with options.open_manager(args, summarizer=args.summarizer) as ctx:
        if args.archive is not None:
            return _age(ctx.ageing, args)
        if args.explain is not None:
            decision = ctx.ageing.explain(args.explain, tenant_id=args.tenant, as_of=args.as_of)
            output.report(args, decision, str(decision))
        elif args.policy is not None:
            _policy(ctx.ageing, args)
        else:
            keep = args.keep is not None
            thread_id = args.keep if keep else args.release
            ctx.ageing.mark_important(thread_id, keep, tenant_id=args.tenant)
            told = f"{thread_id} is {'' if keep else 'not '}marked important."
            output.report(args, {"thread_id": thread_id, "important": keep}, told)
    return 0


def _age(ageing: "Ageing", args: argparse.Namespace) -> int:
    from langgraph_context.ageing.archive import Archive

    archive = Archive(args.archive, gzip=args.gzip)
    with output.progress("Threads") as advance:
        report = ageing.run(
            archive, **tenant_option(args), as_of=args.as_of, apply=args.apply, progress=advance
        )
    status = show_report(report, args, applied=args.apply)
    if not args.apply and not args.json:
        output.say("This was a dry run, and nothing has changed. Add --apply to age them.")
    return status


def _policy(ageing: "Ageing", args: argparse.Namespace) -> None:
    if changes := dict(args.policy):
        ageing.update_policy(args.tenant, **changes)
    fields = ageing.policy(args.tenant).model_dump()
    lines = (f"{name}={json.dumps(value)}" for name, value in fields.items())
    output.report(args, fields, "\n".join(lines))


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date such as 2031-04-09") from None


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.strip().replace("-", "_"), json.loads(value.lower().replace("none", "null"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like summary_days=120") from None
