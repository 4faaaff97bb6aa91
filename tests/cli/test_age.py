import json

import pytest

from langgraph_context import ContextManager
from langgraph_context.cli import main
from tests.ageing.support import conversation, files_in, in_days, seed, stored


@pytest.fixture
def ctx(database_url, monkeypatch):
    monkeypatch.setenv("LANGGRAPH_CONTEXT_DATABASE", database_url)
    with ContextManager(database=database_url) as manager:
        seed(manager)
        yield manager


@pytest.fixture
def cli(capsys):
    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


def test_a_dry_run_then_ageing_then_a_restore(ctx, cli, tmp_path):
    age = ("age", "--archive", tmp_path, "--as-of", in_days(40).date())
    assert "due: key points, 70% of the text, 100% of the details" in cli(*age)
    assert list(tmp_path.iterdir()) == []
    assert json.loads(cli(*age, "--apply", "--gzip", "--json"))["counts"] == {"aged": 1}
    assert files_in(tmp_path)[0].suffix == ".gz"
    assert "Sessions: 1 restored." in cli("archive", "restore", tmp_path)
    assert stored(ctx) == conversation()


def test_list_and_verify_need_no_database_and_fail_on_damage(ctx, cli, tmp_path, monkeypatch):
    cli("archive", "create", tmp_path, "--tenant", "acme")
    monkeypatch.setenv("LANGGRAPH_CONTEXT_DATABASE", str(tmp_path / "unused"))
    files = json.loads(cli("archive", "list", tmp_path, "--json"))["files"]
    assert [(file["thread_id"], file["count"]) for file in files] == [("t", 24), (None, 0)]
    assert cli("archive", "verify", tmp_path) == "2 file(s) match their checksums.\n"
    files_in(tmp_path)[0].write_text("{}")
    assert "does not match its checksum" in cli("archive", "verify", tmp_path, status=1)
    assert "no archived files" in cli("archive", "verify", tmp_path, "--tenant", "x", status=1)
    assert not (tmp_path / "unused").exists()


def test_a_newer_session_is_kept_and_the_option_is_named(ctx, cli, tmp_path):
    cli("archive", "create", tmp_path)
    ctx.sessions.add_messages("t", "Newer.", tenant_id="acme")
    assert "Add --overwrite" in cli("archive", "restore", tmp_path)
    cli("archive", "restore", tmp_path, "--overwrite")
    assert stored(ctx) == conversation()


def test_marks_and_policies_change_the_explanation(ctx, cli):
    acme = ("age", "--tenant", "acme")
    explain = (*acme, "--explain", "t", "--as-of", in_days(500))
    cli(*acme, "--keep", "t")
    assert cli(*explain).startswith("It is marked important.")
    cli(*acme, "--release", "t")
    assert "metadata_days=null" in cli(*acme, "--policy", "metadata_days=null")
    assert "the summary level is due" in cli(*explain)
    assert "must rise in that order" in cli(*acme, "--policy", "key_points_days=1", status=1)


def test_an_export_of_an_aged_session_says_what_it_lacks(ctx, tmp_path, capsys):
    ctx.ageing.run(tmp_path, as_of=in_days(400), apply=True)
    assert main(["sessions", "export", "t", "--tenant", "acme"]) == 0
    assert "lacks its archived messages" in capsys.readouterr().err
