import argparse
import subprocess
import sys

import pytest

from langgraph_context.cli import main, options, output, replay
from langgraph_context.cli.frame import build_parser
from langgraph_context.errors import ConfigurationError


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "langgraph_context", "replay", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--window" in finished.stdout
    assert [name for name in ("langchain", "pydantic", "rich") if name in finished.stderr] == []


def test_no_command_shows_the_commands(capsys):
    assert main([]) == 2
    assert "replay" in capsys.readouterr().out


@pytest.mark.parametrize(
    "argv", [["--tenant", "chat", "replay", "f"], ["replay", "f", "--tenant", "chat"]]
)
def test_a_shared_option_works_on_either_side_of_the_command(argv):
    args = build_parser(options.command_in(argv, ["chat", "replay"])).parse_args(argv)
    assert (args.command, args.tenant, args.file) == ("replay", "chat", "f")


def test_an_unexpected_failure_is_one_line_that_says_how_to_see_more(monkeypatch, capsys):
    def fail(args):
        raise RuntimeError("first\n\x1b[2Jsecond")

    monkeypatch.setattr(replay, "run", fail)
    monkeypatch.delenv("LANGGRAPH_CONTEXT_DEBUG", raising=False)
    assert main(["replay", "f"]) == 1
    assert capsys.readouterr().err == (
        "langgraph-context: error: RuntimeError: first \\x1b[2Jsecond "
        "(set LANGGRAPH_CONTEXT_DEBUG=1 for the traceback)\n"
    )


@pytest.mark.parametrize("text", ["8000", "8,000", "8_000", "8k", " 8K "])
def test_a_size_may_be_written_as_people_write_it(text):
    assert options.token_count(text) == 8000


@pytest.mark.parametrize("text", ["0", "-5", "8.000", "80,00", "lots"])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="not a number of tokens"):
        options.token_count(text)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("json", "Write it as module:name"),
        ("json:ctx", "json has no 'ctx'"),
        ("no_app:ctx", "import"),
    ],
)
def test_an_application_that_cannot_be_found_is_explained(monkeypatch, reference, message):
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(ConfigurationError, match=message):
        options.load_object(reference)


def test_markup_and_escapes_stay_text(capsys):
    output.say("[bold]a[/bold] :smile: \x1b]0;title\x07 \u202e")
    output.console().print(output.table(["name"], [["[red]b\x1b[0m"]]))
    assert capsys.readouterr().out.split() == [
        *("[bold]a[/bold]", ":smile:", "\\x1b]0;title\\x07", "\\u202e"),
        *("name", "[red]b\\x1b[0m"),
    ]
