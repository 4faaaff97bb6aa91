import re
import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

EXAMPLES = Path(__file__).parents[2] / "examples"

PRINTS = {
    "approvals.py": r"of: refund\nOutcome: refunded=True\n.*Messages: 30 \([1-9]\d* compacted",
    "deep_agent.py": r"\([1-9]\d* compacted.*clear: 0 messages\nAfter a restore: 32 messages",
    "react_graph.py": r"25 messages in the log, (1,[0-7])?\d+ tokens sent",
    "supervisor.py": r"> /compact --force\nCompacted.*> /context\n.*of 3,000 tokens",
}


@pytest.mark.parametrize("name", sorted({f.name for f in EXAMPLES.glob("*.py")} - {"stand_in.py"}))
def test_an_example_runs_and_shows_what_it_says(name, monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    assert re.search(PRINTS[name], capsys.readouterr().out, re.DOTALL)
