import json

import pytest

from langgraph_context.cli import main
from langgraph_context.sessions.store import SessionStore


@pytest.fixture
def sessions(database, database_url, capsys):
    SessionStore(database).add_messages(
        "t", ["hi [bold]\x1b[2J", ("ai", "hello")], tenant_id="acme"
    )

    def run(*words, tenant="acme", status=0):
        shared = ["--database", database_url, "--tenant", tenant]
        assert main(["sessions", *map(str, words), *shared]) == status
        return "".join(capsys.readouterr())

    return run


def test_sessions_are_listed_and_shown_as_plain_text_for_their_tenant(sessions):
    assert r"finished  hi [bold]\x1b[2J" in sessions("list")
    assert sessions("show", "t", "--limit", 1).endswith("\nai\nhello\n")
    assert json.loads(sessions("show", "t", "--json"))["session"]["messages"] == 2
    assert json.loads(sessions("list", "--json", tenant="globex")) == []
    assert "There is no session 't'" in sessions("show", "t", tenant="globex", status=1)


def test_a_cleared_session_comes_back_from_its_export(sessions, tmp_path):
    sessions("export", "t", tmp_path / "t.json.gz")
    assert "exists already" in sessions("import", tmp_path / "t.json.gz", status=1)
    assert sessions("clear", "t") == "Erased t.\n"
    assert sessions("list") == "No sessions.\n"

    assert sessions("import", tmp_path / "t.json.gz") == "Imported t, with 2 messages.\n"
    assert json.loads(sessions("export", "t"))["messages"][1]["message"]["content"] == "hello"


def test_snapshots_are_taken_restored_and_verified(sessions, database):
    taken = json.loads(sessions("snapshot", "t", "start", "--json"))
    assert "2 messages" in sessions("restore", "t", taken["id"][:8])
    assert "sound  start" in sessions("snapshots", "t")

    with database.transaction("acme") as conn:
        conn.execute("UPDATE snapshots SET blob = ''")

    assert "CORRUPT" in sessions("snapshots", "t", status=1)
