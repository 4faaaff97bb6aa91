"""An application as a platform would write it. Run as a program, it is one of its agents."""

import json
import os
import sys
import time
from pathlib import Path

from langgraph_context import MemorySettings
from tests.support.models import FakeModel
from tests.workers.crew import SUMMARY, manager, overflow

CALLS = Path(os.environ["CALLS_FOLDER"])


def noted(kind, reply):
    """Each call leaves a file. In a process that is to be killed, it then hangs."""

    def answer(prompt):
        (CALLS / f"{kind}-{os.getpid()}-{time.monotonic_ns()}").touch()
        if os.environ.get("HANGS"):
            time.sleep(600)
        return reply(prompt)

    return FakeModel(reply=answer)


def one_fact_a_message(prompt):
    """No two calls word a fact alike, so one that is stored twice shows."""
    said = json.loads(prompt[-1].text)["messages"]
    facts = [{"fact": f"{time.monotonic_ns()}{m['number']}", "message": m["number"]} for m in said]
    return json.dumps(facts)


ctx = manager(
    os.environ["DATABASE_URL"],
    noted("summary", lambda _: SUMMARY),
    memory=MemorySettings(extractor=noted("extract", one_fact_a_message)),
    require_tenant=True,
)

# So that the first jobs go to the other worker.
while len(list(CALLS.iterdir())) < int(os.environ.get("STARTS_AFTER_CALLS", 0)):
    time.sleep(0.05)

if __name__ == "__main__":
    with ctx:
        for tenant_id in sys.argv[1:]:
            for number in range(3):
                overflow(ctx, f"t{number}", tenant_id=tenant_id, user_id=f"u{number}")
