"""For each line of input, run a command line in a process that is killed at one of its steps.

A line is JSON: the step's number and the arguments. The answer is the exit status. Forking here
saves a second of imports for each kill.
"""

import itertools
import json
import os
import signal
import sys

import langgraph_context.ageing.service
import langgraph_context.manager
import langgraph_context.memory.tier  # noqa: F401
from langgraph_context.ageing.files import Files
from langgraph_context.ageing.originals import Originals
from langgraph_context.ageing.registry import Registry
from langgraph_context.cli import main
from langgraph_context.sessions import catalogue, pruning
from langgraph_context.sessions.store import SessionStore

STEPS = [
    (Registry, "remember"),
    (Files, "write"),
    (os, "replace"),
    (Files, "read"),
    (Files, "remove"),
    (Originals, "forget_derived"),
    (SessionStore, "rewrite"),
    # These two are inside the transaction that rewrites a thread.
    (pruning, "keep_head"),
    (catalogue, "mark"),
]


def die_at(fatal):
    steps = itertools.count()

    def mortal(function):
        def step(*args, **kwargs):
            if next(steps) == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args, **kwargs)

        return step

    for owner, name in STEPS:
        setattr(owner, name, mortal(getattr(owner, name)))


if __name__ == "__main__":
    for line in sys.stdin:
        fatal, arguments = json.loads(line)
        if (child := os.fork()) == 0:
            sys.stdout = sys.stderr
            die_at(fatal)
            os._exit(main(arguments))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
