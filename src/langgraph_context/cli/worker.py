"""`worker`: take background jobs from the queue, set the queue up, or show what it holds."""

import argparse
import logging
from typing import TYPE_CHECKING

from langgraph_context.cli import options, output
from langgraph_context.errors import ConfigurationError

if TYPE_CHECKING:
    from langgraph_context.workers.worker import Worker

_SETTINGS = {
    "concurrency": (int, "N", "jobs at once (default: 4)"),
    "archive": (str, "DIR|URL", "age idle threads on the schedule, and keep their originals here"),
    "schedule": (str, "CRON", "when to age and to delete old snapshots, in UTC (default: 03:17)"),
    "stalled_after": (float, "SECONDS", "redo the jobs of a worker silent this long (default: 30)"),
    "grace": (float, "SECONDS", "how long jobs may run on after SIGTERM (default: 20)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group()
    task.add_argument("--until-idle", action="store_true", help="exit once no job is left")
    task.add_argument("--setup", action="store_true", help="create or upgrade the queue, and exit")
    task.add_argument("--status", action="store_true", help="count the jobs by kind, and exit")
    for name, (kind, metavar, explanation) in _SETTINGS.items():
        flag = f"--{name.replace('_', '-')}"
        parser.add_argument(flag, type=kind, metavar=metavar, help=explanation)


def run(args: argparse.Namespace) -> int:
    if args.tenant is not None:
        raise ConfigurationError("A worker serves every tenant. Leave --tenant out.")
    settings = {name: value for name in _SETTINGS if (value := getattr(args, name)) is not None}
    pool_size = max(16, 2 * (args.concurrency or 0))
    with options.open_manager(args, background="workers", pool_size=pool_size) as ctx:
        worker = ctx.worker(**settings)
        if args.setup:
            worker.setup()
            output.say("The job queue is up to date.", stderr=args.json)
        elif args.status:
            _show_status(worker, as_json=args.json)
        else:
            _log_to_stderr()
            if "summary" not in worker.kinds:
                output.say(
                    "This worker has no summariser, so agents write their own summaries. Give "
                    "--app a ContextManager that has summarizer= or model=.",
                    stderr=True,
                )
            worker.run(until_idle=args.until_idle)
    return 0


def _show_status(worker: "Worker", *, as_json: bool) -> None:
    backlog = worker.status()
    if as_json:
        output.print_json(backlog)
        return
    counts = ("waiting", "running", "failed")
    rows = [
        (b.kind, "yes" if b.has_worker else "no", b.waiting, b.running, b.failed, b.last_failure)
        for b in backlog
    ]
    columns = ("kind", "worker", *counts, "last failure")
    output.console().print(output.table(columns, rows, right=counts))


def _log_to_stderr() -> None:
    """Unless the application has set logging up."""
    if logging.getLogger().handlers:
        return
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("langgraph_context").setLevel(logging.INFO)
    # Each of its errors is also in a line of ours, without the traceback.
    logging.getLogger("procrastinate").setLevel(logging.CRITICAL)
